"""Where each level's grid of cells lies in one shared plane."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.features.pyramid import Level
from hogdet.ops.tables import host_table
from hogdet.ops.transfers import upload


def cell_count(size: int, cell: int) -> int:
    return (size + cell // 2) // cell


class Layout:
    """Packs the grids of `(level, cell size)` pairs on shelves, with `gap` (rows, columns) of padding all round.

    Attributes:
        grids: The host table that `hogdet.ops.cells` describes.
        shape: The plane's (H, W).
    """

    def __init__(self, levels: Sequence[tuple[Level, int]], gap: tuple[int, int], device: torch.device) -> None:
        sizes = [(cell_count(level.height, cell), cell_count(level.width, cell)) for level, cell in levels]
        gap_y, gap_x = gap
        square = int(sum((rows + gap_y) * (columns + gap_x) for rows, columns in sizes) ** 0.5)
        width = gap_x + max(square, gap_x + max(columns for _, columns in sizes))
        height, corners = gap_y, {}
        shelves: list[list[int]] = []  # (top, first free column)
        for index in sorted(range(len(sizes)), key=lambda i: -sizes[i][0]):
            rows, columns = sizes[index]
            shelf = next((s for s in shelves if s[1] + columns + gap_x <= width), None)
            if shelf is None:
                shelves.append(shelf := [height, gap_x])
                height += rows + gap_y
            corners[index] = tuple(shelf)
            shelf[1] += columns + gap_x
        self._table = [(*level, cell, *sizes[i], *corners[i]) for i, (level, cell) in enumerate(levels)]
        self.grids, self.shape, self.device = host_table(self._table), (height, width), device

    def _paint(self, values: Sequence[int], dtype: type, inset: int) -> np.ndarray:
        plane: np.ndarray = np.zeros(self.shape, dtype)
        for value, (*_, rows, columns, top, left) in zip(values, self._table, strict=True):
            plane[top + inset : top + rows - inset, left + inset : left + columns - inset] = value
        return plane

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
        return upload(torch.from_numpy(self._paint([1] * len(self._table), bool, inset=1)), self.device)

    @cached_property
    def cells(self) -> tuple[Tensor, Tensor]:
        """The flat positions of all grids' cells in ascending order, and the grid that each belongs to."""
        return self.cells_of([True] * len(self._table))

    def cells_of(self, chosen: Sequence[bool]) -> tuple[Tensor, Tensor]:
        """The same for some of the grids."""
        owners = self._paint([number * wanted for number, wanted in enumerate(chosen, 1)], np.int32, inset=0).ravel()
        positions = np.flatnonzero(owners > 0)
        grids = owners[positions] - 1
        return upload(torch.from_numpy(positions), self.device), upload(torch.from_numpy(grids), self.device)
