"""Greedy non-maximum suppression with box averaging."""

import torch
from torch import Tensor

from hogdet.ops.boxes import area, intersection, iou
from hogdet.ops.dispatch import primitive

# An overlap is an intersection over the suppressed box's own area, the kept box's area, or their union.
MEASURES = ("own", "kept", "iou")
AVERAGED_IOU = 0.5


@primitive("cpu")
def suppress(boxes: Tensor, weights: Tensor, measure: str, overlap: float, limit: int) -> tuple[Tensor, Tensor]:
    """Keep up to `limit` of the `[N, 4]` boxes, sorted best first, that no kept box overlaps by over `overlap`.

    Returns their indices and boxes. Each becomes the mean, by `[N]` weights, of the boxes with which it has an
    IoU over `AVERAGED_IOU`, and stays as it is if those weigh nothing.
    """
    left = torch.arange(len(boxes), device=boxes.device)
    kept = left[:0]
    while len(left) and len(kept) < limit:
        kept, best, left = torch.cat([kept, left[:1]]), boxes[left[0]], left[1:]
        shared, own = intersection(best, boxes[left]), area(boxes[left])
        whole = {"own": own, "kept": area(best), "iou": own + area(best) - shared}[measure]
        left = left[shared <= overlap * whole]
    shares = (iou(boxes[kept, None], boxes) > AVERAGED_IOU) * weights
    total = shares.sum(1, keepdim=True)
    return kept, torch.where(total > 0, (shares[..., None] * boxes).sum(1) / total, boxes[kept])
