"""The number and sizes of roots, and the range of scales, from the training boxes (thesis 3.2)."""

import math

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.data.classes import positive_boxes
from hogdet.errors import HogdetError
from hogdet.features import Feature
from hogdet.learning.settings import Settings
from hogdet.models import Category, Component, Detector
from hogdet.models.checks import MAX_SIDE

AREA_CELLS = 47, 64  # an object covers about 3,000 to 4,000 pixels, in cells of 8
CONTEXT = 1.5  # cells around the object, on each side
THINNEST = 1.5  # cells across an object
ASPECT_SPAN = 1.9  # the ratio between the aspects of the boxes that one root can serve
MOST_COMPONENTS, BOXES_PER_COMPONENT = 4, 4
SMALL_QUANTILE = 0.02  # of box sizes: the pyramid reaches objects this small
MOST_ENLARGED = 4.0
HEADROOM = 1.5  # large objects are also sought this much smaller, since that costs little
PARTS, BOXES_FOR_PARTS = 8, 200


def may_have_parts(settings: Settings, boxes: int) -> bool:
    if settings.parts is None:
        return boxes >= BOXES_FOR_PARTS and settings.cell % 2 == 0 and settings.cell >= 4
    return settings.parts > 0


def blank_model(
    samples: list[Sample], classes: list[str], settings: Settings, features: Feature, part_features: Feature
) -> Detector:
    """A detector with zero weights, whose roots have the shapes of groups of boxes by aspect ratio."""
    symmetry = settings.symmetry or "pair"
    if not (features.can_mirror and part_features.can_mirror):
        symmetry = "none"
    context = settings.context
    if context is None:
        context = 0 if any(sample.padded for sample in samples) else CONTEXT
    categories, components = [], []
    for label, name in enumerate(classes):
        boxes = torch.cat([positive_boxes(sample, name) for sample in samples])
        scales = []
        for sizes in _by_aspect((boxes[:, 2:] - boxes[:, :2]).flip(1) / settings.cell, settings.components):
            box = _box(sizes, settings)
            size = [max(round(side + 2 * context), 3) for side in box]
            if max(size) > MAX_SIDE:
                raise HogdetError(f"{name!r} would need a root of {size} cells, and the limit is {MAX_SIDE} a side")
            components.append(Component(label, box, symmetry, torch.zeros(*size, features.depth)))
            scales.append((math.prod(box) / sizes.prod(1)).sqrt())
        needed = float(torch.cat(scales).quantile(1 - SMALL_QUANTILE))
        max_scale = min(needed, MOST_ENLARGED) if needed > 1 else min(needed * HEADROOM, 1.0)
        rule = {"measure": settings.measure, "overlap": settings.overlap}
        given = {key: value for key, value in rule.items() if value is not None}
        categories.append(Category(name, settings.max_scale or max_scale, **given))  # type: ignore[arg-type]
    return Detector(features, categories, components, part_features, settings.interval)


def _by_aspect(sizes: Tensor, count: int | None) -> list[Tensor]:
    """`[N, 2]` sizes in `count` equal groups or, by default, in as many clusters as their shapes need."""
    aspects, order = (sizes[:, 0] / sizes[:, 1]).log().sort(stable=True)
    if count:
        return list(sizes[order].tensor_split(min(count, len(sizes))))
    low, high = aspects.quantile(torch.tensor([0.08, 0.92]))
    count = min(math.ceil((high - low) / math.log(ASPECT_SPAN)), MOST_COMPONENTS, len(sizes) // BOXES_PER_COMPONENT)
    edges = torch.linspace(low, high, max(count, 1) + 1)[1:-1]
    return [group for group in sizes[order].tensor_split(torch.searchsorted(aspects, edges)) if len(group)]


def _box(sizes: Tensor, settings: Settings) -> tuple[float, float]:
    """The median shape of `[N, 2]` sizes in cells, at an area that four in five reach without enlarging."""
    aspect = float((sizes[:, 0] / sizes[:, 1]).median())
    area = float(sizes.prod(1).quantile(0.2).clamp(*AREA_CELLS))
    if settings.window_area:
        area = settings.window_area / settings.cell**2
    area = max(area, THINNEST**2 * max(aspect, 1 / aspect))
    return math.sqrt(area * aspect), math.sqrt(area / aspect)
