"""Windows as training and rescoring see them: the vectors in which their scores are linear, always unmirrored."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.features import Feature
from hogdet.models.components import OCTAVES, Component, oriented
from hogdet.models.scan import Scan, Windows
from hogdet.models.templates import Templates
from hogdet.ops.filters import displacements


def _cut(plane: Tensor, corners: Tensor, size: Sequence[int], features: Feature, mirrored: bool) -> Tensor:
    """`[N, K * h * w * depth]` the cells of `size` rectangles at `[N, K]` corners."""
    rows, columns = (torch.arange(side, device=plane.device) for side in size)
    index = corners[..., None, None] + rows[:, None] * plane.shape[1] + columns
    cells = plane.flatten(0, 1).index_select(0, index.flatten()).view(*index.shape, plane.shape[2])
    return oriented(features, cells, mirrored).flatten(1)


def root_bytes(scan: Scan, features: Feature, windows: list[Windows]) -> list[Tensor]:
    """uint8 `[N, h * w * depth]` features under the roots."""
    plane = scan.plane(features, windows)
    return [_cut(plane, scan.corners(w)[:, None], w.component.size, features, w.mirrored) for w in windows]


def part_shifts(windows: Windows) -> Tensor:
    """float `[N, 2 * P]` each part's (dy, dx)."""
    dy, dx = displacements(windows.moves)
    return torch.stack([dy, -dx if windows.mirrored else dx], 2).flatten(1).float()


def vectors(scan: Scan, windows: list[Windows]) -> list[tuple[Tensor, Tensor]]:
    """Training vectors, as rows of bytes and the float extras that follow them."""
    found, plane = [], scan.part_plane(windows)
    for w, rows in zip(windows, root_bytes(scan, scan.model.features, windows), strict=True):
        if w.component.parts is not None:
            assert plane is not None
            dy, dx = displacements(w.moves)
            corners, size = scan.anchors(w).T + dy * plane.shape[1] + dx, w.component.parts.filters.shape[1:3]
            rows = torch.cat([rows, _cut(plane, corners, size, scan.model.part_features, w.mirrored)], 1)
        dy, dx = part_shifts(w).unflatten(1, (w.component.part_count, 2)).unbind(2)
        deformation = -torch.stack([dx * dx, dx, dy * dy, dy], 2).flatten(1)
        found.append((rows, torch.cat([deformation, F.one_hot(scan.octaves[w.grids], OCTAVES)], 1)))
    return found


def fold(model: Templates, component: Component, rows: Tensor, extras: Tensor) -> tuple[Tensor, Tensor]:
    """For a folded component, the mean of each vector and its mirror image."""
    if component.symmetry != "folded":
        return rows, extras
    (partners, signs), width = model.mirror_places(component), rows.shape[1]
    mirrored = rows.gather(1, partners[:width].expand_as(rows))
    mean = (rows | mirrored) - ((rows ^ mirrored) >> 1)  # rounds up, and cannot overflow
    return mean, (extras + extras[:, partners[width:] - width] * signs[width:]) / 2
