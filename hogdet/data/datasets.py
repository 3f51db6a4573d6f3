"""Reading a dataset by the name of its format."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hogdet.data.formats import FORMATS
from hogdet.data.sample import Splits
from hogdet.data.splits import Choice, read_splits
from hogdet.data.synthetic import synthetic_splits
from hogdet.errors import HogdetError
from hogdet.ops.devices import host_by_default


@host_by_default
def read_dataset(
    format: str,
    root: str | os.PathLike[str] | None = None,
    train: Choice = None,
    val: Choice = None,
    test: Choice = None,
    seed: int = 0,
    **options: Any,
) -> Splits:
    """Read a dataset's annotations and check its images, which are decoded later, on demand.

    Args:
        format: `synthetic`, or one of `hogdet.data.formats.FORMATS`.
        root: The dataset's folder. It is never written to.
        train, val, test: A split's name, or its file (below `root` or the working directory). None takes
            the format's usual split, and False skips it. `val` and `test` may also be a fraction, which
            is held out of the training images.
        seed: Decides hold-outs and generated scenes.
        options: Particular to the format.

    Example:
        >>> splits = read_dataset("synthetic", val=0.25)
        >>> len(splits.train), len(splits.val), len(splits.test)
        (90, 30, 60)
    """
    val, test = (0.0 if choice == 0 and choice is not False else choice for choice in (val, test))
    if format == "synthetic":
        _check_options(format, synthetic_splits, options)
        return synthetic_splits(train, val, test, seed, **options)
    if format not in FORMATS:
        raise HogdetError(f"Unknown dataset format {format!r}. Choose from synthetic, {', '.join(FORMATS)}.")
    _check_options(format, FORMATS[format], options)
    folder = Path(str(root)).expanduser().resolve()
    if root is None or not folder.is_dir():
        raise HogdetError(f"root={root}: no such folder. Set it to the folder of the {format} dataset.")
    dataset = FORMATS[format](folder, **options)
    samples = read_splits(dataset, train, val, test, seed)
    return Splits(dataset.root.name, *samples, dataset.notes.lines(), dataset.category_ids)


def _check_options(format: str, reader: Callable[..., object], options: dict[str, Any]) -> None:
    known = [p.name for p in inspect.signature(reader).parameters.values() if p.kind is p.KEYWORD_ONLY]
    if unknown := sorted(options.keys() - known):
        raise HogdetError(f"{format} has no option {unknown[0]!r}. Its options: {', '.join(known) or 'none'}.")
