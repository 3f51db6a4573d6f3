"""Suppression that stops as soon as it has kept enough boxes."""

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.cpu.launch import Array, as_array, helper, kernel
from hogdet.ops.suppression import AVERAGED_IOU, MEASURES

OWN, KEPT, IOU = (MEASURES.index(measure) for measure in ("own", "kept", "iou"))


@helper
def _overlaps(boxes: Array, kept: int, other: int, measure: int, overlap: float) -> bool:
    a, b = boxes[kept], boxes[other]
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if width <= 0 or height <= 0:
        return False
    shared, first, own = width * height, (a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1])
    whole = own if measure == OWN else first if measure == KEPT else own + first - shared
    return shared > np.float32(overlap) * whole


@kernel
def _suppress(boxes: Array, weights: Array, measure: int, overlap: float, kept: Array, means: Array) -> int:
    count = 0
    for n in range(len(boxes)):
        if count == len(kept):
            break
        for k in range(count):
            if _overlaps(boxes, kept[k], n, measure, overlap):
                break
        else:
            kept[count] = n
            count += 1
    for k in range(count):
        weight = 0.0
        for n in range(len(boxes)):
            if weights[n] > 0 and _overlaps(boxes, kept[k], n, IOU, AVERAGED_IOU):
                weight += weights[n]
                for side in range(4):
                    means[k, side] += np.float64(weights[n]) * boxes[n, side]
        for side in range(4):
            means[k, side] = means[k, side] / weight if weight else boxes[kept[k], side]
    return count


def suppress(boxes: Tensor, weights: Tensor, measure: str, overlap: float, limit: int) -> tuple[Tensor, Tensor]:
    most = min(limit, len(boxes))
    kept, means = np.empty(most, np.int64), np.zeros((most, 4))
    count = _suppress(as_array(boxes), as_array(weights), MEASURES.index(measure), overlap, kept, means)
    return torch.from_numpy(kept[:count]), torch.from_numpy(means[:count].astype(np.float32))
