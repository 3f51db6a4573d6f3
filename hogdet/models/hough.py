"""Leibe and Schiele's implicit shape model: interest points vote for where their object is."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hogdet.features.layout import Layout
from hogdet.features.pyramid import level_sizes
from hogdet.features.sift import CELL, LENGTH, SIDE, SiftGrid, nearest_words
from hogdet.models.base import Model, Tensors
from hogdet.models.categories import Category
from hogdet.models.checks import MAX_INTERVAL, MAX_SIDE, require, require_integers, require_weights
from hogdet.models.postprocess import FLOOR, Candidates
from hogdet.models.templates import MIN_VISIBLE
from hogdet.ops.boxes import around

MATCHES = 3  # codebook entries that share a point's vote
SCALE_REACH = 1  # a point votes for objects up to so many steps from its own
_POINTS = 2048  # that vote at a time
_WHOLE = 2**20  # votes are whole numbers, so that their order does not matter


class Points(NamedTuple):
    """An image's interest points: `[N]` pyramid steps, `[N, 2]` (y, x) in its pixels, and `[N, 128]` descriptors."""

    steps: Tensor
    places: Tensor
    descriptors: Tensor


class Votes(nn.Module):
    """Where each of K words has most often been seen on one class's objects.

    Attributes:
        box: An object's (height, width) in cells, at its own step of the pyramid.
        offsets: int8 `[K, M, 3]` from a point to an object's middle: so many steps, and then (y, x) cells there.
        shares: `[K, M]` the chance of an object at that offset given the word, over a typical object's total.
    """

    offsets: Tensor
    shares: Tensor

    def __init__(self, box: Sequence[float], offsets: Tensor, shares: Tensor) -> None:
        super().__init__()
        self.box = box[0], box[1]
        self.register_buffer("offsets", offsets)
        self.register_buffer("shares", shares)

    @property
    def reach(self) -> tuple[int, int, int]:
        """The largest offsets."""
        return SCALE_REACH, math.ceil(self.box[0] / 2), math.ceil(self.box[1] / 2)

    def check(self, words: int) -> None:
        require(all(1 <= side <= 2 * MAX_SIDE for side in self.box), "object size")
        require_integers(self.offsets, (words, self.shares.shape[-1], 3), "vote", torch.int8)
        require((self.offsets.int().abs() <= self.offsets.new_tensor(self.reach)).all(), "vote")
        require_weights(self.shares, tuple(self.offsets.shape[:2]), "vote")


def blur(votes: Tensor) -> Tensor:
    """Spread `[..., H, W]` votes over their neighbours. The middle keeps its weight."""
    votes = F.pad(votes, (1, 1, 1, 1))
    votes = votes[..., 1:-1] + (votes[..., :-2] + votes[..., 2:]) / 2
    return votes[..., 1:-1, :] + (votes[..., :-2, :] + votes[..., 2:, :]) / 2


class Hough(Model):
    """Boxes are the maxima of the votes over position and scale. A margin is 1 plus the binary logarithm of the votes.

    Args:
        words: uint8 `[K, 128]`, the appearance codebook.
        interval: Pyramid levels in an octave.
    """

    kind = "hough"
    words: Tensor

    def __init__(self, categories: Sequence[Category], words: Tensor, votes: Sequence[Votes], interval: int) -> None:
        super().__init__(categories)
        self.register_buffer("words", words)
        self.votes: Any = nn.ModuleList(votes)
        self.interval = interval

    def steps(self, label: int, size: Sequence[int]) -> range:
        """The steps at which an image of `size` may hold an object of a class."""
        room = min(side / box for side, box in zip(size, self.windows(label)[0], strict=True)) / MIN_VISIBLE
        return range(self.categories[label].first_step(self.interval), math.floor(math.log2(room) * self.interval) + 1)

    def points(self, image: Tensor) -> Points:
        """The interest points at all those steps of a uint8 `[3, H, W]` image, and at the steps beside them."""
        ranges = [self.steps(label, image.shape[1:]) for label in range(len(self.votes))]
        first = min(steps.start for steps in ranges) - SCALE_REACH
        steps = torch.arange(first, max(first + 1, *(steps.stop + SCALE_REACH for steps in ranges)))
        grid = SiftGrid([image], [(0, step) for step in steps.tolist()], self.interval)
        points, grids = grid.corners()
        pixels = CELL * torch.tensor(image.shape[1:]) / grid.layout.grids[:, 1:3]
        places = (grid.layout.within(points, grids) + SIDE / 2) * pixels.to(self.device)[grids]
        return Points(grids + first, places, grid.describe(points))

    def candidates(self, images: list[Tensor], thresholds: Sequence[float]) -> Candidates:
        found = []
        for index, image in enumerate(images):
            points = self.points(image)
            words = torch.cat([nearest_words(some, self.words, MATCHES) for some in points.descriptors.split(_POINTS)])
            for label, least in enumerate(thresholds):
                if steps := self.steps(label, image.shape[1:]):
                    margins, boxes = self._maxima(self.votes[label], points, words, steps, min(least, FLOOR), image)
                    found.append(Candidates.of(index, label, margins, boxes))
        return Candidates.joined(found, self.device)

    def _maxima(
        self, votes: Votes, points: Points, words: Tensor, steps: range, least: float, image: Tensor
    ) -> tuple[Tensor, Tensor]:
        # Every step that a vote can reach has a grid, so that none needs checking.
        every, size = range(steps.start - 2 * SCALE_REACH, steps.stop + 2 * SCALE_REACH), image.shape[1:]
        levels = [(0, *sides) for sides in level_sizes(size, [[step] for step in every], self.interval)]
        layout = Layout(levels, CELL, (votes.reach[1] + 2, votes.reach[2] + 2), self.device)
        width, pixels = layout.shape[1], (CELL * torch.tensor(size) / layout.grids[:, 1:3]).to(self.device)
        near = (points.steps >= steps.start - SCALE_REACH) & (points.steps < steps.stop + SCALE_REACH)
        grids = points.steps[near, None] - every.start + torch.arange(-SCALE_REACH, SCALE_REACH + 1, device=self.device)
        y, x = ((points.places[near, None] / pixels[grids]).long() + layout.origins[grids]).unbind(2)
        scale, down, across = votes.offsets.long().unbind(2)
        scale, shifts, shares = scale + SCALE_REACH, down * width + across, (votes.shares.float() * _WHOLE).int()
        sums = shares.new_zeros(layout.shape[0] * width)
        for starts, theirs in zip((y * width + x).split(_POINTS), words[near].split(_POINTS), strict=True):
            scales, moves, amounts = (F.embedding(theirs, table).flatten(1) for table in (scale, shifts, shares))
            sums.index_add_(0, (starts.gather(1, scales) + moves).flatten(), amounts.flatten())
        totals = blur(sums.view(layout.shape) / _WHOLE)
        cells, grids = layout.peaks(totals, 2 ** (least - 1))
        kept = (grids >= 2 * SCALE_REACH) & (grids < len(every) - 2 * SCALE_REACH)
        cells, grids = cells[kept], grids[kept]
        middles = (layout.within(cells, grids) + 0.5) * pixels[grids]
        boxes = around(middles.flip(1), (pixels.new_tensor(votes.box) * pixels[grids]).flip(1))
        return 1 + totals.flatten()[cells].log2(), boxes.clamp(min=0).minimum(boxes.new_tensor(size[::-1] * 2))

    def windows(self, label: int) -> list[tuple[float, float]]:
        height, width = self.votes[label].box
        return [(CELL * height, CELL * width)]

    def structure(self) -> dict[str, Any]:
        return {"boxes": [votes.box for votes in self.votes], "interval": self.interval}

    @classmethod
    def assemble(cls, structure: dict[str, Any], categories: list[Category], tensors: Tensors) -> Self:
        votes = [Votes(box, **tensors.pop(f"votes.{label}")) for label, box in enumerate(structure["boxes"])]
        return cls(categories, votes=votes, interval=structure["interval"], **tensors.pop(""))

    def restructure(self, structure: dict[str, Any]) -> None:
        self.interval = structure["interval"]
        for votes, box in zip(self.votes, structure["boxes"], strict=True):
            votes.box = tuple(box)

    def check(self) -> None:
        super().check()
        require(isinstance(self.interval, int) and 2 <= self.interval <= MAX_INTERVAL, "interval")
        require(len(self.votes) == len(self.categories), "list of classes")
        require_integers(self.words, (max(len(self.words), 1), LENGTH), "codebook", torch.uint8)
        for votes in self.votes:
            votes.check(len(self.words))
