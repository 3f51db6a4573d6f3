"""Cheap tests that spare most windows the full model."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from hogdet.data import from_torch
from hogdet.data.loading import Loader
from hogdet.errors import HogdetError
from hogdet.learning import mining
from hogdet.learning.cache import MOVES
from hogdet.learning.examples import over_objects, revisit
from hogdet.learning.fitting import FINE_TOL, first_C, passing, refit
from hogdet.learning.latent import LatentSearch
from hogdet.learning.stages import Mine
from hogdet.learning.state import Stage, State, plain_svm
from hogdet.models import Component, Detector, Parts, Screen
from hogdet.models.postprocess import FLOOR
from hogdet.ops import ranks
from hogdet.ops.devices import host_by_default

HIGHEST_MARGIN = -0.8  # of a screen, however well it separates the training objects


@dataclass
class AddScreens(Stage):
    """Train a HOG filter beside each root, on the same positives and its own negatives from `images` images."""

    images: int = 200

    def __call__(self, state: State) -> None:
        if not self.work(state):
            return
        model, coarse = state.model, state.model.coarse_features
        twins = [
            Component(c.label, c.box, c.symmetry, c.root.new_zeros(*c.size, coarse.depth)) for c in model.components
        ]
        screens = Detector(coarse, copy.deepcopy(model.categories), twins).to(model.device)
        inner = replace(state, model=screens, caches={}, solver=plain_svm, save=lambda: None)
        for component, twin in zip(model.components, twins, strict=True):
            old, cache = state.caches[component], inner.new_cache(twin)
            cache.keys[:], cache.signs = old.keys[:, :MOVES], old.signs.clamp(min=0)
        revisit(inner, twins)
        mining.add_random(inner, 2000)
        inner.C = [first_C(inner, label) for label in range(len(model.classes))]
        refit(inner)
        for images in (self.images // 3, self.images - self.images // 3):
            Mine(images)(inner)
        for component, twin in zip(model.components, twins, strict=True):
            component.screen = Screen(twin.root.detach(), HIGHEST_MARGIN - twin.bias - twin.octave_bias.max())

    def work(self, state: State) -> int:
        if not state.settings.cascade or state.model.features.depth <= 2 * state.model.coarse_features.depth:
            return 0
        return super().work(state) + min(state.originals, mining.RANDOM_IMAGES + self.images)


@dataclass
class Cascade(Stage):
    """Lower each screen's threshold to pass all but a `quantile` of the training objects.

    Mining must follow: the model has met no negatives among the windows that this lets in, and may have learned to
    like them from the few positives there. Parts get their thresholds whenever they are solved, for the same reason.
    """

    quantile: float = 0.01

    def __call__(self, state: State) -> None:
        if self.work(state):
            found = over_objects(state, lambda search, _: responses(search, Screen), state.with_objects(), interval=5)
            for screen, threshold in thresholds(state.model, found, self.quantile):
                screen.threshold.clamp_(max=threshold)

    def work(self, state: State) -> int:
        return super().work(state) if any(c.screen is not None for c in state.model.components) else 0


@dataclass
class MineAgain(Stage):
    """Mine up to `images` more images, if there are screens, whose thresholds may have dropped."""

    images: int = 2500

    def __call__(self, state: State) -> None:
        if self.work(state):
            Mine(self.images)(state)
            refit(state, tolerance=FINE_TOL)

    def work(self, state: State) -> int:
        return Mine(self.images).work(state) if any(c.screen is not None for c in state.model.components) else 0


Test = Screen | Parts


def responses(search: LatentSearch, kind: type[Test]) -> list[tuple[Test, Tensor]]:
    """What the objects that the model finds score on each test of one kind, on the host."""
    scan, model, windows = search.scan, search.scan.model, search.best()
    packed = model.components.packed(scan)
    features, filters = (model.features, packed.roots) if kind is Parts else (model.coarse_features, packed.screens)
    views = windows.view.masked_fill(windows.score <= FLOOR, -1)
    views, scores = torch.column_stack([views, scan.responses(features, filters, windows)]).cpu().unbind(1)
    tests = (component.parts if kind is Parts else component.screen for component, _ in scan.views)
    return [(test, scores[views == view]) for view, test in enumerate(tests) if test is not None]


def thresholds(model: Detector, found: list[tuple[Test, Tensor]], quantile: float) -> Iterator[tuple[Test, float]]:
    """A threshold for each test on which any process has seen objects."""
    nothing = torch.zeros(0)
    for test in (module for module in model.modules() if isinstance(module, Test)):
        scores = torch.cat([nothing, *ranks.pool([values for owner, values in found if owner is test], nothing)])
        if len(scores):
            yield test, float(passing(scores.sort().values, quantile))


@host_by_default
@torch.no_grad()
def learn_cascade(model: Detector, dataset: Any, names: Sequence[str] | None = None, quantile: float = 0.01) -> None:
    """Have a part model, such as an imported one, place parts only where all but a `quantile` of objects would be.

    `dataset` and `names` are as for `fit`.
    """
    if not isinstance(model, Detector):
        raise HogdetError("only a model of roots and parts can learn a cascade")
    samples = [sample for sample in from_torch(dataset, names) if not set(sample.labels).isdisjoint(model.classes)]
    if not samples:
        raise HogdetError(f"the dataset has no box of {', '.join(model.classes)}")

    def visit(places: list[int], images: list[Tensor]) -> list[tuple[Test, Tensor]]:
        search = LatentSearch.of(model, [samples[place] for place in places], images, interval=5)
        return responses(search, Parts) if search else []

    model.components.forget()
    found = [pair for _, pairs in Loader(model.device).map(visit, samples, model.max_scale) for pair in pairs]
    for parts, threshold in thresholds(model, found, quantile):
        parts.threshold.fill_(threshold)
