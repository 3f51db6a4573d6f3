"""Cases for `ops/wavelets.py`."""

import torch

from hogdet.ops import wavelets
from hogdet.ops.cells import QUARTERS
from hogdet.selftest.calls import Call


def strengths(scale: int) -> Call:
    sums = torch.randint(12 * 255, (QUARTERS * 13 * scale, QUARTERS * 23 * scale), dtype=torch.int32)
    return Call(wavelets.wavelet_strengths, (sums, 12.0), tolerance=1e-3)


CASES = {"strengths": strengths}
