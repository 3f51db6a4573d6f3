"""Where each level's grid of cells lies in one shared plane."""

import math
from bisect import bisect_left, bisect_right
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from hogdet.ops.tables import host_table, memoised
from hogdet.ops.transfers import upload
from hogdet.ops.windows import cover_grids, list_windows


def cell_count(size: Any, cell: Any) -> Any:
    """How many cells span so many pixels, to the nearest. Both may be arrays."""
    return (size + cell // 2) // cell


def _shelve(heights: list[int], widths: np.ndarray, room: int) -> tuple[np.ndarray, int]:
    """The `[G, 2]` (top, left) of rectangles that come tallest first, and the height that they need.

    Each shelf takes the tallest that are left, and then fills up with the shortest.
    """
    lefts = widths.cumsum() - widths
    edges = [*lefts.tolist(), int(lefts[-1] + widths[-1])]
    front, back, first, end, top = [], [], 0, len(widths), 0
    while first < end:
        split = bisect_right(edges, edges[first] + room, first, end + 1) - 1
        used = edges[split] - edges[first]
        rest = bisect_left(edges, edges[end] - (room - used), split, end)
        front.append((split - first, top, -edges[first]))
        back.append((end - rest, top, used - edges[rest]))
        first, end, top = split, rest, top + heights[first]
    runs = np.array(front + back[::-1])
    corners = runs[:, 1:].repeat(runs[:, 0], 0)
    corners[:, 1] += lefts
    return corners, top


@memoised
def _arrange(levels: np.ndarray, cell: Any, gap: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, tuple[int, int]]:
    """A layout's table, areas and shape."""
    table = np.empty((len(levels), 8), np.int64)
    table[:, :3] = levels
    table[:, 3] = cell
    table[:, 4:6] = cell_count(table[:, 1:3], table[:, 3:4])
    heights, widths = table[:, 4] + gap[0], table[:, 5] + gap[1]
    width = max(math.isqrt(heights @ widths), int(widths.max()))
    order = (-heights).argsort(kind="stable")
    corners, height = _shelve(heights[order].tolist(), widths[order], width)
    table[order, 6:] = corners + gap
    return table, table[:, 4] * table[:, 5], (gap[0] + height, gap[1] + width)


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
        cells = cell if isinstance(cell, int) else np.asarray(cell)
        table, self.areas, self.shape = _arrange(np.asarray(levels), cells, gap)
        self.grids = host_table(table)
        self.device = device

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
        mask = torch.zeros(self.shape, dtype=torch.bool, device=self.device)
        cover_grids(mask, self.grids)
        return mask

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
