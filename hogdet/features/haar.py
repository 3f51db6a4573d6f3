"""Papageorgiou and Poggio's dense Haar wavelets."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.errors import HogdetError
from hogdet.features.base import Feature
from hogdet.features.layout import Layout
from hogdet.ops.cells import QUARTERS, quarter_sums

FLAT = 0.5  # grey levels; a neighbourhood with this much contrast gets half its weight
TYPICAL, CAP = 0.125, 0.18  # what a wavelet of average strength is worth, and the most that any is


class Haar(Feature):
    """The strength of vertical, horizontal and diagonal wavelets, relative to that of the cells around.

    Wavelets one and two cells wide are centred on each quarter of a cell, and one three cells wide on its middle.

    >>> Haar()(torch.rand(2, 3, 64, 48)).shape
    torch.Size([2, 27, 6, 4])
    """

    spill = 1

    def __init__(self, cell: int = 8) -> None:
        quarters = torch.arange(24).view(6, 2, 2).flip(2).flatten()
        super().__init__(torch.cat([quarters, torch.arange(24, 27)]), cell)
        if cell % QUARTERS:
            raise HogdetError(f"Haar wavelets need a cell that is a multiple of {QUARTERS}, not {cell}")

    def values(self, pixels: Tensor, layout: Layout) -> Tensor:
        blocks = quarter_sums(pixels, layout.grids, list(layout.shape)) / (3 * (self.cell / QUARTERS) ** 2)
        inside, strengths = layout.inside.float(), []
        neighbours = _runs(_runs(F.pad(inside, (1, 1, 1, 1)), 3, 0), 3, 1).clamp(min=1)
        for width, places in ((1, 2), (2, 2), (3, 1)):
            scale = F.pixel_unshuffle(_wavelets(blocks, width * QUARTERS // 2, QUARTERS // places), places)
            around = _runs(_runs(F.pad(scale.mean(0) * inside, (1, 1, 1, 1)), 3, 0), 3, 1) / neighbours
            strengths.append(scale * (TYPICAL / (around + FLAT)))
        return torch.cat(strengths).clamp_(max=CAP).permute(1, 2, 0)


def _runs(values: Tensor, length: int, axis: int, stride: int = 1) -> Tensor:
    """Sums of `length` neighbours along an axis, starting at every `stride`."""
    first, *others = values.unfold(axis, length, stride).unbind(-1)
    return sum(others, first)


def _wavelets(blocks: Tensor, half: int, stride: int) -> Tensor:
    """`[3, H / stride, W / stride]` strengths in grey levels, of wavelets whose quarters are `half` blocks a side."""
    common = math.gcd(half, stride)
    padded, apart, step = F.pad(blocks, (half - stride // 2,) * 4), half // common, stride // common
    quarters = _runs(_runs(padded, half, 0, common), half, 1, common)
    top, bottom = quarters[:-apart:step], quarters[apart::step]
    both, change = top + bottom, top - bottom
    left, right = slice(None, -apart, step), slice(apart, None, step)
    sums = both[:, left] - both[:, right], change[:, left] + change[:, right], change[:, left] - change[:, right]
    return torch.stack(sums).abs_().div_(2 * half**2)
