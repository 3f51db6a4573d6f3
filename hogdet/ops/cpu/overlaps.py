"""Overlaps with the annotated boxes, a pair at a time."""

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.cpu.launch import Array, as_array, helper, kernel


@helper
def _share(a: Array, b: Array, crowd: bool) -> float:
    """The intersection over the union or, if `b` is a crowd, over `a`."""
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if width <= 0 or height <= 0:
        return np.float32(0)  # type: ignore[return-value]
    shared, own = width * height, (a[2] - a[0]) * (a[3] - a[1])
    return shared / (own if crowd else own + (b[2] - b[0]) * (b[3] - b[1]) - shared)


@kernel
def _largest(boxes: Array, clipped: Array, groups: Array, truth: Array, starts: Array, out: Array) -> None:
    for n, group in enumerate(groups):
        out[n] = -1
        for row in truth[starts[group] : starts[group + 1]]:
            out[n] = max(out[n], _share(clipped[n], row, row[4] > 0))
            if row[4] == 0:
                out[n] = max(out[n], _share(boxes[n], row, row[4] > 0))


def largest_overlaps(boxes: Tensor, clipped: Tensor, groups: Tensor, truth: Tensor, starts: Tensor) -> Tensor:
    out = np.empty(len(boxes), np.float32)
    _largest(*map(as_array, (boxes, clipped, groups, truth, starts)), out)
    return torch.from_numpy(out)


@kernel
def _neighbours(boxes: Array, chances: Array, labels: Array, firsts: Array, most: int, out: Array) -> None:
    for n, first in enumerate(firsts):
        for m in range(first, min(first + most, len(boxes))):
            if m != n and firsts[m] == first:
                shared = max(_share(boxes[n], boxes[m], True), _share(boxes[m], boxes[n], True))
                out[n, 0, labels[m]] = max(out[n, 0, labels[m]], chances[m])
                out[n, 1, labels[m]] = max(out[n, 1, labels[m]], chances[m] * shared)


def best_neighbours(boxes: Tensor, chances: Tensor, labels: Tensor, firsts: Tensor, classes: int, most: int) -> Tensor:
    out = np.zeros((len(boxes), 2, classes), np.float32)
    _neighbours(*map(as_array, (boxes, chances, labels, firsts)), most, out)
    return torch.from_numpy(out.reshape(-1, 2 * classes))
