"""What a run will do, worked out and reported before any long work."""

import math
from dataclasses import dataclass

from hogdet.data import Sample, select_classes
from hogdet.errors import HogdetError
from hogdet.learning.engine.augmentation import copies_for
from hogdet.learning.engine.settings import Settings
from hogdet.learning.engine.shapes import box_sizes
from hogdet.learning.families import family_of
from hogdet.learning.latent_svm.shapes import PARTS, may_have_parts
from hogdet.models import Detector, Model
from hogdet.ops.batching import scan_memory
from hogdet.runtime.devices import choose_device, free_memory

WORKING_BYTES = 0.5e9  # the solver's history, a chunk of new examples, and Python's own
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
    model: Model
    groups: list[list[str]]
    memory: float

    def report(self) -> list[str]:
        empty = sum(set(sample.labels).isdisjoint(self.model.classes) for sample in self.samples)
        model, settings = self.model, self.settings
        kind = f"features={settings.features}" if isinstance(model, Detector) else f"model={settings.model}"
        lines = [f"{len(self.samples)} training images, {empty} without objects; {kind}"]
        for label, category in enumerate(model.categories):
            sizes = box_sizes(self.samples, category.name)
            difficult = sum(sample.labels.count(category.name) for sample in self.samples) - len(sizes)
            height, width = (side / category.max_scale for side in min(model.windows(label), key=math.prod))
            small = int((sizes.prod(1) < height * width * SMALLEST**2).sum())
            shapes = "a window of {:.0f}x{:.0f} pixels".format(*model.windows(label)[0])
            if isinstance(model, Detector):
                roots = ("{}x{}".format(*c.size) for c in model.components if c.label == label)
                shapes = f"roots of {', '.join(roots)} cells"
            lines += [
                f"{category.name}: {len(sizes) - small} boxes; ignoring {difficult} difficult and {small} too small",
                f"  {shapes}; max_scale={category.max_scale:.2f}, "
                f"which finds objects from about {height:.0f}x{width:.0f} pixels",
            ]
        turns = f", training the classes in {len(self.groups)} groups" if len(self.groups) > 1 else ""
        return [*lines, f"needs up to {self.memory / 1e9:.1f} GB on {self.model.device}{turns}"]


def plan(samples: list[Sample], settings: Settings) -> Plan:
    """Raises `HogdetError` if the settings make no sense for this data, or the run would not fit in memory."""
    settings.check()
    device, classes = choose_device(settings.device), select_classes(samples, settings.classes)
    model = family_of(settings).blank(samples, classes, settings).to(device)
    largest = max(samples, key=lambda sample: math.prod(sample.size))
    model.check_size(largest.size)
    groups: list[list[str]] = []
    sizes: list[float] = []
    for label, name in enumerate(classes):
        size = _cache_bytes(model, label, samples, settings) if isinstance(model, Detector) else 0
        if not groups or sizes[-1] + size > settings.cache_memory_gb * 1e9:
            groups.append([])
            sizes.append(0)
        groups[-1].append(name)
        sizes[-1] += size
    images = min(settings.image_memory_gb * 1e9, 3 * (1 + settings.copies) * sum(math.prod(s.size) for s in samples))
    pixels = model.scanned_pixels(largest.size) * max(settings.interval / 10, 1)
    features = _feature_bytes(model, samples, settings) if isinstance(model, Detector) else 0
    scan = scan_memory(device, hopeful=True).bytes(pixels, features)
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


def _feature_bytes(model: Detector, samples: list[Sample], settings: Settings) -> float:
    """For each pixel of a level. Parts have four cells in each of the root's."""
    boxes = max(sum(sample.labels.count(name) for sample in samples) for name in model.classes)
    parts = 4 * model.part_features.depth * may_have_parts(settings, boxes)
    return (model.features.depth + parts) / model.features.cell**2


def _cache_bytes(model: Detector, label: int, samples: list[Sample], settings: Settings) -> float:
    roots = [component.root.numel() for component in model.components if component.label == label]
    boxes = min(sum(sample.labels.count(model.classes[label]) for sample in samples), settings.cache_size // 2)
    parts = (settings.parts or PARTS) * 36 * model.part_features.depth * may_have_parts(settings, boxes)
    positives = boxes * (1 + copies_for(boxes, settings))
    return sum((root + parts) * (settings.cache_size / len(roots) + positives) for root in roots)
