"""How boxes overlap others of their own image: the annotated ones, and fellow detections."""

from typing import Any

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


def _neighbour_shapes(boxes: Tensor, *arguments: Any) -> Tensor:
    return boxes.new_empty(boxes.shape[0], 2 * arguments[-2])


@primitive("cpu", "cuda", shapes=_neighbour_shapes)
def best_neighbours(boxes: Tensor, chances: Tensor, labels: Tensor, firsts: Tensor, classes: int, most: int) -> Tensor:
    """`[N, 2 * classes]` the highest chance of each class among a box's neighbours, and then the same by overlap.

    A box's neighbours are the other rows among the `most` from its row in `firsts` on, that have the same first.
    The second half weighs each by the share of the smaller box that the two have in common.
    """
    rows = torch.arange(boxes.shape[0], device=boxes.device)
    others = (firsts[:, None] + torch.arange(most, device=boxes.device)).clamp(max=boxes.shape[0] - 1)
    theirs = chances[others] * ((firsts[others] == firsts[:, None]) & (others != rows[:, None]))
    shared = intersection(boxes[:, None], boxes[others]) / torch.minimum(area(boxes)[:, None], area(boxes)[others])
    none = chances.new_zeros(boxes.shape[0], classes)
    return torch.cat([none.scatter_reduce(1, labels[others], some, "amax") for some in (theirs, theirs * shared)], 1)
