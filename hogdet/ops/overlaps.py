"""How far boxes overlap the annotated ones of their own class and image."""

import torch
from torch import Tensor

from hogdet.ops.boxes import area, intersection, iou
from hogdet.ops.dispatch import primitive


@primitive("cpu", "cuda", shapes=lambda boxes, *_: boxes.new_empty(boxes.shape[0]))
def largest_overlaps(boxes: Tensor, clipped: Tensor, groups: Tensor, truth: Tensor, starts: Tensor) -> Tensor:
    """`[N]` the largest IoU of each box, whole or `clipped`, with the `truth` of its group, or -1 if that has none.

    A row of `truth` `[M, 5]` is a box and whether it is a crowd, which counts by the share of the clipped box that
    it covers. Group `g` has the rows from `starts[g]` to `starts[g + 1]`.
    """
    first, last = starts[groups], starts[groups + 1] - 1
    largest = torch.full_like(boxes[:, 0], -1)
    for turn in range(int(starts.diff().max())):
        box, crowd = truth[(first + turn).minimum(last)].split(4, 1)
        covered = intersection(clipped, box) / area(clipped).clamp(min=1e-9)
        overlap = covered.where(crowd[:, 0] > 0, iou(boxes, box).maximum(iou(clipped, box)))
        largest = largest.maximum(overlap).where(first <= last, -1)
    return largest
