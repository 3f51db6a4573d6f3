"""What the stages of training hand on to each other."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.data.loading import Loader
from hogdet.learning.cache import Cache
from hogdet.learning.settings import Settings
from hogdet.learning.shapes import positive_boxes
from hogdet.models import Component, Detector


@dataclass
class State:
    """A model in training, with a cache of examples for each of its components.

    Attributes:
        samples: The training images, in a seeded order. Keys name them by their place here.
        held_out: The samples that training leaves alone until it has been calibrated on them.
        C: Each class's weight on the hinge loss.
        cursor: How many images mining has been through. It goes round the samples.
        progress: Called with the number of images scanned, as they are.
    """

    model: Detector
    settings: Settings
    samples: list[Sample]
    loader: Loader
    held_out: list[int]
    C: list[float]
    caches: dict[Component, Cache] = field(default_factory=dict)
    cursor: int = 0
    progress: Callable[[int], object] = lambda images: None

    @property
    def in_use(self) -> list[int]:
        return sorted(set(range(len(self.samples))) - set(self.held_out))

    def components(self, label: int) -> list[Component]:
        return [component for component in self.model.components if component.label == label]

    def new_cache(self, component: Component) -> Cache:
        """Give a component an empty cache, with its share of its class's negatives and room for every positive."""
        name = self.model.classes[component.label]
        positives = sum(len(positive_boxes(sample, name)) for sample in self.samples if name in sample.labels)
        negatives = self.settings.cache_size // len(self.components(component.label))
        self.caches.pop(component, None)
        return self.caches.setdefault(component, Cache(component, negatives, positives))

    def batches(self, numbers: Iterable[int]) -> Iterator[tuple[list[int], list[Tensor]]]:
        """The numbered samples' images, in order, a batch at a time."""
        waiting = list(numbers)
        for _, images in self.loader.batches([self.samples[n] for n in waiting], self.model.max_scale):
            yield waiting[: len(images)], images
            del waiting[: len(images)]
            self.progress(len(images))

    def generator(self, *purpose: int) -> torch.Generator:
        """Random numbers that depend only on the seed and the `purpose`."""
        return torch.Generator().manual_seed(hash((self.settings.seed, *purpose)) % 2**63)
