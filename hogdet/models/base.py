"""What every kind of detector is to its users."""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from hogdet.errors import HogdetError
from hogdet.features.images import as_image_list
from hogdet.models.categories import Category
from hogdet.models.checks import MAX_COMPONENTS, require
from hogdet.models.context import Context
from hogdet.models.postprocess import FLOOR, UNLIMITED, Candidates, Detections, best, by_image, survivors
from hogdet.models.verifier import Verifier
from hogdet.ops.devices import batches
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
        self.register_buffer("_anchor", torch.zeros(()), persistent=False)

    def candidates(self, images: list[Tensor], thresholds: Sequence[float]) -> Candidates:
        """The boxes that suppression chooses among, for one batch of uint8 images and each class's least margin."""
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

    def _best(self, images: Tensor | list[Tensor]) -> list[Detections]:
        thresholds = [(self.score_thresh - c.offset) / c.gain for c in self.categories]
        limit = self.detections_per_img
        if self.verifier or self.context:  # they may promote any box above the floor
            thresholds, limit = (
                [FLOOR if least > -math.inf else least for least in thresholds],
                max(limit, RECONSIDERED),
            )
        every = self._detect(images, thresholds, limit)
        found = (best(one, self.score_thresh, self.detections_per_img) for one in every)
        return [{name: upload(field, self.device) for name, field in one.items()} for one in found]

    def detect_all(self, images: Tensor | list[Tensor]) -> list[Detections]:
        """Everything that is not plain background, as evaluation needs, whatever `score_thresh` is; on the host."""
        return self._detect(images, [FLOOR] * len(self.categories), UNLIMITED)

    def _detect(self, images: Tensor | list[Tensor], thresholds: list[float], limit: int) -> list[Detections]:
        def detect(batch: list[Tensor]) -> list[Detections]:
            batch = [upload(image, self.device) for image in batch]
            with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
                found = survivors(self.candidates(batch, thresholds), self.categories, limit)
                return list(map(self._reconsider, by_image(found, self.categories, len(batch)), batch))

        def pixels(image: Tensor) -> float:
            return self.scanned_pixels(image.shape[1:])

        images = as_image_list(images)
        for image in images:
            self.check_size(image.shape[1:])
        groups = list(batches(images, pixels, self.device))
        together = side_by_side(self.device, len(groups), max(map(pixels, images), default=0))
        return [one for found in (ahead if together else map)(detect, groups) for one in found]

    def _reconsider(self, found: Detections, image: Tensor) -> Detections:
        found = self.verifier(found, image) if self.verifier else found
        return self.context(found, image.shape[1:]) if self.context else found

    def extra_repr(self) -> str:
        return f"classes={self.classes}, score_thresh={self.score_thresh:.3g}"
