"""The table of windows, and the views that its rows belong to."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogdet.models.linear.components import Component
from hogdet.ops.filters import MAX_DISPLACEMENT
from hogdet.ops.ranking import rank
from hogdet.ops.tables import host_table
from hogdet.ops.transfers import upload


class Windows(NamedTuple):
    """Places at which components are tried, for all classes and images together.

    Attributes:
        view: int64 `[N]` an index into `Views`.
        grid: int64 `[N]` the level that each lies in.
        centre: int64 `[N]` the flat position in the plane of the root's middle cell.
        score: `[N]` SVM margins, once scored.
        displacement: int64 `[N, P]` each part's move, once scored. P is the most parts that any component has.
    """

    view: Tensor
    grid: Tensor
    centre: Tensor
    score: Tensor
    displacement: Tensor

    @staticmethod
    def unscored(places: Tensor) -> "Windows":
        """From `[3, N]` views, grids and centres."""
        view, grid, centre = places.unbind()
        count = places.shape[1]
        return Windows(view, grid, centre, places.new_empty(count, dtype=torch.float32), places.new_empty(count, 0))

    def take(self, rows: Tensor) -> "Windows":
        """Copies of the int64 `rows`."""
        return Windows(*(column.index_select(0, rows) for column in self))

    def where(self, mask: Tensor) -> "Windows":
        """The rows of a bool mask. This waits for the device."""
        return self.take(mask.nonzero()[:, 0])


class View(NamedTuple):
    """A component, one way round."""

    component: Component
    mirrored: bool


class Views(tuple[View, ...]):
    """Every view of some components, with each mirror image after its original, and their geometry.

    Attributes:
        owners: `[V]` each view's place among the components, on the host.
        labels: `[V]` their classes.
        objects: `[V, 4]` as `hogdet.ops.windows.window_boxes` takes it.
        root_cells, part_cells: What `hogdet.ops.windows.cover` takes, for the roots and for their parts' reach.
        gap: The (rows, columns) of padding that keep every root inside the plane.
    """

    def __new__(cls, components: Sequence[Component], device: torch.device) -> "Views":
        return super().__new__(cls, (View(c, mirrored) for c in components for mirrored in c.orientations))

    def __init__(self, components: Sequence[Component], device: torch.device) -> None:
        self.owners = np.arange(len(components)).repeat([len(c.orientations) for c in components])
        sizes, boxes = np.array([c.size for c, _ in self]), np.array([c.box for c, _ in self])
        self.labels = upload(np.array([c.label for c, _ in self]), device)
        self.objects = upload(np.hstack([sizes[:, ::-1] % 2 / 2, boxes[:, ::-1]]).astype(np.float32), device)
        self.root_cells = host_table(np.hstack([sizes, sizes // 2]))
        reach = np.hstack([2 * (sizes + MAX_DISPLACEMENT), sizes // 2 * 2 + MAX_DISPLACEMENT])
        self.part_cells = host_table(reach * [[c.parts is not None] for c, _ in self])
        self.gap = tuple((sizes.max(0) // 2 + 1).tolist())

    def split(self, windows: Windows, least: float = -math.inf) -> Iterator[tuple[View, Tensor]]:
        """Each view that has windows above `least`, and their rows, best first. This waits for the device once."""
        order, starts = rank(windows.score, windows.view, len(self), least)
        for view, (first, end) in zip(self, itertools.pairwise(starts.tolist()), strict=True):
            if first < end:
                yield view, order[first:end]
