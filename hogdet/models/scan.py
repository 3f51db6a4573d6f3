"""One pass of a detector over a batch of images. Detection, mining and latent search all go through it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hogdet.features import Feature
from hogdet.features.layout import Layout
from hogdet.features.pyramid import Pyramid
from hogdet.models.components import Component, mirror_costs, oriented
from hogdet.models.templates import Templates
from hogdet.ops.boxes import around
from hogdet.ops.cells import cover
from hogdet.ops.filters import REACH, displacements, filter_responses, place_parts
from hogdet.ops.transfers import upload


@dataclass(frozen=True)
class Windows:
    """Places for one component, one way round.

    Attributes:
        centres: `[N]` flat positions in the plane of each root's middle cell.
        grids: `[N]` the grid that each lies in.
        scores: `[N]` SVM margins, once scored.
        moves: `[N, P]` each part's placement, once scored.
    """

    component: Component
    mirrored: bool
    centres: Tensor
    grids: Tensor
    scores: Tensor
    moves: Tensor

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, chosen: Tensor) -> "Windows":
        index = chosen.nonzero()[:, 0] if chosen.dtype == torch.bool else chosen
        fields = self.centres, self.grids, self.scores, self.moves
        rows = (f.index_select(0, index) if f.numel() else f.new_zeros(len(index), *f.shape[1:]) for f in fields)
        return Windows(self.component, self.mirrored, *rows)


class Scan:
    """The pyramid of a batch, with features computed only under the windows that are still in play.

    Every cell of every level is the middle of one window, so roots overhang the image by up to half. Each kind
    of feature is computed once, for the first windows that need it: later calls must pass some of those.

    Args:
        images: uint8 `[3, H, W]`, on the model's device.
        levels: The (image, step) pairs to scan, at least one.

    Attributes:
        image, step: `[G]` the pair of each grid.
        octaves: `[G]` which of a component's octave biases applies to each grid.
    """

    def __init__(
        self, model: Templates, images: list[Tensor], levels: Sequence[tuple[int, int]], interval: int
    ) -> None:
        self.model, self.interval, self._levels = model, interval, levels
        self._sizes = [image.shape[1:] for image in images]
        self._pyramid = Pyramid(images, levels, interval)
        self._planes: dict[Layout, dict[str, Tensor]] = {}
        rows, columns = (max(c.size[axis] for c in model.components) // 2 + 1 for axis in (0, 1))
        self._gap, cell = (rows, columns), model.features.cell
        self._layout = Layout([(self._pyramid.levels[pair], cell) for pair in levels], self._gap, model.device)
        table = [(*pair, *self._sizes[pair[0]], *self._pyramid.levels[pair][1:]) for pair in levels]
        numbers = upload(torch.from_numpy(np.array(table)), model.device)
        self.image, self.step = numbers[:, 0], numbers[:, 1]
        self._limits = numbers[:, 2:4].flip(1).repeat(1, 2).float()
        self._cell_sizes = (cell * numbers[:, 2:4] / numbers[:, 4:6]).flip(1)
        self.octaves = (self.step >= 0).long() + (self.step >= interval)

    @staticmethod
    def all_levels(model: Templates, images: list[Tensor], interval: int) -> list[tuple[int, int]]:
        """Every (image, step) at which some component is scanned."""
        return [
            (index, step)
            for index, image in enumerate(images)
            for step in sorted({s for c in model.components for s in model.steps(c, image.shape[1:], interval)})
        ]

    def everywhere(self) -> list[Windows]:
        """All windows of every component, in its own range of scales."""
        found, cells = [], {(True,) * len(self._levels): self._layout.cells}
        for component in self.model.components:
            ranges = [self.model.steps(component, size, self.interval) for size in self._sizes]
            if (allowed := tuple(step in ranges[image] for image, step in self._levels)) not in cells:
                cells[allowed] = self._layout.cells_of(allowed)
            found += [_unscored(component, mirrored, *cells[allowed]) for mirrored in component.orientations]
        return found

    def as_maps(self, windows: Windows, values: Tensor) -> dict[int, Tensor]:
        """`[N, ...]` values of windows that are `everywhere`, as `[rows, columns, ...]` for each of their grids."""
        grids, counts = (column.tolist() for column in windows.grids.unique(return_counts=True))
        pieces = values[windows.grids.argsort(stable=True)].split(counts)
        return {
            g: piece.unflatten(0, self._layout.grids[g, 4:6].tolist()) for g, piece in zip(grids, pieces, strict=True)
        }

    def at(self, component: Component, mirrored: bool, grids: Tensor, cells: Tensor) -> Windows:
        """The windows whose middles are the (y, x) `cells` of `grids`."""
        y, x = (cells + self._layout.origins[grids]).unbind(1)
        return _unscored(component, mirrored, y * self._layout.shape[1] + x, grids)

    def near(self, component: Component, grids: Tensor, points: Tensor) -> tuple[Windows, Tensor]:
        """The windows within a quarter of their size of each (x, y) point, and the point that each is near."""
        steps = (torch.arange(-(side // 4), side // 4 + 1, device=grids.device) for side in component.size)
        middles = (points / self._cell_sizes[grids]).flip(1) + (1 - points.new_tensor(component.size) % 2) / 2
        cells = middles.long()[:, None] + torch.cartesian_prod(*steps)
        extents = self._layout.grids[:, 4:6].to(grids.device)[grids, None]
        point, step = ((cells >= 0) & (cells < extents)).all(2).nonzero().unbind(1)
        return self.at(component, False, grids[point], cells[point, step]), point

    # Scoring

    def score(self, windows: list[Windows], cascade: bool = True) -> list[Windows]:
        """Score windows. The cascade drops those that fail the screen, or whose root is too weak for parts."""
        if cascade and any(w.component.screen is not None for w in windows):
            self.plane(self.model.coarse_features, windows)
            windows = [
                w if (screen := w.component.screen) is None else w[self.screen_responses(w) > screen.threshold]
                for w in windows
            ]
        self.plane(self.model.features, windows)
        windows = [replace(w, scores=self.root_responses(w)) for w in windows]
        if cascade:
            windows = [w if (parts := w.component.parts) is None else w[w.scores > parts.threshold] for w in windows]
        self.part_plane(windows)
        return [self._add_bias(self._add_parts(w)) for w in windows]

    def screen_responses(self, windows: Windows) -> Tensor:
        assert windows.component.screen is not None
        return self.responses(self.model.coarse_features, windows.component.screen.filter[None], windows)[0]

    def root_responses(self, windows: Windows) -> Tensor:
        return self.responses(self.model.features, windows.component.root[None], windows)[0]

    def responses(self, features: Feature, filters: Tensor, windows: Windows) -> Tensor:
        if not len(windows):
            return windows.scores.new_zeros(len(filters), 0)
        filters = oriented(features, filters.float(), windows.mirrored)
        return filter_responses(self.plane(features, [windows]), filters, self.corners(windows))

    def _add_parts(self, windows: Windows) -> Windows:
        parts, mirrored = windows.component.parts, windows.mirrored
        if parts is None or not len(windows):
            return replace(windows, moves=windows.moves.new_zeros(len(windows), windows.component.part_count))
        filters = oriented(self.model.part_features, parts.filters.float(), mirrored)
        costs = mirror_costs(parts.costs.float()) if mirrored else parts.costs.float()
        plane = self.part_plane([windows])
        assert plane is not None
        scores, moves = place_parts(plane, filters, costs, self.anchors(windows))
        return replace(windows, scores=windows.scores + scores.sum(0), moves=moves.T.contiguous())

    def _add_bias(self, windows: Windows) -> Windows:
        by_grid = (windows.component.bias + windows.component.octave_bias).float()[self.octaves]
        return replace(windows, scores=windows.scores + by_grid.index_select(0, windows.grids))

    # Planes

    def plane(self, features: Feature, windows: list[Windows]) -> Tensor:
        """The features under these windows."""
        rectangles = ((self.corners(w), *w.component.size) for w in windows)
        return self._describe(features, self._layout, rectangles, max(map(len, windows)))

    def part_plane(self, windows: list[Windows]) -> Tensor | None:
        windows = [w for w in windows if w.component.parts is not None and len(w)]
        if not windows:
            return None
        reach = REACH * (self._part_layout.shape[1] + 1)
        sizes = ([2 * (side + REACH) for side in w.component.size] for w in windows)
        rectangles = ((self._part_corners(w) - reach, h, x) for w, (h, x) in zip(windows, sizes, strict=True))
        return self._describe(self.model.part_features, self._part_layout, rectangles, max(map(len, windows)))

    def _describe(
        self, features: Feature, layout: Layout, rectangles: Iterable[tuple[Tensor, int, int]], count: int
    ) -> Tensor:
        planes = self._planes.setdefault(layout, {})
        if features.identity not in planes:
            wanted = layout.inside
            if 4 * count < len(self._layout.cells[0]):
                wanted = torch.zeros_like(wanted)
                for rectangle in rectangles:
                    cover(wanted, *rectangle)
                wanted &= layout.inside
            planes[features.identity] = features.plane(wanted, self._pyramid.pixels, layout, planes)
        return planes[features.identity]

    @cached_property
    def _part_layout(self) -> Layout:
        """Twice the roots' resolution: the level an octave up, or else cells of half the size."""
        cell, levels = self.model.features.cell, self._pyramid.levels
        grids = [
            (levels[image, step - self.interval], cell) if step >= self.interval else (levels[image, step], cell // 2)
            for image, step in self._levels
        ]
        return Layout(grids, (2 * self._gap[0] + REACH, 2 * self._gap[1] + REACH), self.model.device)

    # Geometry

    def cells(self, windows: Windows) -> Tensor:
        """`[N, 2]` the (y, x) of each window's middle cell in its grid."""
        return self._layout.within(windows.centres, windows.grids)

    def corners(self, windows: Windows) -> Tensor:
        height, width = windows.component.size
        return windows.centres - (height // 2 * self._layout.shape[1] + width // 2)

    def _part_corners(self, windows: Windows) -> Tensor:
        (height, width), stride = windows.component.size, self._part_layout.shape[1]
        origins = self._part_layout.origins.index_select(0, windows.grids)
        y, x = (origins + 2 * self.cells(windows)).unbind(1)
        return (y - height // 2 * 2) * stride + x - width // 2 * 2

    def anchors(self, windows: Windows) -> Tensor:
        y, x = windows.component.anchors(windows.mirrored).T[..., None]
        return self._part_corners(windows) + (y * self._part_layout.shape[1] + x)

    def _in_image(self, windows: Windows, offsets: Tensor, size: tuple[float, float]) -> Tensor:
        """`[N, K, 4]` boxes of (height, width) cells, centred at (y, x) `offsets` from each root's corner."""
        corners = self.cells(windows) - offsets.new_tensor(windows.component.size) // 2
        scale = self._cell_sizes.index_select(0, windows.grids)[:, None]
        centres = (corners[:, None] + offsets).flip(2) * scale
        return around(centres, (offsets.new_tensor(size[::-1]) * scale).expand_as(centres))

    def boxes(self, windows: Windows) -> Tensor:
        """`[N, 4]` the object in each window."""
        middle = self._limits.new_tensor(windows.component.size) / 2
        return self._in_image(windows, middle, windows.component.box)[:, 0]

    def part_boxes(self, windows: Windows) -> Tensor:
        """`[N, P, 4]` the parts as placed."""
        if windows.component.parts is None:
            return self._limits.new_zeros(len(windows), 0, 4)
        height, width = windows.component.parts.filters.shape[1:3]
        corners = windows.component.anchors(windows.mirrored) + torch.stack(displacements(windows.moves), 2)
        middles = corners / 2 + self._limits.new_tensor([height / 4, width / 4])
        return self._in_image(windows, middles, (height / 2, width / 2))

    def clip(self, windows: Windows, boxes: Tensor) -> Tensor:
        return torch.minimum(boxes.clamp(min=0), self._limits.index_select(0, windows.grids))


def _unscored(component: Component, mirrored: bool, centres: Tensor, grids: Tensor) -> Windows:
    scores, moves = centres.new_zeros(0, dtype=torch.float32), centres.new_zeros(len(centres), 0)
    return Windows(component, mirrored, centres, grids, scores, moves)
