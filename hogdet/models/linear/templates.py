"""Everything that a scan needs to know of a detector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hogdet.features import HOG, Feature
from hogdet.models.base import Model
from hogdet.models.categories import Category
from hogdet.models.linear.components import Component, mirror_costs
from hogdet.models.linear.filter_bank import FilterBank

MIN_VISIBLE = 0.75  # a level is scanned while it spans this share of an object's height and width


class Templates(Model):
    """Components of several classes over shared features.

    Args:
        features: What roots see.
        part_features: What parts see, if not the same.
        interval: Pyramid levels in an octave.
    """

    def __init__(
        self,
        features: Feature,
        categories: Sequence[Category],
        components: Sequence[Component],
        part_features: Feature | None = None,
        interval: int = 10,
    ) -> None:
        super().__init__(categories)
        self.features, self.coarse_features = features, HOG(cell=features.cell)
        self.part_features = features if part_features is None else part_features
        self.interval = interval
        self.components: Any = FilterBank(components)

    @property
    def can_mirror(self) -> bool:
        return self.features.can_mirror and self.part_features.can_mirror

    def windows(self, label: int) -> list[tuple[float, float]]:
        cell = self.features.cell
        return [(c.box[0] * cell, c.box[1] * cell) for c in self.components if c.label == label]

    def steps(self, sizes: ArrayLike, interval: int) -> tuple[np.ndarray, np.ndarray]:
        """The first `[C, 1]` and last `[C, B]` pyramid steps at which components scan images of `[B, 2]` sizes."""
        firsts = [category.first_step(interval) for category in self.categories]
        least = np.maximum(MIN_VISIBLE * np.array([c.box for c in self.components]), 3)[:, None]
        room = (sizes / least / self.features.cell).min(2)
        return np.array([[firsts[c.label]] for c in self.components]), np.floor(np.log2(room) * interval).astype(int)

    def mirror_places(self, component: Component) -> tuple[Tensor, Tensor]:
        """Where each entry of a folded component's training vector goes in a mirror, and the sign that it takes.

        Its parts are in mirrored pairs, the first with the last.
        """
        count = sum(block.numel() for block in component.weight_blocks())
        root, *parts, octaves = component.split(torch.arange(1, count + 1, device=self.device))
        if parts:
            parts = [self.part_features.flip(parts[0]).flip(0), mirror_costs(parts[1]).flip(0)]
        places = torch.cat([block.flatten() for block in (self.features.flip(root), *parts, octaves)])
        return places.abs() - 1, places.sign().float()
