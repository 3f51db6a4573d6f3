"""Cheap tests that spare most windows the full model."""

import copy
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.data.loading import Loader
from hogdet.learning import examples
from hogdet.learning.cache import MOVES
from hogdet.learning.fitting import refit
from hogdet.learning.latent import Objects
from hogdet.learning.stages import Mine, Stage
from hogdet.learning.state import State
from hogdet.models import Component, Detector, Screen
from hogdet.models.postprocess import FLOOR


@dataclass
class AddScreens(Stage):
    """Train a HOG filter beside each root, on the same positives and its own negatives from `images` images."""

    images: int = 300

    def __call__(self, state: State) -> None:
        model, coarse = state.model, state.model.coarse_features
        if model.features.depth <= coarse.depth:
            return
        twins = [Component(c.label, c.box, c.symmetry, torch.zeros(*c.size, coarse.depth)) for c in model.components]
        screens = Detector(coarse, copy.deepcopy(model.categories), twins).to(model.device)
        inner = replace(state, model=screens, caches={}, C=[2 * C for C in state.C])
        for component, twin in zip(model.components, twins, strict=True):
            old, cache = state.caches[component], inner.new_cache(twin)
            cache.keys[:], cache.signs = old.keys[:, :MOVES], old.signs.clamp(min=0)
        examples.revisit(inner)
        numbers = state.in_use[:100]
        examples.mine(
            inner, numbers, min(c.room for c in inner.caches.values()) // 4 // len(numbers) // 2 + 1, 2, random=True
        )
        refit(inner)
        for _ in range(2):
            Mine(self.images // 2)(inner)
        for component, twin in zip(model.components, twins, strict=True):
            component.screen = Screen(twin.root.detach())

    def work(self, state: State) -> int:
        return super().work(state) + len(state.in_use[:100]) + 2 * len(state.in_use[: self.images // 2])


@dataclass
class Cascade(Stage):
    """Set the thresholds of the screens and the parts, as `learn_thresholds` does."""

    quantile: float = 0.01
    slack: float = 0.5

    def __call__(self, state: State) -> None:
        samples = [state.samples[n] for n in examples.with_objects(state, state.in_use)]
        learn_thresholds(state.model, samples, state.loader, self.quantile, self.slack)
        state.progress(len(samples))


@torch.no_grad()
def learn_thresholds(model: Detector, samples: list[Sample], loader: Loader, quantile: float, slack: float) -> None:
    """Set each test just under what the objects in `samples` score on it.

    A threshold lies `slack` standard deviations below that `quantile`, since unseen objects score lower.
    """
    seen: dict[torch.nn.Module, list[Tensor]] = {}
    if all(c.screen is None and c.parts is None for c in model.components):
        return
    for batch, images in loader.batches(samples, model.max_scale):
        objects = Objects(model, batch, images, interval=5)
        found = [w[w.scores > FLOOR] for w in objects.best()]
        for windows in found:
            assert objects.scan is not None
            if windows.component.screen is not None:
                objects.scan.plane(model.coarse_features, found)
                seen.setdefault(windows.component.screen, []).append(objects.scan.screen_responses(windows))
            if windows.component.parts is not None:
                seen.setdefault(windows.component.parts, []).append(objects.scan.root_responses(windows))
    for test, found_responses in seen.items():
        responses = torch.cat(found_responses)
        if len(responses) > 1:
            test.get_buffer("threshold").copy_(responses.quantile(quantile) - slack * responses.std())
