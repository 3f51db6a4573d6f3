"""Cheap tests that spare most windows the full model."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hogdet.learning import mining
from hogdet.learning.cache import MOVES
from hogdet.learning.examples import objects_in, revisit
from hogdet.learning.fitting import first_C, refit
from hogdet.learning.latent import Objects
from hogdet.learning.stages import Mine
from hogdet.learning.state import Stage, State, plain_svm
from hogdet.models import Component, Detector, Parts, Screen
from hogdet.models.postprocess import FLOOR
from hogdet.ops import ranks

FEW_OBJECTS = 50  # with this many, unseen objects may score a whole standard deviation below the seen ones


@dataclass
class AddScreens(Stage):
    """Train a HOG filter beside each root, on the same positives and its own negatives from `images` images.

    It has no effect until `Cascade` gives it a threshold.
    """

    images: int = 300

    def __call__(self, state: State) -> None:
        if not self.work(state):
            return
        model, coarse = state.model, state.model.coarse_features
        twins = [Component(c.label, c.box, c.symmetry, torch.zeros(*c.size, coarse.depth)) for c in model.components]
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
            component.screen = Screen(twin.root.detach())

    def work(self, state: State) -> int:
        if not state.settings.cascade or state.model.features.depth <= 2 * state.model.coarse_features.depth:
            return 0
        return super().work(state) + min(len(state.samples), mining.RANDOM_IMAGES + self.images)


@dataclass
class Cascade(Stage):
    """Set the threshold of each screen, and of each root that has parts, under what the training objects score.

    It lies `slack` standard deviations below their `quantile`, and further if they are few.
    """

    quantile: float = 0.01
    slack: float = 0.0

    def __call__(self, state: State) -> None:
        if self.work(state):
            self.learn(state.model, (objects for objects, _ in objects_in(state, state.with_objects(), interval=5)))
        for component in state.model.components:
            if component.parts is not None and not state.settings.cascade:
                component.parts.threshold.fill_(-torch.inf)

    def work(self, state: State) -> int:
        tested = any(c.screen is not None or c.parts is not None for c in state.model.components)
        return super().work(state) if tested and state.settings.cascade else 0

    def learn(self, model: Detector, batches: Iterable[Objects]) -> None:
        seen: dict[Screen | Parts, list[Tensor]] = {
            test: [] for c in model.components for test in (c.screen, c.parts) if test is not None
        }
        for objects in batches:
            found = [w[w.scores > FLOOR] for w in objects.best()]
            for windows in found:
                if windows.component.screen is not None:
                    objects.scan.plane(model.coarse_features, found)
                    seen[windows.component.screen].append(objects.scan.screen_responses(windows))
                if windows.component.parts is not None:
                    seen[windows.component.parts].append(objects.scan.root_responses(windows))
        nothing = torch.zeros(0, device=model.device)
        for test, pieces in seen.items():
            responses = torch.cat([nothing, *ranks.pool(pieces, nothing)]).sort().values
            if len(responses) > 1:
                slack = self.slack + FEW_OBJECTS / len(responses)
                test.threshold.copy_(responses.quantile(self.quantile) - slack * responses.std())
