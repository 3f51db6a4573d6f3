"""Greedy non-maximum suppression with box averaging."""

import torch
from torch import Tensor

from hogdet.ops.boxes import area, intersection, iou
from hogdet.ops.dispatch import primitive, some_number

# An overlap is an intersection over the suppressed box's own area, the kept box's area, or their union.
MEASURES = ("own", "kept", "iou")
AVERAGED_IOU = 0.5
TRACED_ROUNDS = 24


def _overlapping(better: Tensor, boxes: Tensor, measure: str, overlap: float) -> Tensor:
    shared, own = intersection(better, boxes), area(boxes)
    return shared > overlap * {"own": own, "kept": area(better), "iou": own + area(better) - shared}[measure]


def _one_by_one(boxes: Tensor, measure: str, overlap: float, limit: int) -> Tensor:
    left = torch.arange(len(boxes), device=boxes.device)
    kept = left[:0]
    while len(left) and len(kept) < limit:
        kept, left = torch.cat([kept, left[:1]]), left[1:]
        left = left[~_overlapping(boxes[kept[-1]], boxes[left], measure, overlap)]
    return kept


def _all_at_once(boxes: Tensor, measure: str, overlap: float, limit: int) -> Tensor:
    """The same in a fixed number of steps, unless a chain of over `TRACED_ROUNDS` boxes each suppress the next."""
    threats = _overlapping(boxes[:, None], boxes, measure, overlap).float().triu(1)
    kept = torch.ones_like(boxes[:, :1]).T
    for _ in range(TRACED_ROUNDS):
        kept = (1 - kept @ threats).relu()
    return (kept * (kept.cumsum(1) <= limit)).nonzero()[:, 1]


def _shapes(boxes: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return boxes.new_empty(count := some_number(), dtype=torch.int64), boxes.new_empty(count, 4)


@primitive("cpu", shapes=_shapes)
def suppress(boxes: Tensor, weights: Tensor, measure: str, overlap: float, limit: int) -> tuple[Tensor, Tensor]:
    """Keep up to `limit` of the `[N, 4]` boxes, sorted best first, that no kept box overlaps by over `overlap`.

    Returns their indices and boxes. Each becomes the mean, by `[N]` weights, of the boxes with which it has an
    IoU over `AVERAGED_IOU`, and stays as it is if those weigh nothing.
    """
    kept = (_all_at_once if torch.compiler.is_exporting() else _one_by_one)(boxes, measure, overlap, limit)
    shares = (iou(boxes[kept, None], boxes) > AVERAGED_IOU) * weights
    total = shares.sum(1, keepdim=True)
    return kept, torch.where(total > 0, shares @ boxes / total, boxes[kept])
