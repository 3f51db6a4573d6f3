"""The pairwise tests of OpenCV's `groupRectangles`.

Boxes are `[N, 4]` floats. Each has one of the ascending int64 `[N]` `owners`, and meets only that owner's others.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from hogdet.ops.dispatch import primitive

_PAIRS = 2**22  # at a time


def _blocks(owners: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The indices of some of an owner's boxes, as a column, and of all of them."""
    sizes = owners.unique_consecutive(return_counts=True)[1].tolist()
    for own in torch.arange(len(owners), device=owners.device).split(sizes):
        for some in own.split(_PAIRS // len(own) + 1):
            yield some[:, None], own


@primitive("cpu", "cuda", shapes=lambda _, owners, *__: torch.empty_like(owners))
def connect_boxes(boxes: Tensor, owners: Tensor, tolerance: float) -> Tensor:
    """For each box, the first box to which a chain of similar ones leads.

    Boxes are similar if no side differs by over `tolerance` of the mean of their least width and least height.
    """
    sizes, pairs = boxes[:, 2:] - boxes[:, :2], [owners.new_empty(2, 0)]
    for some, own in _blocks(owners):
        reach = torch.minimum(sizes[some], sizes[own]).sum(2).double() * tolerance / 2
        first, second = ((boxes[some] - boxes[own]).abs().amax(2) <= reach).nonzero().unbind(1)
        pairs.append(torch.stack([some[first, 0], own[second]]))
    first, second = torch.cat(pairs, 1)
    groups = torch.arange(len(boxes), device=boxes.device)
    while not torch.equal(groups, lower := groups.scatter_reduce(0, first, groups[second], "amin")):
        groups = lower[lower]
    return groups


@primitive("cpu", "cuda", shapes=lambda boxes, *_: boxes.new_empty(boxes.shape[0], dtype=torch.bool))
def enclosed_boxes(boxes: Tensor, surrounds: Tensor, counts: Tensor, owners: Tensor, least: int) -> Tensor:
    """bool `[N]` the boxes within the `surrounds` of another, whose int64 count is higher and at least `least`."""
    enclosed = torch.zeros_like(owners, dtype=torch.bool)
    for some, own in _blocks(owners):
        inside = (boxes[some, :2] >= surrounds[own, :2]) & (boxes[some, 2:] <= surrounds[own, 2:])
        stronger = (counts[own] > counts[some]) & (counts[own] >= least)
        enclosed[some[:, 0]] = (inside.all(2) & stronger).any(1)
    return enclosed
