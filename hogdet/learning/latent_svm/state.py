"""A detector of roots and parts in training."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from hogdet.data.classes import positive_boxes
from hogdet.learning.engine.augmentation import copies_for
from hogdet.learning.engine.run import Run
from hogdet.learning.latent_svm.cache import Cache
from hogdet.learning.solvers.hinge import plain_svm
from hogdet.learning.solvers.problem import Problem, Solver
from hogdet.models import Component, Detector


@dataclass
class State(Run):
    """A detector of roots and parts in training, with a cache of examples for each of its components.

    Attributes:
        C: Each class's weight on the hinge loss.
        solver: How weights are fitted to a cache. A stage may replace it.
        rescoring: Fits a component's second-stage scorer, once a stage has asked for one.
        fold_tensors: For a tensor of a screen or a regressor, by its name in the model, `[folds, ...]` what it would be
            without each fold of images. They stay on the host.
    """

    model: Detector
    C: list[float] = field(default_factory=list)
    caches: dict[Component, Cache] = field(default_factory=dict)
    solver: Solver = plain_svm
    rescoring: Callable[["State", Component, Problem], None] | None = None
    fold_tensors: dict[str, Tensor] = field(default_factory=dict)

    def components(self, label: int) -> list[Component]:
        return [component for component in self.model.components if component.label == label]

    def positives(self, label: int) -> int:
        """How many of a class's boxes are used, without their copies."""
        name, originals = self.model.classes[label], self.samples[: self.originals]
        boxes = sum(len(positive_boxes(sample, name)) for sample in originals if name in sample.labels)
        return min(boxes, self.settings.cache_size // 2)

    def repeats(self, label: int) -> int:
        """How many times each of them is used."""
        return 1 + copies_for(self.positives(label), self.settings) if self.originals < len(self.samples) else 1

    def new_cache(self, component: Component) -> Cache:
        """Give a component an empty cache, with its share of its class's negatives and room for every positive."""
        label = component.label
        negatives = self.settings.cache_size // len(self.components(label))
        self.caches[component] = Cache(component, negatives, self.positives(label) * self.repeats(label))
        return self.caches[component]
