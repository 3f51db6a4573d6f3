"""Cases for `ops/distances.py`."""

import torch

from hogdet.ops import distances
from hogdet.selftest.calls import Call
from hogdet.selftest.inputs import random_bytes


def sparse(scale: int) -> Call:
    width = 75 * scale
    a, b = (random_bytes(count * scale, width) * (torch.rand(count * scale, width) < 0.5) for count in (19, 35))
    return Call(distances.chi_square, (a, b, torch.rand(width) / 1000), tolerance=1e-4, relative=1e-4)


CASES = {"half-empty histograms": sparse}
