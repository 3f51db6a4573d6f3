"""What the stages of training hand on to each other."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.data.classes import positive_boxes
from hogdet.data.loading import Loader
from hogdet.errors import HogdetError
from hogdet.learning.cache import Cache
from hogdet.learning.copies import copies_for
from hogdet.learning.settings import Settings
from hogdet.learning.solvers.hinge import plain_svm
from hogdet.learning.solvers.problem import Problem, Solver
from hogdet.models import Component, Detector, Model

R = TypeVar("R")

FOLDS = 5


@dataclass
class Run:
    """A model of any kind in training.

    Attributes:
        samples: The training images in a seeded order, and then any distorted copies of them. They are known by
            their numbers here.
        origins: The number of the image that each sample shows.
        stage: How many stages are done.
        round, mined: How many rounds the current stage has done, and how many images of the next.
        cursor: How many images earlier stages have mined. Mining goes round the images.
        notes: JSON that stages leave for later ones, and for the model's `info`.
        kept: Tensors that stages leave for later ones.
        without: Gives the model as it would be without some images, if it can. Roots and parts need none.
        progress: Called with the number of images scanned, as they are.
        save: Called after each round of mining.
    """

    model: Any
    settings: Settings
    samples: list[Sample]
    loader: Loader
    origins: list[int] = field(default_factory=list)
    stage: int = 0
    round: int = 0
    mined: int = 0
    cursor: int = 0
    notes: dict[str, Any] = field(default_factory=dict)
    kept: dict[str, Tensor] = field(default_factory=dict)
    without: Callable[[list[int]], Model | None] = lambda left_out: None
    progress: Callable[[int], object] = lambda images: None
    save: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        self.origins = self.origins or list(range(len(self.samples)))
        self.originals = max(self.origins) + 1

    def with_objects(self) -> list[int]:
        """The samples that supply positives. A large dataset gives just as many as fit."""
        wanted = dict.fromkeys(self.model.classes, self.settings.cache_size // 2)
        numbers = []
        for number, sample in enumerate(self.samples):
            useful = [name for name, hard in zip(sample.labels, sample.difficult.tolist(), strict=True) if not hard]
            if any(wanted.get(name, 0) > 0 for name in useful):
                numbers.append(number)
                for name in useful:
                    wanted[name] = wanted.get(name, 0) - 1
        return numbers

    def folds(self) -> list[list[int]]:
        """The training images in equal groups, each with its share of the objects; none if only one has any."""
        used = [number for number in self.with_objects() if number < self.originals]
        order, count = used + sorted(set(range(self.originals)) - set(used)), min(FOLDS, len(used))
        return [sorted(order[fold::count]) for fold in range(count if count > 1 else 0)]

    def seen(self) -> Tensor:
        """bool `[folds, samples]` which samples remain when a fold is left out. Copies go with their originals."""
        origins = torch.tensor(self.origins)
        rows = [~torch.isin(origins, torch.tensor(fold)) for fold in self.folds()]
        return torch.stack(rows) if rows else torch.zeros(0, len(origins), dtype=torch.bool)

    def map(self, function: Callable[[list[int], list[Tensor]], R], numbers: Sequence[int]) -> list[R]:
        """`function(sample numbers, images)` for each batch of these samples. Calls may overlap."""
        samples, results = [self.samples[n] for n in numbers], []
        for count, result in self.loader.map(
            lambda places, images: function([numbers[place] for place in places], images), samples, self.model.max_scale
        ):
            results.append(result)
            self.progress(count)
        return results

    def generator(self, *purpose: str | int) -> torch.Generator:
        """Random numbers on the host that depend only on the seed and the `purpose`, such as `("negatives", 17)`."""
        digest = hashlib.sha256(" ".join(map(str, (self.settings.seed, *purpose))).encode()).digest()
        return torch.Generator().manual_seed(int.from_bytes(digest[:8], "little"))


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

    def versions(self, label: int) -> int:
        """How many times each of them is used."""
        return 1 + copies_for(self.positives(label), self.settings) if self.originals < len(self.samples) else 1

    def new_cache(self, component: Component) -> Cache:
        """Give a component an empty cache, with its share of its class's negatives and room for every positive."""
        label = component.label
        negatives = self.settings.cache_size // len(self.components(label))
        self.caches[component] = Cache(component, negatives, self.positives(label) * self.versions(label))
        return self.caches[component]


class Stage:
    """One step of a recipe, as a dataclass of its options. Calling it advances the state.

    `trains` is the kind of model that it can work on.
    """

    trains: ClassVar[type[Model]] = Detector

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) in (int, float) and not value > 0:
                raise HogdetError(f"{type(self).__name__}: {name}={value} must be above 0")

    def __call__(self, state: Any) -> None:
        raise NotImplementedError

    def work(self, state: Any) -> int:
        """About how many images it scans, for the progress bar."""
        return len(state.with_objects())

    def install(self, state: Any) -> None:
        """Leave in the state whatever of this stage lasts but cannot be saved. A resumed run calls just this."""

    def conclude(self, model: Model, samples: list[Sample], groups: list[dict[str, Tensor]]) -> None:
        """Work on the finished model of all classes, given what each group of them has `kept`."""
