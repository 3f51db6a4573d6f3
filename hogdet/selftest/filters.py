"""Cases for `ops/filters.py`."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from hogdet.ops import filters
from hogdet.selftest.calls import Call
from hogdet.selftest.inputs import random_bytes


def positions(plane: Sequence[int], size: Sequence[int], reach: int, *shape: int) -> Tensor:
    """Random positions at least `reach` from the border, starting with the first and the last."""
    y, x = (torch.randint(reach, plane[k] - max(size[k] - 1, reach), shape) for k in (0, 1))
    y[..., :1], x[..., :1] = reach, reach
    y[..., 1:2], x[..., 1:2] = (plane[k] - max(size[k], reach + 1) for k in (0, 1))
    return y * plane[1] + x


def responses(scale: int, shape: tuple[int, ...], count: int) -> Call:
    plane = random_bytes(21 * scale, 19 * scale, shape[3])
    at = positions(plane.shape, shape[1:3], 0, count * scale**2)
    return Call(filters.filter_responses, (plane, 0.01 * torch.randn(shape), at), tolerance=0.01)


def transform(scale: int) -> Call:
    """Maps and costs are coarse, so that there are many ties."""
    maps = torch.randint(4, (3, 13 * scale, 17 * scale)).float()
    costs = torch.tensor([[0, 0, 0, 0], [0.5, 0.5, 1, -1], [0.1, -0.03, 0.07, 0.01]])
    anchors = positions(maps.shape[1:], (1, 1), filters.REACH, 261 * scale, 3).T
    return Call(filters.distance_transform, (maps, costs, anchors))


def parts(scale: int, count: int) -> Call:
    """Responses are whole 512ths, and no two moves cost the same fraction of one, so nothing nearly ties."""
    plane = torch.randint(2, (41 * scale, 23 * scale, 32), dtype=torch.uint8) * 255
    weights = torch.randint(-8, 9, (3, 6, 5, 32)) / 512
    costs = (torch.randint(1, 20, (3, 4)) + torch.tensor([0, 1 / 128, 0, 1 / 12])) / 512
    anchors = positions(plane.shape, (1, 1), filters.REACH, 3, count * scale**2)
    return Call(filters.place_parts, (plane, weights, costs, anchors), tolerance=0.01)


CASES = {
    "root everywhere": partial(responses, shape=(1, 16, 6, 224), count=270),
    "many filters": partial(responses, shape=(23, 3, 2, 32), count=2),
    "no positions": partial(responses, shape=(1, 1, 1, 32), count=0),
    "distance transform": transform,
    "few parts": partial(parts, count=2),
    "many parts": partial(parts, count=40),
}
