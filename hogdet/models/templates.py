"""Everything that a scan needs to know of a detector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hogdet.errors import HogdetError
from hogdet.features import HOG, Feature
from hogdet.models.components import Component, mirror_costs

MAX_SCANNED_PIXELS = 200_000_000  # in an image, once it is enlarged by `max_scale`
MIN_VISIBLE = 0.75  # a level is scanned while it spans this share of an object's height and width


@dataclass
class Category:
    """A class, and its own settings.

    Attributes:
        max_scale: The largest magnification at which it is sought. Above 1 finds smaller objects, at a cost
            that grows with the square.
        measure: What suppression divides an intersection by: the weaker box's `own` area, the `kept` box's
            area, or their union (`iou`).
        overlap: The weaker box goes when that ratio is above this.
        averaging: Each kept box becomes the mean of its near twins, weighted by `exp(averaging * margin)`.
            `None` leaves boxes as they are.
        demotion: A suppressed box that may be another object, such as one behind the kept one, stays with this
            much less margin. `None` drops it.
        gain, offset: A detection's score is `gain * margin + offset`, where the margin is the SVM's output.
    """

    name: str
    max_scale: float = 1.0
    measure: str = "own"
    overlap: float = 0.5
    averaging: float | None = 2.0
    demotion: float | None = 0.75
    gain: float = 1.0
    offset: float = 0.0

    def first_step(self, interval: int) -> int:
        return -math.ceil(math.log2(self.max_scale) * interval - 1e-6)


class Templates(nn.Module):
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
        super().__init__()
        self.features, self.coarse_features = features, HOG(cell=features.cell)
        self.part_features = features if part_features is None else part_features
        self.categories, self.interval = list(categories), interval
        self.components: Any = nn.ModuleList(components)

    @property
    def feature_sets(self) -> tuple[Feature, ...]:
        return self.features, self.part_features, self.coarse_features

    @property
    def can_mirror(self) -> bool:
        return all(features.can_mirror for features in self.feature_sets)

    @property
    def classes(self) -> list[str]:
        return [category.name for category in self.categories]

    @property
    def device(self) -> torch.device:
        return self.features.mirror.device

    @property
    def max_scale(self) -> float:
        """The largest magnification of any class. Setting it sets every class's."""
        return max(category.max_scale for category in self.categories)

    @max_scale.setter
    def max_scale(self, scale: float) -> None:
        for category in self.categories:
            category.max_scale = scale

    def steps(self, component: Component, size: Sequence[int], interval: int) -> range:
        """The pyramid steps at which a component is scanned over an image of `size`."""
        first = self.categories[component.label].first_step(interval)
        cell = self.features.cell
        room = min(side / max(MIN_VISIBLE * box, 3) / cell for side, box in zip(size, component.box, strict=True))
        return range(first, math.floor(math.log2(room) * interval) + 1)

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

    def check_size(self, size: Sequence[int]) -> None:
        if self.scanned_pixels(size) > MAX_SCANNED_PIXELS:
            raise HogdetError(
                f"at max_scale={self.max_scale:.3g}, a {size[1]}x{size[0]} image is over the limit of "
                f"{MAX_SCANNED_PIXELS:,} pixels; cut it into tiles, or lower max_scale"
            )

    def scanned_pixels(self, size: Sequence[int]) -> float:
        """The size of an image's largest level."""
        return size[0] * size[1] * max(self.max_scale, 1) ** 2
