"""The pyramid that boosted cascades scan. `hogdet.ops.cascades` says why it is not the usual one."""

import math
from collections.abc import Container, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.cascades import sample_levels
from hogdet.ops.transfers import constant, upload


class GreyPyramid:
    """uint8 `[3, H, W]` images in grey, each shrunk by `factor ** step` for each of its own `steps`.

    Attributes:
        pixels: uint8, flat: the levels in the order of their images and steps. A position is an index into it.
        starts: `[images + 1]` on the host, where each image's positions start, and where the last one's end.
        sizes: int64 `[images, 2]` each image's (width, height).
    """

    def __init__(self, images: list[Tensor], steps: Iterable[Iterable[int]], factor: float) -> None:
        keys = [(image, step) for image, own in enumerate(steps) for step in sorted(set(own))]
        sources, powers = np.array(keys, np.int64).reshape(-1, 2).T
        sizes = np.array([image.shape[:0:-1] for image in images], np.int64)
        scales = (float(factor) ** powers).astype(np.float32)
        widths, heights = np.rint(sizes[sources].astype(np.float32) / scales[:, None]).astype(np.int64).clip(min=1).T
        edges = np.append(0, heights * widths).cumsum()
        device = images[0].device

        self._factor = factor
        self._rows = {key: row for row, key in enumerate(keys)}
        self._levels = np.column_stack([edges[:-1], heights, widths, np.where(scales < 2, 2, 1)])
        self._firsts, self._widths, self._sources = upload(np.stack([edges[:-1], widths, sources]), device)
        self._scales = upload(scales, device)
        self.starts = edges[sources.searchsorted(np.arange(len(images) + 1))]
        self.sizes = upload(sizes, device)
        self.pixels = images[0].new_empty(int(edges[-1]))
        sample_levels(self.pixels, images, torch.from_numpy(np.column_stack([self._levels[:, :3], sources])))

    def levels(self, steps: Sequence[Container[int]]) -> Tensor:
        """The host table for a scan of just these steps of each image."""
        return torch.from_numpy(
            self._levels[[row for (image, step), row in self._rows.items() if step in steps[image]]]
        )

    def _levels_at(self, positions: Tensor) -> Tensor:
        return torch.searchsorted(self._firsts, positions, right=True) - 1

    def boxes(self, positions: Tensor, window: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The `[N]` images of (height, width) windows, and their whole-numbered `[N, 4]` boxes in those."""
        levels = self._levels_at(positions)
        places = positions - self._firsts[levels]
        widths = self._widths[levels]
        scales = self._scales[levels, None]
        corners = (torch.stack([places % widths, places // widths], 1) * scales).round()
        sizes = (constant((window[1], window[0]), positions.device) * scales).round()
        return self._sources[levels], torch.cat([corners, corners + sizes], 1)

    def near(self, image: int, step: int, x: float, y: float, window: Sequence[int]) -> list[int]:
        """The positions of up to four windows of one level, whose middles are closest to a point of the image."""
        start, height, width, _ = self._levels[self._rows[image, step]].tolist()
        rows, columns = (
            {min(max(math.floor(place / self._factor**step - side / 2) + k, 0), room - side) for k in (0, 1)}
            for place, side, room in zip((y, x), window, (height, width), strict=True)
        )
        return [start + y * width + x for y in sorted(rows) for x in sorted(columns) if min(y, x) >= 0]

    def windows(self, positions: Tensor, window: Sequence[int]) -> Tensor:
        """uint8 `[N, height, width]` the pixels of windows."""
        rows, columns = (torch.arange(side, device=positions.device) for side in window)
        firsts = positions[:, None] + rows * self._widths[self._levels_at(positions), None]
        return self.pixels[firsts[..., None] + columns]
