"""What a run will do, worked out and reported before any long work."""

import math
from dataclasses import dataclass

import torch

from hogdet.data import Sample, select_classes
from hogdet.data.classes import positive_boxes
from hogdet.errors import HogdetError
from hogdet.features import named
from hogdet.learning.settings import Settings
from hogdet.learning.shapes import PARTS, blank_model, may_have_parts
from hogdet.models import Detector
from hogdet.models.checks import MAX_COMPONENTS
from hogdet.ops.devices import choose_device, free_memory

WORKING_BYTES = 0.5e9  # the solver's history, a chunk of new examples, and Python's own
SCAN_BYTES = 70  # for each pixel of an image's largest level
SMALLEST = math.sqrt(0.5)  # a window still overlaps an object this much smaller than its box by half


@dataclass(frozen=True)
class Plan:
    """A run that has been checked.

    Attributes:
        model: The detector's shape, with zero weights.
        groups: The classes that train together. Each group's caches fit `cache_memory_gb`.
        memory: About how many bytes training takes.
    """

    samples: list[Sample]
    settings: Settings
    model: Detector
    groups: list[list[str]]
    memory: float

    def report(self) -> list[str]:
        empty = sum(set(sample.labels).isdisjoint(self.model.classes) for sample in self.samples)
        lines = [f"{len(self.samples)} training images, {empty} without objects; features={self.settings.features}"]
        for label, category in enumerate(self.model.categories):
            boxes = torch.cat([positive_boxes(sample, category.name) for sample in self.samples])
            difficult = sum(sample.labels.count(category.name) for sample in self.samples) - len(boxes)
            components = [component for component in self.model.components if component.label == label]
            pixels = self.settings.cell / category.max_scale
            height, width = (side * pixels for side in min((c.box for c in components), key=math.prod))
            small = int(((boxes[:, 2:] - boxes[:, :2]).prod(1) < height * width * SMALLEST**2).sum())
            lines += [
                f"{category.name}: {len(boxes) - small} boxes; ignoring {difficult} difficult and {small} too small",
                f"  roots of {', '.join('{}x{}'.format(*c.size) for c in components)} cells; "
                f"max_scale={category.max_scale:.2f}, which finds objects from about {height:.0f}x{width:.0f} pixels",
            ]
        turns = f", training the classes in {len(self.groups)} groups" if len(self.groups) > 1 else ""
        return [*lines, f"needs up to {self.memory / 1e9:.1f} GB on {self.model.device}{turns}"]


def plan(samples: list[Sample], settings: Settings) -> Plan:
    """Raises `HogdetError` if the settings make no sense for this data, or the run would not fit in memory."""
    settings.check()
    device, classes = choose_device(settings.device), select_classes(samples, settings.classes)
    features, part_features = (
        named(name, settings.cell, **settings.patterns) for name in (settings.features, settings.part_features)
    )
    model = blank_model(samples, classes, settings, features, part_features).to(device)
    if len(model.components) > MAX_COMPONENTS:
        raise HogdetError(f"{len(classes)} classes need over {MAX_COMPONENTS} roots, which is the limit; set classes=")
    largest = max(samples, key=lambda sample: math.prod(sample.size))
    model.check_size(largest.size)
    groups: list[list[str]] = []
    sizes: list[float] = []
    for label, name in enumerate(classes):
        size = _cache_bytes(model, label, samples, settings)
        if not groups or sizes[-1] + size > settings.cache_memory_gb * 1e9:
            groups.append([])
            sizes.append(0)
        groups[-1].append(name)
        sizes[-1] += size
    images = min(settings.image_memory_gb * 1e9, sum(3 * math.prod(sample.size) for sample in samples))
    scan = SCAN_BYTES * model.scanned_pixels(largest.size)
    needs = {
        "cache_memory_gb" if max(map(len, groups)) > 1 else "cache_size": max(sizes),
        "image_memory_gb": images,
        "max_scale": scan,
    }
    memory, free = sum(needs.values()) + WORKING_BYTES, free_memory(device)
    if memory > free:
        raise HogdetError(
            f"training needs {memory / 1e9:.1f} GB but {device} has {free / 1e9:.1f} GB free; "
            f"lower {max(needs, key=needs.__getitem__)}"
        )
    return Plan(samples, settings, model, groups, memory)


def _cache_bytes(model: Detector, label: int, samples: list[Sample], settings: Settings) -> float:
    roots = [component.root.numel() for component in model.components if component.label == label]
    boxes = min(sum(sample.labels.count(model.classes[label]) for sample in samples), settings.cache_size // 2)
    parts = (settings.parts or PARTS) * 36 * model.part_features.depth * may_have_parts(settings, boxes)
    return sum((root + parts) * (settings.cache_size / len(roots) + boxes) for root in roots)
