"""Cases for `ops/grouping.py`."""

from functools import partial

import torch
from torch import Tensor

from hogdet.ops.grouping import connect_boxes, enclosed_boxes
from hogdet.selftest.calls import Call


def _crowd(count: int) -> tuple[Tensor, Tensor]:
    """Whole-numbered boxes, close enough to form chains, and owners that change in the middle of a tile."""
    corners = torch.randint(4 + int(1.5 * count**0.5), (count, 2))
    boxes = torch.cat([corners, corners + torch.randint(12, 18, (count, 2))], 1)
    return boxes.float(), 3 * torch.randint(2, (count,)).sort().values


def chains(scale: int, count: int) -> Call:
    return Call(connect_boxes, (*_crowd(count * scale), 0.2))


def nests(scale: int, count: int) -> Call:
    boxes, owners = _crowd(count * scale)
    surrounds = boxes + torch.tensor([-2, -2, 2, 2])
    return Call(enclosed_boxes, (boxes, surrounds, torch.randint(1, 7, owners.shape), owners, 4))


CASES = {
    "chains": partial(chains, count=107),
    "no chains": partial(chains, count=0),
    "nests": partial(nests, count=107),
    "no nests": partial(nests, count=0),
}
