"""Which classes to train, and which boxes are theirs."""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from hogdet.data.formats.text import tidy
from hogdet.data.sample import Sample
from hogdet.errors import HogdetError


def of_class(sample: Sample, name: str) -> Tensor:
    return torch.tensor([label == name for label in sample.labels], dtype=torch.bool, device="cpu")


def positive_boxes(sample: Sample, name: str) -> Tensor:
    return sample.boxes[of_class(sample, name) & ~sample.difficult] if name in sample.labels else sample.boxes[:0]


def select_classes(samples: Iterable[Sample], names: Sequence[str] | None = None) -> list[str]:
    """Check `names` against the data. By default, every class with a box that is not difficult, sorted."""
    counts = Counter(
        label
        for sample in samples
        for label, difficult in zip(sample.labels, sample.difficult.tolist(), strict=True)
        if not difficult
    )
    if not counts:
        raise HogdetError("The images have no boxes to learn from, or only difficult ones. Check the labels.")
    if not names:
        return sorted(counts)
    given = [names] if isinstance(names, str) else names
    wanted = [name if name in counts else tidy(str(name)) for name in given]
    if missing := [name for name in wanted if name not in counts]:
        present = ", ".join(f"{name} ({count})" for name, count in sorted(counts.items()))
        raise HogdetError(f"No boxes of class {', '.join(map(repr, missing))}. The data has: {present}.")
    return list(dict.fromkeys(wanted))
