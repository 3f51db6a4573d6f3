"""The detector of roots and parts."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from hogdet.features import HOG, from_spec
from hogdet.features.images import as_bytes
from hogdet.models.base import Tensors
from hogdet.models.categories import Category
from hogdet.models.checks import MAX_COMPONENTS, MAX_INTERVAL, require
from hogdet.models.linear.component_checks import check_component
from hogdet.models.linear.components import Component, Parts, Regressor, Screen
from hogdet.models.linear.refinement import as_candidates, rescore
from hogdet.models.linear.rescorers import Rescorer
from hogdet.models.linear.scan import Scan
from hogdet.models.linear.templates import Templates
from hogdet.models.linear.tracing import traced
from hogdet.models.linear.windows import Windows
from hogdet.models.postprocess import FLOOR, Candidates, Detections
from hogdet.ops.ranking import topk_per_group
from hogdet.ops.transfers import upload
from hogdet.runtime.devices import host_by_default
from hogdet.runtime.workers import LARGE_PIXELS

TELLING = -0.8  # a window with this margin may be an object, however many others there are
MIN_SATURATED, PRE_NMS_TOPK = 2000, 500  # windows of one view in one image
MANY_WINDOWS = 16_000_000  # in one image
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
        cascade: Whether to skip windows that fail the cheap first tests. A `score_thresh` of `-inf` overrides it.
    """

    kind = "templates"
    options = *Templates.options, "return_parts", "cascade"
    return_parts: bool = False
    cascade: bool = True

    @torch.no_grad()
    def candidates(self, images: list[Tensor], thresholds: Sequence[float]) -> Candidates:
        levels, floor = Scan.all_levels(self, images, self.interval), min(*thresholds, FLOOR)
        # A large image goes one level of each octave at a time, which bounds memory and changes no result.
        largest = self.scanned_pixels(max((image.shape[1:] for image in images), key=math.prod))
        turns = self.interval if largest > LARGE_PIXELS or largest * self.windows_per_pixel() > MANY_WINDOWS else 1
        shares = (levels[levels[:, 1] % turns == turn] for turn in range(turns))
        found = [self._scan(Scan(self, images, share, self.interval), floor) for share in shares if len(share)]
        return Candidates.joined(found, self.device)

    def windows_per_pixel(self) -> float:
        views = sum(len(component.orientations) for component in self.components)
        return views / self.features.cell**2 / (1 - 4 ** (-1 / self.interval))

    def _scan(self, scan: Scan, floor: float) -> Candidates:
        windows = self.components(scan, cascade=self.cascade and floor > -math.inf, floor=floor)
        idle = windows.score <= floor
        if floor == FLOOR and (surplus := _surplus(scan, windows, idle)) is not None:
            idle |= surplus
            windows = windows._replace(score=windows.score.masked_fill(idle, -math.inf))
        return as_candidates(scan, rescore(scan, windows, FLOOR), idle, self.return_parts)

    def _detect(self, *arguments: Any) -> list[Detections]:
        edited = self.components.edited()
        found = super()._detect(*arguments)
        if edited:
            self.components.forget()
            found = super()._detect(*arguments)
        return found

    @torch.no_grad()
    def traced(self, image: Tensor) -> Detections:
        return traced(self, image, self.cascade and min(self.thresholds) > -math.inf)

    @host_by_default
    def score_maps(self, image: Tensor) -> list[ScoreMap]:
        """The linear margin of every window of one `[C, H, W]` image. They are differentiable in the filters."""
        images = [upload(as_bytes(image), self.device)]
        self.check_size(image.shape[1:])
        if not len(levels := Scan.all_levels(self, images, self.interval)):
            return []
        self.components.forget()
        with torch.autocast(self.device.type, enabled=False):
            scan = Scan(self, images, levels, self.interval)
            windows = self.components(scan, scan.everywhere())
        places, counts = np.argwhere(scan.scanned).tolist(), scan.scanned[scan.scanned > 0].tolist()
        pieces = zip(places, windows.score.split(counts), scan.boxes(windows)[0].split(counts), strict=True)
        shapes, scales = scan.layout.grids[:, 4:6].tolist(), (2 ** (-levels[:, 1] / self.interval)).tolist()
        return [
            ScoreMap._make([*scan.views[view], scales[grid], margins.view(shapes[grid]), boxes.view(*shapes[grid], 4)])
            for (view, grid), margins, boxes in pieces
        ]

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

    def restructure(self, structure: dict[str, Any]) -> None:
        for name in ("features", "part_features"):
            if json.dumps(structure[name], sort_keys=True) != getattr(self, name).identity:
                setattr(self, name, from_spec(structure[name]).to(self.device))
        self.coarse_features, self.interval = HOG(cell=self.features.cell).to(self.device), structure["interval"]
        for component, shape in zip(self.components, structure["components"], strict=True):
            component.label, component.box, component.symmetry = shape["label"], tuple(shape["box"]), shape["symmetry"]

    def check(self) -> None:
        super().check()
        require(self.interval <= MAX_INTERVAL, "interval")
        require(self.cascade in (True, False) and self.return_parts in (True, False), "cascade or return_parts")
        require(self.part_features.cell == self.features.cell, "part cell size")
        require(len(self.components) <= MAX_COMPONENTS, "number of components")
        require({c.label for c in self.components} == set(range(len(self.categories))), "list of classes")
        for component in self.components:
            check_component(component, self)


def _surplus(scan: Scan, windows: Windows, idle: Tensor) -> Tensor | None:
    """bool `[N]` all but the best windows of any view in an image in which most of its windows are not `idle`.

    A root that cannot tell its objects from background learns to score about -1 everywhere. The counts of the
    cascade nearly always rule that out, and then this is `None`.
    """
    images, grids = np.unique(scan.levels[:, 0], return_index=True)
    limits = np.full((len(scan.views), len(scan.sizes)), MIN_SATURATED)
    limits[:, images] = np.maximum(np.add.reduceat(scan.scanned, grids, 1) // 2, MIN_SATURATED)
    if (np.add.reduceat(scan.listed, grids, 1) <= limits[:, images]).all():
        return None
    groups = scan.image.index_select(0, windows.grid).add_(windows.view, alpha=len(scan.sizes))
    passed = groups.new_zeros(limits.size).index_add_(0, groups, (~idle).long())
    saturated = (passed > upload(limits.ravel(), scan.device)).index_select(0, groups)
    return (
        saturated
        & (windows.score < TELLING)
        & ~topk_per_group(windows.score.masked_fill(~saturated, -math.inf), groups, limits.size, PRE_NMS_TOPK)
    )
