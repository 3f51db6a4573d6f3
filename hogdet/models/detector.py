"""The detector of roots and parts."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from hogdet.features import from_spec
from hogdet.features.images import as_bytes
from hogdet.models.base import Tensors
from hogdet.models.categories import Category
from hogdet.models.checks import MAX_COMPONENTS, MAX_INTERVAL, require
from hogdet.models.component_checks import check_component
from hogdet.models.components import Component, Parts, Regressor, Screen
from hogdet.models.postprocess import FLOOR, Candidates, Detections, best_in_groups
from hogdet.models.refinement import gather, rescore
from hogdet.models.rescorers import Rescorer
from hogdet.models.scan import Scan, Windows
from hogdet.models.templates import Templates
from hogdet.models.tracing import traced
from hogdet.ops.transfers import upload
from hogdet.ops.workers import LARGE_PIXELS

FLOOD, FLOOD_KEPT = 2000, 500  # windows of one root in one image
_ATTACHMENTS = {"parts": Parts, "screen": Screen, "rescorer": Rescorer, "regressor": Regressor}


class ScoreMap(NamedTuple):
    """One root's `[h, w]` margins and `[h, w, 4]` boxes in the image, one way round and at one magnification."""

    component: Component
    mirrored: bool
    scale: float
    margins: Tensor
    boxes: Tensor


class Detector(Templates):
    """Linear filters over a pyramid of features. `Model` says how it is called.

    Attributes:
        return_parts: Adds `parts`, float `[N, P, 4]` boxes, to the results of a model that has parts.
        cascade: Whether to skip windows that fail the cheap first tests. It is not saved, and a `score_thresh` of
            `-inf` overrides it.
    """

    return_parts: bool = False
    cascade: bool = True

    @torch.no_grad()
    def candidates(self, images: list[Tensor], thresholds: Sequence[float]) -> Candidates:
        part_count = max(c.part_count for c in self.components) if self.return_parts else 0
        largest = max((image.shape[1:] for image in images), key=math.prod)
        levels = Scan.all_levels(self, images, self.interval)
        # A large image goes one level of each octave at a time, which bounds memory and changes no result.
        turns = self.interval if self.scanned_pixels(largest) > LARGE_PIXELS else 1
        shares = ([(image, step) for image, step in levels if step % turns == turn] for turn in range(turns))
        found = [self._scan(images, share, thresholds, part_count) for share in shares if share]
        return found[0] if len(found) == 1 else Candidates.joined(found, part_count)

    def _scan(
        self, images: list[Tensor], levels: list[tuple[int, int]], thresholds: Sequence[float], part_count: int
    ) -> Candidates:
        scan = Scan(self, images, levels, self.interval)
        everywhere, found = scan.everywhere(), []
        scored = scan.score(everywhere, cascade=self.cascade and min(thresholds) > -math.inf)
        for every, windows in zip(everywhere, scored, strict=True):
            least = min(thresholds[windows.component.label], FLOOR)
            windows = windows[windows.scores > least]
            found.append(rescore(scan, _unflooded(scan, windows, every) if least == FLOOR else windows, FLOOR))
        return gather(scan, found, part_count)

    @torch.no_grad()
    def traced(self, image: Tensor) -> Detections:
        return traced(self, image, self.cascade and self.score_thresh > -math.inf)

    def score_maps(self, image: Tensor) -> list[ScoreMap]:
        """The linear margin of every window of one `[C, H, W]` image. They are differentiable in the filters."""
        images = [upload(as_bytes(image), self.device)]
        self.check_size(image.shape[1:])
        if not (levels := Scan.all_levels(self, images, self.interval)):
            return []
        with torch.autocast(self.device.type, enabled=False):
            scan, maps = Scan(self, images, levels, self.interval), []
            for w in scan.score(scan.everywhere(), cascade=False):
                margins, boxes = scan.as_maps(w, w.scores), scan.as_maps(w, scan.boxes(w))
                scales = {grid: 2 ** (-levels[grid][1] / self.interval) for grid in margins}
                maps += [ScoreMap(w.component, w.mirrored, scales[g], margins[g], boxes[g]) for g in margins]
        return maps

    def structure(self) -> dict[str, Any]:
        return {
            "features": self.features.spec(),
            "part_features": self.part_features.spec(),
            "components": [{"label": c.label, "box": c.box, "symmetry": c.symmetry} for c in self.components],
            "interval": self.interval,
        }

    @classmethod
    def assemble(cls, structure: dict[str, Any], categories: list[Category], tensors: Tensors) -> Self:
        components = []
        for index, arguments in enumerate(structure["components"]):
            components.append(Component(**arguments, **tensors.pop(f"components.{index}")))
            for name, kind in _ATTACHMENTS.items():
                if found := tensors.pop(f"components.{index}.{name}", None):
                    setattr(components[-1], name, kind(**found))
        part_features = features = from_spec(structure["features"])
        if structure["part_features"] != structure["features"]:
            part_features = from_spec(structure["part_features"])
        return cls(features, categories, components, part_features, structure["interval"])

    def check(self) -> None:
        super().check()
        require(isinstance(self.interval, int) and 1 <= self.interval <= MAX_INTERVAL, "interval")
        require(self.part_features.cell == self.features.cell, "part cell size")
        require(len(self.components) <= MAX_COMPONENTS, "number of components")
        require({c.label for c in self.components} == set(range(len(self.categories))), "list of classes")
        for component in self.components:
            check_component(component, self)


def _unflooded(scan: Scan, windows: Windows, every: Windows) -> Windows:
    """Of the `windows` that are above the floor, just the best in any image where most of `every` window are.

    A root that cannot tell its objects from background learns to score about -1 everywhere.
    """
    if len(windows) <= FLOOD:
        return windows
    images, totals = scan.image[windows.grids], scan.image[every.grids].bincount()
    flooded = images.bincount(minlength=len(totals)) > (totals // 2).clamp(min=FLOOD)
    if not flooded.any():
        return windows
    return windows[best_in_groups([windows.scores], [images], FLOOD_KEPT)[0] | ~flooded[images]]
