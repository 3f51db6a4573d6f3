"""The number and sizes of roots, and the range of scales, from the training boxes (thesis 3.2)."""

import math
from typing import Any

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.data.classes import positive_boxes
from hogdet.errors import HogdetError
from hogdet.features import named
from hogdet.learning.settings import Settings
from hogdet.models import Category, Component, Detector
from hogdet.models.checks import MAX_COMPONENTS, MAX_SIDE, MIN_SCALE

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


def blank_detector(
    samples: list[Sample], classes: list[str], settings: Settings, like: Detector | None = None
) -> Detector:
    """A detector with zero weights, whose roots have the shapes of groups of boxes by aspect ratio.

    It has the features of the one that it is `like`, or else new ones.
    """
    new = (named(name, settings.cell, **settings.patterns) for name in (settings.features, settings.part_features))
    features, part_features = (like.features, like.part_features) if like else new
    symmetry = settings.symmetry or "pair"
    if not (features.can_mirror and part_features.can_mirror):
        symmetry = "none"
    context = settings.context
    if context is None:  # a root must not see made-up surroundings
        context = -features.spill if any(sample.padded for sample in samples) else CONTEXT
    categories, components = [], []
    for label, name in enumerate(classes):
        ratios = []
        for sizes in _by_aspect(box_sizes(samples, name) / settings.cell, settings.components):
            box = typical_box(sizes, settings)
            size = [max(round(side + 2 * context), 3) for side in box]
            if max(size) > MAX_SIDE:
                raise HogdetError(f"{name!r} would need a root of {size} cells, and the limit is {MAX_SIDE} a side")
            components.append(Component(label, box, symmetry, torch.zeros(*size, features.depth)))
            ratios.append(math.prod(box) / sizes.prod(1))
        categories.append(category_of(name, torch.cat(ratios), settings))
    if len(components) > MAX_COMPONENTS:
        raise HogdetError(f"{len(classes)} classes need over {MAX_COMPONENTS} roots, which is the limit; set classes=")
    return Detector(features, categories, components, part_features, settings.interval)


def box_sizes(samples: list[Sample], name: str) -> Tensor:
    """`[N, 2]` the (height, width) of a class's boxes."""
    boxes = torch.cat([positive_boxes(sample, name) for sample in samples])
    return (boxes[:, 2:] - boxes[:, :2]).flip(1)


def category_of(name: str, ratios: Tensor, settings: Settings) -> Category:
    """A class whose scales reach nearly all its boxes, given the area of each one's window over its own."""
    needed = float(ratios.sqrt().quantile(1 - SMALL_QUANTILE))
    max_scale = min(needed, MOST_ENLARGED) if needed > 1 else max(min(needed * HEADROOM, 1.0), MIN_SCALE)
    rule = {"measure": settings.measure, "overlap": settings.overlap}
    given: dict[str, Any] = {key: value for key, value in rule.items() if value is not None}
    return Category(name, settings.max_scale or max_scale, **given)


def _by_aspect(sizes: Tensor, count: int | None) -> list[Tensor]:
    """`[N, 2]` sizes in `count` equal groups or, by default, in as many clusters as their shapes need."""
    aspects, order = (sizes[:, 0] / sizes[:, 1]).log().sort(stable=True)
    if count:
        return list(sizes[order].tensor_split(min(count, len(sizes))))
    low, high = aspects.quantile(torch.tensor([0.08, 0.92]))
    count = min(math.ceil((high - low) / math.log(ASPECT_SPAN)), MOST_COMPONENTS, len(sizes) // BOXES_PER_COMPONENT)
    edges = torch.linspace(low, high, max(count, 1) + 1)[1:-1]
    return [group for group in sizes[order].tensor_split(torch.searchsorted(aspects, edges)) if len(group)]


def typical_box(sizes: Tensor, settings: Settings) -> tuple[float, float]:
    """The median shape of `[N, 2]` sizes in cells, at an area that four in five reach without enlarging."""
    aspect = float((sizes[:, 0] / sizes[:, 1]).median())
    area = float(sizes.prod(1).quantile(0.2).clamp(*AREA_CELLS))
    if settings.window_area:
        area = settings.window_area / settings.cell**2
    area = max(area, THINNEST**2 * max(aspect, 1 / aspect))
    return math.sqrt(area * aspect), math.sqrt(area / aspect)
