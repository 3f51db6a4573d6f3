"""Windows as training and rescoring see them: the vectors in which their scores are linear, always unmirrored.

Each function takes the windows of one view, whose features the scan has computed.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.features import Feature
from hogdet.models.linear.components import OCTAVES, Component, oriented
from hogdet.models.linear.scan import Scan
from hogdet.models.linear.windows import View, Windows
from hogdet.ops.filters import displacements

if TYPE_CHECKING:
    from hogdet.models.linear.detector import Detector


def _cut(plane: Tensor, corners: Tensor, size: Sequence[int], features: Feature, mirrored: bool) -> Tensor:
    """`[N, K * h * w * depth]` the cells of `size` rectangles at `[N, K]` corners."""
    rows, columns = (torch.arange(side, device=plane.device) for side in size)
    index = corners[..., None, None] + columns.add(rows[:, None], alpha=plane.shape[1])
    cells = plane.flatten(0, 1).index_select(0, index.flatten()).view(*index.shape, plane.shape[2])
    return oriented(features, cells, mirrored).flatten(1)


def _corners(plane: Tensor, centres: Tensor, size: Sequence[int], resolution: int = 1) -> Tensor:
    """`[N, 1]` the top left cells of roots."""
    return centres[:, None] - resolution * (size[0] // 2 * plane.shape[1] + size[1] // 2)


def root_bytes(scan: Scan, features: Feature, view: View, windows: Windows) -> Tensor:
    """uint8 `[N, h * w * depth]` features under the roots."""
    plane = scan.plane(features, windows)
    size = view.component.size
    return _cut(plane, _corners(plane, windows.centre, size), size, features, view.mirrored)


def part_shifts(view: View, windows: Windows) -> Tensor:
    """float `[N, 2 * P]` each part's (dy, dx)."""
    dy, dx = displacements(windows.displacement[:, : view.component.part_count])
    return torch.stack([dy, -dx if view.mirrored else dx], 2).flatten(1).float()


def vectors(scan: Scan, view: View, windows: Windows) -> tuple[Tensor, Tensor]:
    """Training vectors, as uint8 `[N, D]` appearance and then float `[N, 4 * P + OCTAVES]` geometry."""
    component, mirrored = view
    appearance = root_bytes(scan, scan.model.features, view, windows)
    octaves = F.one_hot(scan.octaves.index_select(0, windows.grid), OCTAVES).float()
    if component.parts is None:
        return appearance, octaves
    plane, centres = scan.part_plane(windows)
    y, x = component.anchors(mirrored).unbind(1)
    dy, dx = displacements(windows.displacement[:, : component.part_count])
    corners = _corners(plane, centres, component.size, 2) + (y + dy) * plane.shape[1] + x + dx
    parts = _cut(plane, corners, component.parts.filters.shape[1:3], scan.model.part_features, mirrored)
    deformation = -torch.stack([dx * dx, -dx if mirrored else dx, dy * dy, dy], 2)
    return torch.cat([appearance, parts], 1), torch.cat([deformation.flatten(1), octaves], 1)


def fold(model: "Detector", component: Component, appearance: Tensor, geometry: Tensor) -> tuple[Tensor, Tensor]:
    """For a folded component, the mean of each vector and its mirror image."""
    if component.symmetry != "folded":
        return appearance, geometry
    partners, signs = model.mirror_places(component)
    width = appearance.shape[1]
    mirrored = appearance.gather(1, partners[:width].expand_as(appearance))
    mean = (appearance | mirrored) - ((appearance ^ mirrored) >> 1)  # rounds up, and cannot overflow
    return mean, (geometry + geometry[:, partners[width:] - width] * signs[width:]) / 2
