"""What the stages of training hand on to each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.data.classes import positive_boxes
from hogdet.data.loading import Loader
from hogdet.errors import HogdetError
from hogdet.learning.cache import Cache
from hogdet.learning.settings import Settings
from hogdet.learning.solver import Problem, Solution, solve
from hogdet.models import Component, Detector

R = TypeVar("R")
Solver = Callable[[Component, Problem, Tensor, Tensor, float], Solution]


def plain_svm(component: Component, problem: Problem, C: Tensor, duals: Tensor, tolerance: float) -> Solution:
    return solve(problem, C, component.weights(), component.bias, duals, tolerance)


@dataclass
class State:
    """A model in training, with a cache of examples for each of its components.

    Attributes:
        samples: The training images, in a seeded order. Keys name them by their place here.
        C: Each class's weight on the hinge loss.
        stage: How many stages are done.
        round, mined: How many rounds the current stage has done, and how many images of the next.
        cursor: How many images earlier stages have mined. Mining goes round the samples.
        notes: JSON that stages leave for later ones, and for the model's `info`.
        solver: How weights are fitted to a cache. A stage may replace it.
        rescoring: Fits a component's second-stage scorer, once a stage has asked for one.
        progress: Called with the number of images scanned, as they are.
        save: Called after each round of mining.
    """

    model: Detector
    settings: Settings
    samples: list[Sample]
    loader: Loader
    C: list[float] = field(default_factory=list)
    caches: dict[Component, Cache] = field(default_factory=dict)
    stage: int = 0
    round: int = 0
    mined: int = 0
    cursor: int = 0
    notes: dict[str, Any] = field(default_factory=dict)
    solver: Solver = plain_svm
    rescoring: Callable[["State", Component, Problem], None] | None = None
    progress: Callable[[int], object] = lambda images: None
    save: Callable[[], None] = lambda: None

    def components(self, label: int) -> list[Component]:
        return [component for component in self.model.components if component.label == label]

    def positives(self, label: int) -> int:
        """How many of a class's boxes are used. A large dataset gives just as many as fit."""
        name = self.model.classes[label]
        boxes = sum(len(positive_boxes(sample, name)) for sample in self.samples if name in sample.labels)
        return min(boxes, self.settings.cache_size // 2)

    def with_objects(self) -> list[int]:
        """The samples that supply those boxes."""
        wanted = dict.fromkeys(self.model.classes, self.settings.cache_size // 2)
        numbers = []
        for number, sample in enumerate(self.samples):
            useful = [name for name, hard in zip(sample.labels, sample.difficult.tolist(), strict=True) if not hard]
            if any(wanted.get(name, 0) > 0 for name in useful):
                numbers.append(number)
                for name in useful:
                    wanted[name] = wanted.get(name, 0) - 1
        return numbers

    def new_cache(self, component: Component) -> Cache:
        """Give a component an empty cache, with its share of its class's negatives and room for every positive."""
        negatives = self.settings.cache_size // len(self.components(component.label))
        self.caches[component] = Cache(component, negatives, self.positives(component.label))
        return self.caches[component]

    def map(self, function: Callable[[list[int], list[Tensor]], R], numbers: Sequence[int]) -> list[R]:
        """`function(sample numbers, images)` for each batch of these samples. Calls may overlap."""
        samples, results = [self.samples[n] for n in numbers], []
        for count, result in self.loader.map(
            lambda places, images: function([numbers[place] for place in places], images), samples, self.model.max_scale
        ):
            results.append(result)
            self.progress(count)
        return results

    def generator(self, purpose: int) -> torch.Generator:
        """Random numbers that depend only on the seed and the `purpose`."""
        return torch.Generator().manual_seed(hash((self.settings.seed, purpose)) % 2**63)


class Stage:
    """One step of a recipe, as a dataclass of its options. Calling it advances the state."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) in (int, float) and not value > 0:
                raise HogdetError(f"{type(self).__name__}: {name}={value} must be above 0")

    def __call__(self, state: State) -> None:
        raise NotImplementedError

    def work(self, state: State) -> int:
        """About how many images it scans, for the progress bar."""
        return len(state.with_objects())

    def install(self, state: State) -> None:
        """Leave in the state whatever of this stage lasts but cannot be saved. A resumed run calls just this."""
