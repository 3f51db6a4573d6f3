"""Summing pixels' ballots into cells, which the definitions of both histograms share."""

import itertools
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.ops.cells import far_shares
from hogdet.ops.tables import values_of

_VOTED = 2**22  # pixels at a time

Ballots = Callable[[Tensor], tuple[Tensor, Tensor]]


def vote(
    pixels: Tensor, grids: Tensor, shape: list[int], ballots: Ballots, bins: int, margin: int, bilinear: bool
) -> Tensor:
    """Sum every pixel's ballots into the four nearest cells, giving int32 `[*shape, bins]`.

    `ballots` maps int32 `[3, h + 2 * margin, w + 2 * margin]` pixels to bins and weights, each `[B, h, w]`.
    A pixel's four shares of a ballot add up to `(2 * cell) ** 2`.
    """
    table, cells = values_of(grids), shape[0] * shape[1]
    sums = pixels.new_zeros((cells + 1) * bins, dtype=torch.int32)
    for cell in np.unique(table[:, 3]).tolist():
        side = cell + 2 * margin
        steps = torch.arange(side, device=pixels.device) + cell // 2 - cell - margin
        far = torch.tensor(far_shares(cell, bilinear), dtype=torch.int32, device=pixels.device)
        blocks = _blocks(table[table[:, 3] == cell], shape)
        for some in np.array_split(blocks, len(blocks) * side**2 // _VOTED + 1):
            offset, height, width, top, left, *corners = torch.from_numpy(some).to(pixels.device).T[..., None, None]
            y = (top + steps[:, None]).clamp(min=0).minimum(height - 1)
            x = (left + steps).clamp(min=0).minimum(width - 1)
            # The blocks and their margins are stacked into one tall image.
            image = torch.stack([pixels[(offset + (c * height + y) * width + x).flatten(0, 1)] for c in range(3)])
            chosen, weights = (
                t.unflatten(1, (-1, side))[:, :, :cell] if t.ndim else t
                for t in ballots(F.pad(image.int(), (0, 0, 0, 2 * margin)))
            )
            for corner, (down, right) in zip(corners, itertools.product((2 * cell - far, far), repeat=2), strict=True):
                votes = (weights * (down[:, None] * right)).expand_as(chosen)
                sums.scatter_add_(0, (corner * bins + chosen).flatten(), votes.flatten())
    return sums[:-bins].view(*shape, bins)


def _blocks(grids: np.ndarray, shape: list[int]) -> np.ndarray:
    """A row for each square of pixels between four cell centres, all of which vote for those four cells.

    It holds the level, the (y, x) of the last cell's first pixel, and the cells' flat positions. Those outside the
    grid get the position after the plane's last.
    """
    found = []
    for offset, height, width, cell, rows, columns, top, left in grids:
        i, j = np.indices((rows + 1, columns + 1)).reshape(2, -1)
        corners = []
        for y, x in itertools.product((i - 1, i), (j - 1, j)):
            inside = (y >= 0) & (y < rows) & (x >= 0) & (x < columns)
            corners.append(np.where(inside, (top + y) * shape[1] + left + x, shape[0] * shape[1]))
        found.append(np.stack(np.broadcast_arrays(offset, height, width, i * cell, j * cell, *corners), 1))
    return np.concatenate(found)
