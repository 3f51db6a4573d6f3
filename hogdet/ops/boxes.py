"""Overlaps of half-open xyxy boxes. Every function broadcasts over `[..., 4]`."""

import torch
from torch import Tensor


def area(boxes: Tensor) -> Tensor:
    """`[...]` square pixels."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Tensor, b: Tensor) -> Tensor:
    """`[...]` square pixels in both."""
    width = torch.minimum(a[..., 2], b[..., 2]) - torch.maximum(a[..., 0], b[..., 0])
    height = torch.minimum(a[..., 3], b[..., 3]) - torch.maximum(a[..., 1], b[..., 1])
    return width.clamp(min=0) * height.clamp(min=0)


def iou(a: Tensor, b: Tensor) -> Tensor:
    """`[...]` the intersection over the union, which is 0 for two empty boxes."""
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared).clamp(min=1e-9)


def centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """`[..., 2]` centres (x, y) and `[..., 2]` sizes (width, height)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def around(centres: Tensor, sizes: Tensor) -> Tensor:
    """The inverse of `centres_and_sizes`."""
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)
