"""What every feature is, and how features are concatenated."""

import json
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from hogdet.errors import HogdetError
from hogdet.features.images import as_image_list
from hogdet.features.layout import Layout, cell_count
from hogdet.features.pyramid import Pyramid
from hogdet.ops.cells import DEPTH_STEP, MAX_CELL, blank_plane


class Feature(nn.Module):
    """Describes each cell of an image by `dim` values in 0..1.

    Takes `[N, C, H, W]` images, grey or RGB, uint8 or float in 0..1. Returns float32 `[N, dim, h, w]`, where
    `h = round(H / cell) - 2`: the outer ring of cells is dropped.

    Attributes:
        mirror: The channel permutation of a mirrored image: `f(x.flip(3)) == f(x).flip(3)[:, f.mirror]` when
            the cell size divides the width.
        options: The constructor's arguments.
    """

    mirror: Tensor

    def __init__(self, mirror: Tensor, cell: int, **options: Any) -> None:
        super().__init__()
        if not isinstance(cell, int) or not 2 <= cell <= MAX_CELL:
            raise HogdetError(f"cell must be a whole number from 2 to {MAX_CELL}, not {cell!r}")
        self.dim, self.cell, self.options = len(mirror), cell, {"cell": cell, **options}
        self.register_buffer("mirror", mirror, persistent=False)

    def values(self, pixels: Tensor, layout: Layout) -> Tensor:
        """float32 `[H, W, dim]` features of a whole layout."""
        raise NotImplementedError

    def write(self, plane: Tensor, first: int, wanted: Tensor, pixels: Tensor, layout: Layout) -> None:
        """Put the `wanted` cells' features into a plane of bytes, from channel `first` on."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        batch = as_image_list(images)
        if len({image.shape for image in batch}) != 1:
            raise HogdetError("features take a batch of one or more images, all of one size")
        pyramid = Pyramid(batch, [(index, 0) for index in range(len(batch))], interval=1)
        layout = Layout([(level, self.cell) for level in pyramid.levels.values()], (0, 0), batch[0].device)
        rows, columns = (max(cell_count(size, self.cell) - 2, 0) for size in batch[0].shape[1:])
        if rows * columns == 0:
            return torch.zeros(len(batch), self.dim, rows, columns, device=batch[0].device)
        values = self.values(pyramid.pixels, layout)
        grids = [values[y + 1 : y + 1 + rows, x + 1 : x + 1 + columns] for y, x in layout.grids[:, 6:].tolist()]
        return torch.stack(grids).permute(0, 3, 1, 2)

    @property
    def depth(self) -> int:
        """The channels of a plane, and so of a filter: the features, zeros, and a last one that marks real cells."""
        return (self.dim // DEPTH_STEP + 1) * DEPTH_STEP

    def plane(self, wanted: Tensor, pixels: Tensor, layout: Layout) -> Tensor:
        """uint8 `[H, W, depth]` features of the `wanted` cells, and zeros elsewhere."""
        plane = blank_plane(wanted, self.depth)
        self.write(plane, 0, wanted, pixels, layout)
        return plane

    def flip(self, windows: Tensor) -> Tensor:
        """Mirror `[..., h, w, depth]` filters or windows of a plane."""
        rest = torch.arange(self.dim, self.depth, device=self.mirror.device)
        return windows.flip(-2).gather(-1, torch.cat([self.mirror, rest]).expand(windows.shape))

    def spec(self) -> dict[str, Any]:
        """JSON from which `from_spec` builds this feature again."""
        return {"kind": type(self).__name__, **self.options}

    @cached_property
    def identity(self) -> str:
        """Equal for features that compute the same thing."""
        return json.dumps(self.spec(), sort_keys=True)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.options.items())


class Stack(Feature):
    """Features on one grid, concatenated.

    >>> Stack(LBP(), LTP(), HOG()).dim
    208
    """

    def __init__(self, *members: Feature) -> None:
        if len({member.cell for member in members}) != 1:
            raise HogdetError("a Stack takes one or more features, all with one cell size")
        self._starts = [sum(member.dim for member in members[:index]) for index in range(len(members))]
        mirrors = [member.mirror + start for member, start in zip(members, self._starts, strict=True)]
        super().__init__(torch.cat(mirrors), members[0].cell)
        self.members: Any = nn.ModuleList(members)

    def values(self, pixels: Tensor, layout: Layout) -> Tensor:
        return torch.cat([member.values(pixels, layout) for member in self.members], -1)

    def write(self, plane: Tensor, first: int, wanted: Tensor, pixels: Tensor, layout: Layout) -> None:
        for member, start in zip(self.members, self._starts, strict=True):
            member.write(plane, first + start, wanted, pixels, layout)

    def spec(self) -> dict[str, Any]:
        return {"kind": "Stack", "members": [member.spec() for member in self.members]}
