"""Cases for `ops/cells.py`."""

import torch

from hogdet.ops import cells
from hogdet.selftest.calls import Call
from hogdet.selftest.inputs import random_bytes


def copied(scale: int) -> Call:
    wanted = torch.rand(7 * scale, 11 * scale) < 0.5
    plane = random_bytes(*wanted.shape, 96) * wanted[..., None]
    return Call(cells.copy_features, (plane, 5, wanted, random_bytes(*wanted.shape, 64), 36))


CASES = {"copied features": copied}
