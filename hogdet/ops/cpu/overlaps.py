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
