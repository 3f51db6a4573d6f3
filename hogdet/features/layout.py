"""Where each level's grid of cells lies in one shared plane."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from hogdet.ops.tables import host_table
from hogdet.ops.transfers import upload
from hogdet.ops.windows import list_windows


def cell_count(size: Any, cell: Any) -> Any:
    return (size + cell // 2) // cell


def _shelve(sizes: np.ndarray, width: int) -> tuple[list[tuple[int, int]], int]:
    """The (top, left) of `[G, 2]` rectangles, tallest first, each on the first shelf with room; and the height."""
    corners, tops, used, height = [], [0], [width], 0
    open_from, narrowest = 0, int(sizes[:, 1].min())
    for rows, columns in sizes.tolist():
        for shelf in range(open_from, len(used)):
            if used[shelf] + columns <= width:
                break
        else:
            shelf = len(used)
            tops.append(height)
            used.append(0)
            height += rows
        corners.append((tops[shelf], used[shelf]))
        used[shelf] += columns
        while open_from < shelf and used[open_from] + narrowest > width:
            open_from += 1
    return corners, height


class Layout:
    """Packs the grids of `[G, 3]` pyramid `levels` on shelves, with `gap` (rows, columns) of padding all round.

    Args:
        cell: The side of a cell in pixels, for all levels or for each.

    Attributes:
        grids: The host table that `hogdet.ops.cells` describes.
        shape: The plane's (H, W).
        areas: `[G]` the number of cells in each grid.
    """

    def __init__(self, levels: ArrayLike, cell: ArrayLike, gap: tuple[int, int], device: torch.device) -> None:
        self._table = table = np.empty((len(np.asarray(levels)), 8), np.int64)
        table[:, :3], table[:, 3] = levels, cell
        table[:, 4:6] = cell_count(table[:, 1:3], table[:, 3:4])
        padded = table[:, 4:6] + gap
        width = max(math.isqrt(padded[:, 0] @ padded[:, 1]), int(padded[:, 1].max()))
        order = (-padded[:, 0]).argsort(kind="stable")
        table[order, 6:], height = _shelve(padded[order], width)
        table[:, 6:] += gap
        self.grids, self.areas = host_table(table), table[:, 4] * table[:, 5]
        self.shape, self.device = (gap[0] + height, gap[1] + width), device

    @cached_property
    def origins(self) -> Tensor:
        """`[G, 2]` the (top, left) of each grid, on the device."""
        return upload(self.grids[:, 6:], self.device)

    def within(self, positions: Tensor, grids: Tensor) -> Tensor:
        """`[N, 2]` the (y, x) of flat positions in their own grids."""
        y = positions // self.shape[1]
        return torch.stack([y, positions - y * self.shape[1]], 1) - self.origins.index_select(0, grids)

    def peaks(self, plane: Tensor, least: float) -> tuple[Tensor, Tensor]:
        """The `cells` at which an `[H, W]` plane is above `least`, and no neighbour is higher."""
        near = F.pad(plane, (1, 1, 1, 1), value=least)
        near = near[:-2].maximum(near[2:]).maximum(near[1:-1])
        found = (plane >= near[:, :-2].maximum(near[:, 2:]).maximum(near[:, 1:-1])) & (plane > least)
        chosen = found.flatten().index_select(0, self.cells[0]).nonzero()[:, 0]
        return self.cells[0].index_select(0, chosen), self.cells[1].index_select(0, chosen)

    @cached_property
    def inside(self) -> Tensor:
        """bool `[H, W]`: the cells that have features. A grid's outer ring only normalises its neighbours."""
        plane = np.zeros(self.shape, bool)
        for rows, columns, top, left in self._table[:, 4:].tolist():
            plane[top + 1 : top + rows - 1, left + 1 : left + columns - 1] = True
        return upload(plane, self.device)

    def listed(self, counts: np.ndarray, passed: Tensor | None = None) -> Tensor:
        """int64 `[3, N]` the view, grid and flat position of cells, as `hogdet.ops.windows.list_windows` gives them."""
        out = torch.empty(3, int(counts.sum()), dtype=torch.int64, device=self.device)
        list_windows(out, passed, self.grids, host_table(counts), self.shape[1])
        return out

    @cached_property
    def cells(self) -> tuple[Tensor, Tensor]:
        """The flat positions of all cells, grid by grid in reading order, and the grid that each belongs to."""
        _, grids, positions = self.listed(self.areas[None])
        return positions, grids
