"""A detector of roots and parts in training."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor

from hogdet.data.classes import positive_boxes
from hogdet.learning.engine import Fact, Run, Stage
from hogdet.learning.engine.augmentation import copies_for
from hogdet.learning.engine.run import prefixed, under
from hogdet.learning.latent_svm.cache import Cache
from hogdet.learning.latent_svm.examples import reextract
from hogdet.learning.latent_svm.leaving_out import solved_without
from hogdet.learning.solvers.hinge import plain_svm
from hogdet.learning.solvers.problem import Problem, Solver
from hogdet.models import Component, Detector


@dataclass
class State(Run[Detector]):
    """A detector of roots and parts in training, with a cache of examples for each of its components.

    Attributes:
        C: Each class's weight on the hinge loss.
        solver: How weights are fitted to a cache. A stage may replace it.
        rescoring: Fits a component's second-stage scorer, once a stage has asked for one.
        fold_tensors: For a tensor of a screen or a regressor, by its name in the model, `[folds, ...]` what it would be
            without each fold of images. They stay on the host.
        early_ap, root_ap: By class, the held-out AP when C was chosen, and before parts were tried.
        unconverged: A record of each solve that stopped short of its tolerance.
    """

    saved_fields: ClassVar = (*Run.saved_fields, "C", "early_ap", "root_ap", "unconverged")

    C: list[float] = field(default_factory=list)
    caches: dict[Component, Cache] = field(default_factory=dict)
    solver: Solver = plain_svm
    rescoring: Callable[["State", Component, Problem], None] | None = None
    fold_tensors: dict[str, Tensor] = field(default_factory=dict)
    early_ap: dict[str, float] = field(default_factory=dict)
    root_ap: dict[str, float] = field(default_factory=dict)
    unconverged: list[dict[str, Any]] = field(default_factory=list)

    def state_dict(self) -> dict[str, Any]:
        """A cache is saved as its keys, and its features are extracted again."""
        saved = super().state_dict() | prefixed("folds", self.fold_tensors)
        for place, component in enumerate(self.model.components if self.caches else ()):
            saved |= prefixed(f"cache {place}", self.caches[component].state_dict())
        return saved

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self.fold_tensors = under("folds", saved)
        caches = {component: under(f"cache {place}", saved) for place, component in enumerate(self.model.components)}
        self.caches = {component: Cache.restored(component, **cache) for component, cache in caches.items() if cache}
        reextract(self, self.caches)

    def finish(self) -> Detector:
        self.caches.clear()
        notes = {"early_ap": self.early_ap, "root_ap": self.root_ap, "unconverged": self.unconverged}
        self.model.info |= {name: note for name, note in notes.items() if note}
        self.model.info["C"] = dict(zip(self.model.classes, self.C, strict=True))
        return super().finish()

    def without(self, fold: int, factors: Sequence[float] = (1,), interval: int | None = None) -> Detector:
        return solved_without(self, fold, factors, interval)

    def components(self, label: int) -> list[Component]:
        return [component for component in self.model.components if component.label == label]

    def positives(self, label: int) -> int:
        """How many of a class's boxes are used, without their copies."""
        name = self.model.classes[label]
        boxes = sum(
            len(positive_boxes(sample, name)) for sample in self.samples[: self.originals] if name in sample.labels
        )
        return min(boxes, self.settings.cache_size // 2)

    def repeats(self, label: int) -> int:
        """How many times each of them is used."""
        return 1 + copies_for(self.positives(label), self.settings) if self.originals < len(self.samples) else 1


class LinearStage(Stage[State]):
    """A stage that works on the caches, and changes what roots and parts detect."""

    trains: ClassVar = Detector
    needs: ClassVar[Set[str]] = {Fact.CACHE}
    spoils: ClassVar[Set[str]] = {Fact.CALIBRATED, Fact.VERIFIED, Fact.IN_CONTEXT}
