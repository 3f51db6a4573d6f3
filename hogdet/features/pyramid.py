"""Every level of every image of a batch, packed into one buffer."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from hogdet.ops.resizing import SLACK, resize
from hogdet.ops.tables import host_table
from hogdet.ops.transfers import concatenate


def level_sizes(sizes: ArrayLike, steps: ArrayLike, interval: int) -> np.ndarray:
    """Lengths at `2 ** (-steps / interval)` of their own; the two broadcast. Rounding up keeps octaves within 2:1."""
    steps = np.asarray(steps)
    octaves = np.maximum(steps // interval, 0)
    return -(-np.ceil(2 ** (octaves - steps / interval) * sizes - 1e-6).astype(np.int64) >> octaves)


class Pyramid:
    """Resizes uint8 `[3, H, W]` images to the `[G, 2]` (image, step) pairs that are `wanted`, at least one.

    Step 0 is the image itself, `interval` steps halve it, and negative steps enlarge it. A level below the first
    octave is made from the one an octave above, so its pixels never depend on which other levels are wanted.

    Attributes:
        pixels: The buffer that `hogdet.ops.resizing` describes. It starts with the images themselves.
        levels: `[G, 3]` the (offset, height, width) of each wanted level.
    """

    def __init__(self, images: Sequence[Tensor], wanted: ArrayLike, interval: int) -> None:
        image, step = np.asarray(wanted).T
        highest = max(step.max(), 0)
        steps = np.r_[: highest + 1, min(step.min(), 0) : 0]  # so that a step indexes its own row
        made = np.zeros((len(steps), len(images)), bool)
        made[step, image] = made[0] = True
        for end in range(highest + 1, interval, -interval):
            first = max(end - interval, interval)
            made[first - interval : end - interval] |= made[first:end]

        table = np.empty((*made.shape, 3), np.int64)
        table[..., 1:] = level_sizes([one.shape[1:] for one in images], steps[:, None, None], interval)
        lengths = 3 * table[..., 1] * table[..., 2] * made
        ends = lengths.cumsum().reshape(made.shape)
        table[..., 0] = ends - lengths
        self.levels = table[step, image]
        self.pixels = images[0].new_empty(int(ends[-1, -1]) + SLACK)
        concatenate(images, self.pixels[: int(ends[0, -1])])

        jobs = np.concatenate([table[np.maximum(steps - interval, 0)], table], 2)
        octaves = np.where(made & (steps != 0)[:, None], np.maximum((steps - 1) // interval, 0)[:, None], -1)
        for octave in range(octaves.max() + 1):
            resize(self.pixels, host_table(jobs[octaves == octave]))
