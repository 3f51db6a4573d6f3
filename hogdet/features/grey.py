"""The pyramid that boosted cascades scan. `hogdet.ops.cascades` says why it is not the usual one."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.cascades import grey, sample_levels
from hogdet.ops.transfers import upload


class GreyPyramid:
    """A uint8 `[3, H, W]` image in grey, shrunk by `factor ** step` for step 0 and each of `steps`.

    Attributes:
        plane: uint8 `[rows, columns]`, the levels one below another.
    """

    def __init__(self, image: Tensor, steps: Iterable[int], factor: float) -> None:
        self.steps, self._factor = [0, *sorted(set(steps) - {0})], factor
        scales = (factor ** np.array(self.steps, float)).astype(np.float32)
        sizes = np.rint(np.array(image.shape[1:], np.float32) / scales[:, None]).astype(np.int64).clip(min=1)
        self._table = np.column_stack([sizes[:, 0].cumsum() - sizes[:, 0], sizes, np.where(scales < 2, 2, 1)])
        self._scales, self._tops = (upload(torch.tensor(a), image.device) for a in (scales, self._table[:, 0]))
        self.plane = image.new_empty(int(sizes[:, 0].sum()), int(sizes[:, 1].max()))
        self.plane[: image.shape[1], : image.shape[2]] = grey(image)
        sample_levels(self.plane, self.levels(()))

    def levels(self, steps: Sequence[int]) -> Tensor:
        """The host table for a scan of just these steps."""
        table = self._table.copy()
        table[:, 3] *= [step in steps for step in self.steps]
        return torch.from_numpy(table)

    def boxes(self, positions: Tensor, window: Sequence[int]) -> Tensor:
        """`[N, 4]` whole-numbered boxes in the image, of (height, width) windows."""
        y, x, tops = positions // self.plane.shape[1], positions % self.plane.shape[1], self._tops
        levels = torch.searchsorted(tops, y, right=True) - 1
        scales = self._scales[levels, None]
        corners = (torch.stack([x, y - tops[levels]], 1) * scales).round()
        return torch.cat([corners, corners + (scales.new_tensor(window[::-1]) * scales).round()], 1)

    def near(self, x: float, y: float, step: int, window: Sequence[int]) -> list[int]:
        """The positions of up to four windows at one step, whose middles are closest to a point of the image."""
        top, *size, _ = self._table[self.steps.index(step)].tolist()
        rows, columns = (
            {min(max(math.floor(place / self._factor**step - side / 2) + k, 0), room - side) for k in (0, 1)}
            for place, side, room in zip((y, x), window, size, strict=True)
        )
        return [(top + y) * self.plane.shape[1] + x for y in sorted(rows) for x in sorted(columns) if min(y, x) >= 0]

    def pixels(self, positions: Tensor, window: Sequence[int]) -> Tensor:
        """uint8 `[N, height, width]`."""
        rows, columns = (torch.arange(side, device=positions.device) for side in window)
        return self.plane.flatten()[positions[:, None, None] + rows[:, None] * self.plane.shape[1] + columns]
