"""What every kind of detector is to its users."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from hogdet.errors import HogdetError
from hogdet.features.images import as_image_list
from hogdet.models.categories import Category
from hogdet.models.checks import MAX_COMPONENTS, require
from hogdet.models.context import Context
from hogdet.models.postprocess import FLOOR, UNLIMITED, Candidates, Detections, batched_nms, by_image, ranked
from hogdet.models.verifier import Verifier
from hogdet.ops.devices import batches, host_by_default
from hogdet.ops.transfers import upload
from hogdet.ops.workers import ahead, side_by_side

MAX_SCANNED_PIXELS = 200_000_000  # in an image, once it is enlarged by `max_scale`
RECONSIDERED = 300  # boxes of a class in an image that the last stages get, at least

Tensors = dict[str, dict[str, Any]]  # a state dict, as each submodule's path and then its tensors by name


class Model(nn.Module):
    """Finds objects in a list of `[C, H, W]` images of any sizes, or in an `[N, C, H, W]` batch.

    Images are grey or RGB, and uint8 or float in 0..1. The result is a dict for each image, best first, on the
    model's device:

    - `boxes`: float `[N, 4]`, 0-based half-open xyxy
    - `scores`: float `[N]`, the log-odds of being right if the model is calibrated
    - `labels`: int64 `[N]`, indices into `classes`

    Attributes:
        score_thresh: Only higher scores are returned. `-inf` gives the best boxes whatever they score.
        detections_per_img: The most that are returned for one image.
        verifier, context: Optional last stages, which score the boxes again.
        info: Free-form JSON that is saved with the model, such as how it was trained.
    """

    score_thresh: float = 0.0
    detections_per_img: int = 300
    _anchor: Tensor

    def __init__(self, categories: Sequence[Category]) -> None:
        super().__init__()
        self.categories = list(categories)
        self.verifier: Verifier | None = None
        self.context: Context | None = None
        self.info: dict[str, Any] = {}
        self.register_buffer("_anchor", torch.zeros((), device="cpu"), persistent=False)

    def candidates(self, images: list[Tensor], thresholds: Sequence[float]) -> Candidates:
        """The boxes that suppression chooses among, for one batch of uint8 images and each class's least margin.

        Both the images and the boxes are on the model's device.
        """
        raise NotImplementedError

    def windows(self, label: int) -> list[tuple[float, float]]:
        """The (height, width) in pixels of the objects that a class's templates fit without resizing."""
        raise NotImplementedError

    def structure(self) -> dict[str, Any]:
        """The JSON that `assemble` needs beside the tensors."""
        raise NotImplementedError

    @classmethod
    def assemble(cls, structure: dict[str, Any], categories: list[Category], tensors: Tensors) -> Self:
        """The inverse of `structure` and `state_dict`. It takes the tensors that it uses out of `tensors`."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise `ValueError` naming the first thing that is wrong."""
        require(isinstance(self.detections_per_img, int) and self.detections_per_img >= 0, "detections_per_img")
        require(not math.isnan(self.score_thresh), "score_thresh")
        require(isinstance(self.info, dict), "info")
        require(0 < len(self.categories) <= MAX_COMPONENTS, "list of classes")
        for category in self.categories:
            category.check()
        for stage in (self.verifier, self.context):
            if stage:
                stage.check(len(self.categories))

    @property
    def classes(self) -> list[str]:
        return [category.name for category in self.categories]

    @property
    def device(self) -> torch.device:
        return self._anchor.device

    @property
    def max_scale(self) -> float:
        """The largest magnification of any class. Setting it sets every class's."""
        return max(category.max_scale for category in self.categories)

    @max_scale.setter
    def max_scale(self, scale: float) -> None:
        for category in self.categories:
            category.max_scale = scale

    def scanned_pixels(self, size: Sequence[int]) -> float:
        """The size of an image's largest level."""
        return size[0] * size[1] * max(self.max_scale, 1) ** 2

    def check_size(self, size: Sequence[int]) -> None:
        if self.scanned_pixels(size) > MAX_SCANNED_PIXELS:
            raise HogdetError(
                f"at max_scale={self.max_scale:.3g}, a {size[1]}x{size[0]} image is over the limit of "
                f"{MAX_SCANNED_PIXELS:,} pixels; cut it into tiles, or lower max_scale"
            )

    def forward(self, images: Tensor | list[Tensor]) -> list[Detections]:
        if torch.compiler.is_exporting():
            return [self.traced(image) for image in as_image_list(images)]
        # There is nothing for `torch.compile` to gain, since the work is in kernels already.
        return (torch.compiler.disable(self._best) if torch.compiler.is_compiling() else self._best)(images)

    def traced(self, image: Tensor) -> Detections:
        """What `forward` finds in one image, in a way that `torch.export` can follow."""
        raise HogdetError(f"only linear detectors can be exported, not a {type(self).__name__} model")

    @host_by_default
    def _best(self, images: Tensor | list[Tensor]) -> list[Detections]:
        return self._detect(as_image_list(images), self.score_thresh, self.detections_per_img)

    @host_by_default
    def detect_all(self, images: Tensor | list[Tensor]) -> list[Detections]:
        """Everything that is not plain background, as evaluation needs, whatever `score_thresh` is; on the host."""
        return self._detect(as_image_list(images), None, UNLIMITED)

    def _detect(self, images: list[Tensor], score_thresh: float | None, limit: int) -> list[Detections]:
        """Share the images out in batches. Without a `score_thresh`, the results are those of `detect_all`."""
        sizes = [image.shape[1:] for image in images]
        pixels = list(map(self.scanned_pixels, sizes))
        if sizes:
            self.check_size(max(sizes, key=math.prod))
        groups = [[images[n] for n in group] for group in batches(range(len(images)), pixels.__getitem__, self.device)]
        spread = ahead if side_by_side(self.device, len(groups), max(pixels, default=0)) else map
        return [one for found in spread(partial(self._detect_batch, score_thresh, limit), groups) for one in found]

    def _detect_batch(self, score_thresh: float | None, limit: int, images: list[Tensor]) -> list[Detections]:
        device, count = self.device, len(images)
        images = [upload(image, device) for image in images]
        stages = [stage for stage in (self.verifier, self.context) if stage]
        least = -math.inf if score_thresh is None else score_thresh
        thresholds = [(least - category.offset) / category.gain for category in self.categories]
        if score_thresh is None or (stages and least > -math.inf):  # last stages may promote any box above the floor
            thresholds = [FLOOR] * len(thresholds)
        bounds = (-math.inf, max(limit, RECONSIDERED)) if stages else (least, limit)
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            found = batched_nms(self.candidates(images, thresholds), self.categories, count, *bounds)
            for stage in stages:
                found = ranked(found, count)
                found = found._replace(margins=stage.scores(found, images))
            return by_image(found.to_host() if score_thresh is None else found, count, least, limit)

    def extra_repr(self) -> str:
        return f"classes={self.classes}, score_thresh={self.score_thresh:.3g}"
