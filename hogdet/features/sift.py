"""SIFT descriptors on a grid, the interest points among them, and visual words."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.features.pyramid.layout import Layout
from hogdet.features.pyramid.pyramid import Pyramid
from hogdet.ops.descriptors import BINS, LENGTH, SIDE, nearest_words, root_sift
from hogdet.ops.gradients import DIRECTIONS, MAGNITUDE_STEPS, orientation_histograms
from hogdet.ops.transfers import upload

CELL = 4  # pixels
_UNIT = 2 * MAGNITUDE_STEPS * (2 * CELL * CELL) ** 2  # a cell's votes when every gradient is one grey level
HARRIS, FAINTEST = 0.04, 4.0


def reflect(descriptors: Tensor) -> Tensor:
    """The `[..., 128]` descriptors of the mirrored patches."""
    turned = (BINS // 2 - torch.arange(BINS, device=descriptors.device)) % BINS
    return descriptors.unflatten(-1, (SIDE, SIDE, BINS)).flip(-2)[..., turned].flatten(-3)


class SiftGrid:
    """Gradient histograms of some (image, step) `levels`. A point is the flat position of a descriptor's first cell.

    Descriptors are RootSIFT: square roots of shares, whose Euclidean distances suit histograms.
    """

    def __init__(self, images: Sequence[Tensor], levels: Sequence[tuple[int, int]], interval: int = 1) -> None:
        pyramid = Pyramid(images, levels, interval)
        device = images[0].device
        self.layout = Layout(pyramid.levels, CELL, (1, 1), device)
        self._votes = orientation_histograms(pyramid.pixels, self.layout.grids, list(self.layout.shape)).float()
        self._angles = torch.arange(DIRECTIONS, device=device) * (2 * torch.pi / DIRECTIONS)
        offsets = self._angles[:, None] * (BINS / 2 / torch.pi) - torch.arange(BINS, device=device)
        self._bins = self._votes @ ((1 - ((offsets + BINS / 2) % BINS - BINS / 2).abs()).relu() / _UNIT)

    def corners(self) -> tuple[Tensor, Tensor]:
        """The points, and their grids, at which the Harris measure of the middle four cells peaks.

        Their descriptors lie inside their levels. This waits for the device twice.
        """
        x, y = self._angles.cos(), self._angles.sin()
        products = torch.stack([x * x, y * y, x * y]) / (4 * _UNIT)
        moments = (products @ self._votes.flatten(0, 1).T).view(3, *self.layout.shape)
        across = moments[..., 1:-1] + moments[..., 2:]
        xx, yy, xy = F.pad(across[:, 1:-1] + across[:, 2:], (0, 2, 0, 2))
        points, grids = self.layout.peaks(xx * yy - xy * xy - HARRIS * (xx + yy).square(), FAINTEST)
        sizes = upload(self.layout.grids[:, 4:6], grids.device).index_select(0, grids)
        inside = (self.layout.within(points, grids) + SIDE <= sizes).all(1).nonzero()[:, 0]
        return points.index_select(0, inside), grids.index_select(0, inside)

    def describe(self, points: Tensor) -> Tensor:
        """float `[N, 128]`."""
        return root_sift(self._bins, points)


def dense_descriptors(images: Tensor, step: int = 0) -> Tensor:
    """`[N, h, w, 128]` every descriptor of uint8 `[N, 3, H, W]` images that are halved `step` times."""
    grid = SiftGrid(images.unbind(), [(index, step) for index in range(len(images))])
    layout = grid.layout
    rows, columns = (layout.grids[0, 4:6] - SIDE + 1).tolist()
    y = layout.origins[:, :1] + torch.arange(rows, device=images.device)
    x = layout.origins[:, 1:] + torch.arange(columns, device=images.device)
    points = y[:, :, None] * layout.shape[1] + x[:, None]
    return grid.describe(points.flatten()).view(len(images), rows, columns, LENGTH)


def bags_of_words(images: Tensor, words: Tensor, pyramids: Sequence[Sequence[tuple[int, int]]]) -> Tensor:
    """uint8 `[N, tiles * K]` counts of K words. `pyramids` has the (rows, columns) of tiles for each halving."""
    bags = []
    for step, tilings in enumerate(pyramids):
        descriptors = dense_descriptors(images, step)
        found = nearest_words(descriptors.flatten(0, 2), words, 1).view(len(images), -1)
        y, x = ((torch.arange(side, device=images.device) + 0.5) / side for side in descriptors.shape[1:3])
        for rows, columns in tilings:
            bins = found + len(words) * ((y * rows).long()[:, None] * columns + (x * columns).long()).flatten()
            bags.append(found.new_zeros(len(images), rows * columns * len(words)).scatter_add_(1, bins, bins * 0 + 1))
    return torch.cat(bags, 1).clamp(max=255).byte()
