"""Haar wavelets over a plane of cells, from the sums of blocks of pixels."""

import functools
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.ops.cells import QUARTERS
from hogdet.ops.dispatch import primitive

SCALES = (1, 2), (2, 2), (3, 1)  # a wavelet's width in cells, and its places along a cell's side


def runs(values: Tensor, length: int, axis: int, stride: int = 1) -> Tensor:
    """Sums of `length` neighbours along an axis, at least two, starting at every `stride`."""
    first, second, *others = values.unfold(axis, length, stride).unbind(-1)
    return functools.reduce(Tensor.add_, others, first + second)


def _strengths(blocks: Tensor, half: int, stride: int) -> Tensor:
    """`[3, H / stride, W / stride]` strengths in grey levels, of wavelets whose quarters are `half` blocks a side."""
    common = math.gcd(half, stride)
    padded, apart, step = F.pad(blocks, (half - stride // 2,) * 4), half // common, stride // common
    quarters = runs(runs(padded, half, 0, common), half, 1, common)
    top, bottom = quarters[:-apart:step], quarters[apart::step]
    both, change = top + bottom, top - bottom
    left, right = slice(None, -apart, step), slice(apart, None, step)
    sums = both[:, left] - both[:, right], change[:, left] + change[:, right], change[:, left] - change[:, right]
    return torch.stack(sums).abs_().div_(2 * half**2)


@primitive("cuda")
def wavelet_strengths(sums: Tensor, unit: float) -> list[Tensor]:
    """For each of `SCALES`, float `[3 * places², H, W]` vertical, horizontal and diagonal strengths in grey levels.

    `sums` are `quarter_sums`, in which one grey level is worth `unit`.
    """
    blocks = sums / unit
    return [
        F.pixel_unshuffle(_strengths(blocks, width * QUARTERS // 2, QUARTERS // places), places)
        for width, places in SCALES
    ]
