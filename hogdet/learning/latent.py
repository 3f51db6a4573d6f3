"""Finding the window that best explains each annotated box (thesis 3.3)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.data.classes import positive_boxes
from hogdet.models import Component, Detector
from hogdet.models.postprocess import best_in_groups
from hogdet.models.scan import Scan, Windows
from hogdet.ops.boxes import area, around, centres_and_sizes, iou

OVERLAP = 0.7  # a window may stand for a box from this IoU on
LEAST_OVERLAP = 0.5  # a box that no window overlaps this much is left out
OCTAVES_AWAY = 0.27  # further from a box's own scale, no window reaches OVERLAP

# What is free to vary: nothing; the place and direction of the root nearest in shape; or the root as well.
Freedom = Literal["none", "place", "all"]


@dataclass(frozen=True)
class Objects:
    """The positive `boxes` of a batch, and a scan of just the levels at which they could be found.

    `tries` lists, for each component, (box, grid, whether this is the root nearest to the box in shape).
    """

    scan: Scan
    boxes: Tensor
    tries: dict[Component, list[tuple[int, int, bool]]]

    @staticmethod
    def find(model: Detector, samples: list[Sample], images: list[Tensor], interval: int) -> "Objects | None":
        found = [
            (image, label, box)
            for image, sample in enumerate(samples)
            for label, name in enumerate(model.classes)
            for box in positive_boxes(sample, name).tolist()
        ]
        levels: dict[tuple[int, int], int] = {}
        tries: dict[Component, list[tuple[int, int, bool]]] = {component: [] for component in model.components}
        for number, (image, label, (x0, y0, x1, y1)) in enumerate(found):
            roots = [component for component in model.components if component.label == label]
            misfits = [abs(math.log((y1 - y0) / (x1 - x0) * c.box[1] / c.box[0])) for c in roots]
            for component, misfit in zip(roots, misfits, strict=True):
                ratio = (x1 - x0) * (y1 - y0) / (math.prod(component.box) * model.features.cell**2)
                for step in _steps(model.steps(component, samples[image].size, interval), ratio, interval):
                    grid = levels.setdefault((image, step), len(levels))
                    tries[component].append((number, grid, misfit == min(misfits)))
        if not levels:
            return None
        boxes = torch.tensor([box for *_, box in found], device=model.device)
        return Objects(Scan(model, images, list(levels), interval), boxes, {c: t for c, t in tries.items() if t})

    def candidates(self, freedom: Freedom, overlap: float) -> tuple[list[Windows], list[Tensor], list[Tensor]]:
        """Lists of windows that may stand for a box, of which box each is for, and of their overlaps with it."""
        found, best = [], self.boxes.new_zeros(len(self.boxes))
        for component, tries in self.tries.items():
            boxes, grids, nearest = torch.tensor(tries, device=self.boxes.device).unbind(1)
            windows, near = self.scan.near(component, grids, centres_and_sizes(self.boxes[boxes])[0])
            boxes, nearest = boxes[near], nearest[near].bool()
            overlaps = self._overlaps(windows, self.boxes[boxes], nearest)
            overlaps = overlaps if freedom == "all" else overlaps * nearest
            best.scatter_reduce_(0, boxes, overlaps, "amax")
            found.append((windows, boxes, overlaps))
        needed = best.clamp(LEAST_OVERLAP, overlap)
        views = []
        for windows, boxes, overlaps in found:
            good = overlaps >= needed[boxes]
            for mirrored in (False,) if freedom == "none" else windows.component.orientations:
                views.append((replace(windows[good], mirrored=mirrored), boxes[good], overlaps[good]))
        return [v[0] for v in views], [v[1] for v in views], [v[2] for v in views]

    def _overlaps(self, windows: Windows, truth: Tensor, nearest: Tensor) -> Tensor:
        """IoU, forgiving what lies outside the image and, for the nearest root, the difference in shape."""
        boxes = self.scan.boxes(windows)
        plain = torch.maximum(iou(boxes, truth), iou(self.scan.clip(windows, boxes), truth))
        sizes = centres_and_sizes(boxes)[1] * (area(truth) / area(boxes)).sqrt()[:, None]
        reshaped = iou(boxes, around(centres_and_sizes(truth)[0], sizes))
        return torch.where(nearest & (plain >= LEAST_OVERLAP), torch.maximum(plain, reshaped), plain)

    def best(self, freedom: Freedom = "all", overlap: float = OVERLAP) -> list[Windows]:
        """One scored window for each box that has any: the highest scoring or, with no freedom, the closest."""
        windows, boxes, overlaps = self.candidates(freedom, overlap)
        windows = self.scan.score(windows, cascade=False)
        masks = best_in_groups(overlaps if freedom == "none" else [w.scores for w in windows], boxes, 1)
        return [w[mask] for w, mask in zip(windows, masks, strict=True)]


def _steps(scanned: range, area_ratio: float, interval: int) -> Iterator[int]:
    """The scanned steps near that at which a box has a root's area, or failing that the next one."""
    ideal, reach = math.log2(area_ratio) / 2 * interval, max(OCTAVES_AWAY * interval, 0.5)
    if scanned:
        ideal = min(max(ideal, scanned[0]), scanned[-1])
    return (step for step in range(math.ceil(ideal - reach), math.floor(ideal + reach) + 1) if step in scanned)
