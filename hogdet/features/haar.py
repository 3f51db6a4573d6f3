"""Papageorgiou and Poggio's dense Haar wavelets."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.errors import HogdetError
from hogdet.features.base import Feature
from hogdet.features.pyramid.layout import Layout
from hogdet.features.registry import register
from hogdet.ops.cells import QUARTERS, quarter_sums
from hogdet.ops.wavelets import runs, wavelet_strengths

FLAT = 0.5  # grey levels; a neighbourhood with this much contrast gets half its weight
TYPICAL, CAP = 0.125, 0.18  # what a wavelet of average strength is worth, and the most that any is


@register("haar")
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
        sums = quarter_sums(pixels, layout.grids, list(layout.shape))
        inside = layout.inside.float()
        strengths = wavelet_strengths(sums, 3 * (self.cell / QUARTERS) ** 2)
        neighbours = _around(inside).clamp(min=1)
        for scale in strengths:
            scale.mul_(TYPICAL / (_around(scale.mean(0) * inside) / neighbours + FLAT))
        return torch.cat(strengths).clamp_(max=CAP).permute(1, 2, 0)


def _around(plane: Tensor) -> Tensor:
    """The sum of each cell and its eight neighbours."""
    return runs(runs(F.pad(plane, (1, 1, 1, 1)), 3, 0), 3, 1)
