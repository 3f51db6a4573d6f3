"""Reading a dataset from its folder."""

import inspect
import logging
import math
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from hogdet.data.formats.entries import UNNAMED
from hogdet.data.formats.recognition import recognise
from hogdet.data.formats.registry import FORMATS
from hogdet.data.formats.text import tidy
from hogdet.data.layout.tree import Tree
from hogdet.data.notes import Notes
from hogdet.data.sample import Sample, Splits
from hogdet.data.splits import Choice, read_splits
from hogdet.data.synthetic.synthetic import synthetic_splits
from hogdet.data.torch_datasets import from_torch
from hogdet.errors import HogdetError
from hogdet.features.options import check_flag, check_number
from hogdet.runtime.devices import host_by_default

log = logging.getLogger(__name__)


@host_by_default
def read_dataset(
    format: str | None = None,
    root: str | os.PathLike[str] | None = None,
    train: Choice = None,
    val: Choice = None,
    test: Choice = None,
    seed: int = 0,
    **options: Any,
) -> Splits:
    """Read a dataset's annotations and check its images, which are decoded later, on demand.

    Args:
        format: `synthetic`, or one of `hogdet.data.formats.registry.FORMATS`. By default it is recognised.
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
    _check_choices(train=train, val=val, test=test)
    val, test = (0.0 if choice == 0 and choice is not False else choice for choice in (val, test))
    if format == "synthetic":
        if root is not None:
            raise HogdetError(f"root={root}: synthetic scenes are generated, not read. Name the folder's format.")
        _check_options(format, synthetic_splits, options)
        return synthetic_splits(train, val, test, seed, **options)
    if format is not None and format not in FORMATS:
        advice = "For a folder, use root=" if os.path.isdir(format) else f"Choose from synthetic, {', '.join(FORMATS)}"
        raise HogdetError(f"Unknown dataset format {format!r}. {advice}.")
    return _read_folder(format, root, train, val, test, seed, options)


def _read_folder(
    format: str | None,
    root: str | os.PathLike[str] | None,
    train: Choice,
    val: Choice,
    test: Choice,
    seed: int,
    options: dict[str, Any],
    make_test: bool = True,
) -> Splits:
    tree, notes = Tree(dataset_folder(root)), Notes()
    format = format or recognise(tree, [str(choice) for choice in (train, val, test) if choice], notes)
    _check_options(format, FORMATS[format], options)
    dataset = FORMATS[format](tree, **options)
    dataset.notes.extend(notes)
    samples = read_splits(dataset, train, val, test, seed, make_test)
    if (label := tidy(str(options.get("label") or UNNAMED))) != UNNAMED and train is not False:
        labels = {name for split in samples for sample in split for name in sample.labels}
        if label not in labels:
            raise HogdetError(f"label={label} has no effect: it is for boxes without a class, and there are none.")
    return Splits(dataset.root.name, *samples, dataset.notes.lines(), dataset.category_ids, format)


@host_by_default
def training_samples(dataset: Any, names: Sequence[str] | None = None) -> list[Sample]:
    """The samples of anything that `from_torch` takes, or those of a dataset's folder that may be trained on.

    A folder's own validation and test images are left out, and no others are held out.
    """
    if isinstance(dataset, str | os.PathLike):
        if names is not None:
            raise HogdetError("names= has no effect: a folder's annotations name their own classes.")
        splits = _read_folder(None, dataset, None, None, None, 0, {}, make_test=False)
        log.info("%s: %d training images", splits.name, len(splits.train))
        for note in splits.notes:
            log.info("  %s", note)
        return splits.train
    return from_torch(dataset, names)


def dataset_folder(root: str | os.PathLike[str] | None) -> Path:
    folder = Path(str(root)).expanduser().resolve()
    if root in (None, "") or not folder.is_dir():
        raise HogdetError(f"root={root}: no such folder. Set it to the dataset's folder.")
    return folder


def _check_choices(**choices: Choice) -> None:
    for role, choice in choices.items():
        if choice is True or choice == "" or isinstance(choice, Collection) != isinstance(choice, str):
            raise HogdetError(f"{role}={choice}: give one split's name or file, or false to skip the split.")
        if (
            role == "train" and isinstance(choice, int | float) and choice is not False and choice < 1
        ):  # a year may name a split
            raise HogdetError(f"train={choice}: only val and test can be fractions.")


def _check_options(format: str, reader: Callable[..., object], options: dict[str, Any]) -> None:
    known = {p.name: p.default for p in inspect.signature(reader).parameters.values() if p.kind is p.KEYWORD_ONLY}
    for name, value in options.items():
        if name not in known:
            raise HogdetError(f"{format} has no option {name!r}. Its options: {', '.join(known) or 'none'}.")
        if isinstance(known[name], bool):
            check_flag(name, value)
        elif isinstance(known[name], int):
            check_number(name, value, 0, math.inf, whole=True)
