"""Which boxes may serve as negatives."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.ops.overlaps import largest_overlaps
from hogdet.ops.transfers import upload

BACKGROUND_OVERLAP = 0.3  # a window is background only if it overlaps every box of its class by less


class Truth:
    """All annotated boxes of some classes in a batch of samples, difficult ones too, on a device."""

    def __init__(self, samples: Sequence[Sample], classes: Sequence[str], device: torch.device) -> None:
        self._classes = len(classes)
        labels = {name: label for label, name in enumerate(classes)}
        rows = sorted(
            (image * len(classes) + labels[name], *box, crowd)
            for image, sample in enumerate(samples)
            for name, box, crowd in zip(sample.labels, sample.boxes.tolist(), sample.crowd.tolist(), strict=True)
            if name in labels
        )
        table = np.array(rows).reshape(-1, 6)
        self._boxes = upload(table[:, 1:].astype(np.float32), device)
        self._starts = upload(table[:, 0].searchsorted(np.arange(len(samples) * len(classes) + 1)), device)

    def is_background(self, images: Tensor, labels: Tensor, boxes: Tensor, clipped: Tensor, rule: str) -> Tensor:
        """bool `[N]` which boxes, given also as `clipped` to their images, may serve as negatives of their classes.

        The `rule` is the setting `negatives`. It applies to images that hold the class.
        """
        groups = labels.add(images, alpha=self._classes)
        overlaps = largest_overlaps(boxes, clipped, groups, self._boxes, self._starts)
        if rule == "touching":
            return (overlaps < BACKGROUND_OVERLAP) & (overlaps != 0)
        return overlaps < (BACKGROUND_OVERLAP if rule == "around" else 0)
