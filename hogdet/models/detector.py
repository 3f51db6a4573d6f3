"""The detector that users call."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hogdet.errors import HogdetError
from hogdet.features.images import as_image_list
from hogdet.models.postprocess import (
    FLOOR,
    Candidates,
    Detections,
    by_image,
    gather,
    survivors,
)
from hogdet.models.refinement import rescore
from hogdet.models.scan import Scan
from hogdet.models.templates import Category, Templates
from hogdet.ops.devices import batches, upload
from hogdet.ops.workers import LARGE_PIXELS, ahead, side_by_side


class Detector(Templates):
    """Finds objects in a list of `[C, H, W]` images of any sizes, or in an `[N, C, H, W]` batch.

    Images are grey or RGB, and uint8 or float in 0..1. The result is a dict for each image, best first, on the
    model's device:

    - `boxes`: float `[N, 4]`, 0-based half-open xyxy
    - `scores`: float `[N]`, the log-odds of being right if the model is calibrated
    - `labels`: int64 `[N]`, indices into `classes`
    - `parts`: float `[N, P, 4]` part boxes, if `return_parts` is set and the model has parts

    Attributes:
        score_thresh: Only higher scores are returned. `-inf` also turns the cascade off, to give the best
            windows whatever they score.
        detections_per_img: The most that are returned for one image.
        cascade: Whether to skip windows that fail the cheap first tests. It is not saved.
        info: Free-form JSON that is saved with the model, such as how it was trained.
    """

    score_thresh: float = 0.0
    detections_per_img: int = 300
    return_parts: bool = False
    cascade: bool = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.info: dict[str, Any] = {}

    def forward(self, images: Tensor | list[Tensor]) -> list[Detections]:
        thresholds = [(self.score_thresh - c.offset) / c.gain for c in self.categories]
        found = self._detect(images, thresholds, self.score_thresh, self.detections_per_img)
        return [{name: upload(field, self.device) for name, field in one.items()} for one in found]

    def detect_all(self, images: Tensor | list[Tensor]) -> list[Detections]:
        """Everything that is not plain background, as evaluation needs, whatever `score_thresh` is; on the host."""
        return self._detect(images, [FLOOR] * len(self.categories), -math.inf, limit=2**31)

    def _detect(
        self, images: Tensor | list[Tensor], thresholds: list[float], score_thresh: float, limit: int
    ) -> list[Detections]:
        def detect(batch: list[Tensor]) -> list[Detections]:
            found = survivors(self.candidates(batch, thresholds), self.categories, limit)
            return by_image(found, self.categories, len(batch), score_thresh, limit)

        def pixels(image: Tensor) -> float:
            return self.scanned_pixels(image.shape[1:])

        images = as_image_list(images)
        groups = list(batches(images, pixels, self.device))
        together = side_by_side(self.device, len(groups), max(map(pixels, images), default=0))
        return [one for found in (ahead if together else map)(detect, groups) for one in found]

    @torch.no_grad()
    def candidates(self, images: list[Tensor], thresholds: Sequence[float]) -> Candidates:
        """The windows that suppression chooses among, for one batch of uint8 images and each class's least margin."""
        part_count = max(c.part_count for c in self.components) if self.return_parts else 0
        largest = max((image.shape[1:] for image in images), key=math.prod)
        self.check_size(largest)
        levels, images = Scan.all_levels(self, images, self.interval), [upload(i, self.device) for i in images]
        # A large image goes one level of each octave at a time, which bounds memory and changes no result.
        turns = self.interval if self.scanned_pixels(largest) > LARGE_PIXELS else 1
        shares = ([(image, step) for image, step in levels if step % turns == turn] for turn in range(turns))
        with torch.autocast(self.device.type, enabled=False):
            found = [self._scan(images, share, thresholds, part_count) for share in shares if share]
        return found[0] if len(found) == 1 else Candidates.joined(found, part_count)

    def _scan(
        self, images: list[Tensor], levels: list[tuple[int, int]], thresholds: Sequence[float], part_count: int
    ) -> Candidates:
        scan = Scan(self, images, levels, self.interval)
        windows = scan.score(scan.everywhere(), cascade=self.cascade and min(thresholds) > -math.inf)
        windows = [rescore(scan, w[w.scores > min(thresholds[w.component.label], FLOOR)], FLOOR) for w in windows]
        return gather(scan, windows, part_count)

    def extra_repr(self) -> str:
        return f"classes={self.classes}, score_thresh={self.score_thresh:.3g}"


def merge(*models: Detector) -> Detector:
    """One detector with the classes of all `models`, which then share each image's pyramid and features."""
    models = copy.deepcopy(models)
    with_parts = [model for model in models if any(c.parts is not None for c in model.components)]
    if len({m.features.identity for m in models}) != 1 or len({m.part_features.identity for m in with_parts}) > 1:
        raise HogdetError("only models with the same features can be merged")
    categories: list[Category] = []
    components = []
    for model in models:
        for component in model.components:
            component.label += len(categories)
            components.append(component)
        categories += model.categories
    names = [category.name for category in categories]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise HogdetError(f"cannot merge models that share a class: {', '.join(repeated)}")
    part_features = (with_parts or models)[0].part_features
    merged = Detector(models[0].features, categories, components, part_features, max(m.interval for m in models))
    merged.score_thresh = sum(m.score_thresh * len(m.classes) for m in models) / len(names)
    merged.info = {"merged": [model.info for model in models]}
    return merged.to(models[0].device).eval()
