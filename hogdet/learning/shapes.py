"""Window sizes and scale ranges from the training boxes (thesis 3.2)."""

import math

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.features import named
from hogdet.learning.settings import Settings
from hogdet.models import Category, Component, Detector

AREA_CELLS = (47, 78)  # an object covers 3,000 to 5,000 pixels in cells of 8
SMALL_QUANTILE = 0.02  # of box sizes: the pyramid reaches objects this small
MAX_SCALE = 2.0


def positive_boxes(sample: Sample, name: str) -> Tensor:
    return sample.boxes[of_class(sample, name) & ~sample.difficult]


def of_class(sample: Sample, name: str) -> Tensor:
    return torch.tensor([label == name for label in sample.labels], dtype=torch.bool)


def blank_model(samples: list[Sample], classes: list[str], settings: Settings) -> Detector:
    """A detector with zero weights, whose roots have the shapes of equal groups of boxes by aspect ratio."""
    features = named(settings.features, settings.cell, **settings.patterns)
    part_features = settings.part_features and named(settings.part_features, settings.cell, **settings.patterns)
    categories, components = [], []
    for label, name in enumerate(classes):
        boxes = torch.cat([positive_boxes(sample, name) for sample in samples])
        sizes = (boxes[:, 2:] - boxes[:, :2]).flip(1) / settings.cell
        groups = sizes[(sizes[:, 0] / sizes[:, 1]).argsort(stable=True)].tensor_split(settings.components or 1)
        symmetry = settings.symmetry or ("folded" if len(groups) == 1 else "pair")
        scales = []
        for group in groups:
            box = _box(group, settings)
            size = (round(side + 2 * settings.context) for side in box)
            components.append(Component(label, box, symmetry, torch.zeros(*size, features.depth)))
            scales.append((box[0] * box[1] / group.prod(1)).sqrt())
        needed = float(torch.cat(scales).quantile(1 - SMALL_QUANTILE))
        categories.append(Category(name, settings.max_scale or min(needed, MAX_SCALE)))
    return Detector(features, categories, components, part_features or None, settings.interval)


def _box(sizes: Tensor, settings: Settings) -> tuple[float, float]:
    """The median shape of `[N, 2]` sizes in cells, at an area that four in five reach without enlarging."""
    aspect = float((sizes[:, 0] / sizes[:, 1]).median())
    area = float(sizes.prod(1).quantile(0.2).clamp(*AREA_CELLS))
    if settings.window_area:
        area = settings.window_area / settings.cell**2
    return math.sqrt(area * aspect), math.sqrt(area / aspect)
