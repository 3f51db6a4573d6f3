"""Every level of every image of a batch, packed into one buffer."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from torch import Tensor

from hogdet.ops.resizing import SLACK, level, resize
from hogdet.ops.tables import host_table


class Level(NamedTuple):
    offset: int
    height: int
    width: int


def level_size(size: int, step: int, interval: int) -> int:
    """A side's length at `2 ** (-step / interval)` of its own. Rounding up keeps each octave within 2:1."""
    octave = max(step // interval, 0)
    return -(-math.ceil(size * 2 ** (octave - step / interval) - 1e-6) >> octave)


class Pyramid:
    """Resizes uint8 `[3, H, W]` images to the `wanted` (image, step) pairs.

    Step 0 is the image itself, `interval` steps halve it, and negative steps enlarge it. A level below the first
    octave is made from the one an octave above, so its pixels never depend on which other levels are wanted.
    """

    def __init__(self, images: list[Tensor], wanted: Iterable[tuple[int, int]], interval: int) -> None:
        self.levels: dict[tuple[int, int], Level] = {}
        self._sizes, self._interval, self._end = [image.shape[1:] for image in images], interval, 0
        self._jobs: dict[int, list[tuple[int, ...]]] = defaultdict(list)
        for image, step in wanted:
            self._plan(image, step)
        self.pixels = images[0].new_empty(self._end + SLACK)
        for index, original in enumerate(images):
            if (index, 0) in self.levels:
                level(self.pixels, *self.levels[index, 0]).copy_(original)
        for octave in sorted(self._jobs):
            resize(self.pixels, host_table(self._jobs[octave]))

    def _plan(self, image: int, step: int) -> Level:
        if (image, step) not in self.levels:
            height, width = (level_size(size, step, self._interval) for size in self._sizes[image])
            self.levels[image, step] = target = Level(self._end, height, width)
            self._end += 3 * height * width
            if step:
                source = self._plan(image, max(step - self._interval, 0))
                self._jobs[max((step - 1) // self._interval, 0)].append((*source, *target))
        return self.levels[image, step]
