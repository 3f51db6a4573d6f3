"""Cheap tests that spare most windows the full model."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from hogdet.data import from_torch
from hogdet.data.loading import Loader
from hogdet.errors import HogdetError
from hogdet.features import Feature
from hogdet.learning.engine import Count, Fact, Range
from hogdet.learning.latent_svm import mining
from hogdet.learning.latent_svm.cache import MOVES, Cache
from hogdet.learning.latent_svm.examples import over_objects, reextract
from hogdet.learning.latent_svm.fitting import COARSE_TOL, FINE_TOL, first_C, recall_threshold, refit, solutions_of
from hogdet.learning.latent_svm.latent import LatentSearch
from hogdet.learning.latent_svm.leaving_out import problems_without
from hogdet.learning.latent_svm.shapes import is_cheap
from hogdet.learning.latent_svm.stages.roots import Mine
from hogdet.learning.latent_svm.state import LinearStage, State
from hogdet.learning.solvers.hinge import plain_svm
from hogdet.models import Component, Detector, Screen
from hogdet.models.linear.components import OCTAVES
from hogdet.models.linear.vectors import root_bytes
from hogdet.models.postprocess import MIN_MARGIN
from hogdet.ops.rows import row_products
from hogdet.ops.transfers import upload
from hogdet.runtime import ranks
from hogdet.runtime.devices import host_by_default

HIGHEST_MARGIN = -0.8  # of a screen, however well it separates the training objects


@dataclass
class AddScreens(LinearStage):
    """Train a HOG filter beside each root, on the same positives and its own negatives from `images` images."""

    gives: ClassVar = {Fact.SCREENS}
    images: Annotated[int, Range(3)] = 200

    def __call__(self, state: State) -> None:
        if not self.image_count(state):
            return
        model = state.model
        coarse = model.coarse_features
        coarse_roots = [
            Component(c.label, c.box, c.symmetry, c.root.new_zeros(*c.size, coarse.depth)) for c in model.components
        ]
        screens = Detector(coarse, copy.deepcopy(model.categories), coarse_roots).to(model.device)
        inner = replace(state, model=screens, caches={}, solver=plain_svm, save=lambda: None)
        for component, root in zip(model.components, coarse_roots, strict=True):
            old = state.caches[component]
            columns = old.keys[:, :MOVES], old.signs.clamp(min=0), torch.zeros_like(old.duals)
            inner.caches[root] = Cache.restored(root, old.capacity, *columns)
        reextract(inner, coarse_roots)
        mining.add_random(inner, 2000)
        inner.C = [first_C(inner, label) for label in range(len(model.classes))]
        refit(inner)
        for images in (self.images // 3, self.images - self.images // 3):
            Mine(images)(inner)
        for component, coarse_root in zip(model.components, coarse_roots, strict=True):
            threshold = HIGHEST_MARGIN - coarse_root.bias - coarse_root.octave_bias.max()
            component.screen = Screen(coarse_root.root.detach(), threshold)
        state.fold_tensors |= _fold_screens(inner)

    def image_count(self, state: State) -> int:
        if not state.settings.cascade or is_cheap(state.model):
            return 0
        return super().image_count(state) + min(state.originals, mining.RANDOM_IMAGES + self.images)


def _fold_screens(inner: State) -> dict[str, Tensor]:
    """The `fold_tensors` of the screens that are the roots of an `inner` state."""
    coarse_roots = list(inner.model.components)
    tensors = {}
    problems = [problem for seen in inner.seen() for problem in problems_without(inner, seen)]
    solutions = solutions_of(inner, coarse_roots * len(inner.folds()), problems, [1], COARSE_TOL) if problems else []
    for place, root in enumerate(coarse_roots if problems else ()):
        mine = solutions[place :: len(coarse_roots)]
        table = torch.cat([torch.column_stack([one.weights, one.biases]) for one in mine]).cpu()
        filters, octaves, bias = table.split([root.root.numel(), OCTAVES, 1], 1)
        tensors[f"components.{place}.screen.filter"] = filters.unflatten(1, root.root.shape)
        tensors[f"components.{place}.screen.threshold"] = HIGHEST_MARGIN - bias[:, 0] - octaves.amax(1)
    return tensors


@dataclass
class Cascade(LinearStage):
    """Lower each screen's threshold to pass all but a `quantile` of the training objects.

    Mining must follow: the model has met no negatives among the windows that this lets in, and may have learned to
    like them from the few positives there. Parts get their thresholds whenever they are solved, for the same reason.
    """

    needs: ClassVar = {Fact.CACHE, Fact.SCREENS}
    spoils: ClassVar = {*LinearStage.spoils, Fact.MINED}
    quantile: Annotated[float, Range(0, 1)] = 0.01

    def __call__(self, state: State) -> None:
        if not self.image_count(state):
            return
        model = state.model
        filters = {}
        for place, component in enumerate(model.components):
            if component.screen is not None:
                own = component.screen.filter[None]
                folds = state.fold_tensors.get(f"components.{place}.screen.filter", own[:0])
                filters[component] = torch.cat([own, upload(folds, model.device)])
        found = over_objects(state, partial(_responses, model.coarse_features, filters), state.with_objects(), 5)
        seen = state.seen()
        for place, component, table in _pooled(model, filters, found):
            sample_ids, scores, *of_folds = table.unbind(1)
            component.screen.threshold.clamp_(max=_threshold(scores, self.quantile))
            for fold, scores in enumerate(of_folds):
                threshold = _threshold(scores[seen[fold, sample_ids.long()]], self.quantile)
                state.fold_tensors[f"components.{place}.screen.threshold"][fold].clamp_(max=threshold)

    def image_count(self, state: State) -> int:
        return super().image_count(state) if any(c.screen is not None for c in state.model.components) else 0


@dataclass
class MineAgain(Mine):
    """Mine up to `images` more images, if there are screens, whose thresholds may have dropped."""

    needs: ClassVar = {Fact.CACHE, Fact.SCREENS}
    images: Count = 2500

    def __call__(self, state: State) -> None:
        if self.image_count(state):
            super().__call__(state)
            refit(state, tolerance=FINE_TOL)

    def image_count(self, state: State) -> int:
        return super().image_count(state) if any(c.screen is not None for c in state.model.components) else 0


def _responses(
    features: Feature, filters: dict[Component, Tensor], search: LatentSearch, sample_ids: Sequence[int]
) -> list[tuple[Component, Tensor]]:
    """Rows for the objects that the model finds: a sample's number, and the responses of `[K, ...]` `filters`."""
    scan = search.scan
    windows = search.best()
    found = []
    owners = upload(np.array(sample_ids)[scan.levels[:, 0]], scan.device)
    scan.plane(features, windows)
    for view, rows in scan.views.split(windows, MIN_MARGIN):
        if view.component in filters:
            mine = windows.take(rows)
            under = root_bytes(scan, features, view, mine)
            every = torch.arange(len(rows), device=rows.device)
            scores = row_products(under, every, filters[view.component].flatten(1).float())
            found.append((view.component, torch.column_stack([owners[mine.grid], scores.T])))
    return found


def _pooled(
    model: Detector, filters: dict[Component, Tensor], found: list[tuple[Component, Tensor]]
) -> Iterator[tuple[int, Any, Tensor]]:
    """The place, component and rows, on the host, of each component with which any process has found objects."""
    for place, component in enumerate(model.components):
        if component in filters:
            none = torch.zeros(0, 1 + len(filters[component]), device=model.device)
            table = torch.cat([none, *ranks.all_gather([rows for owner, rows in found if owner is component], none)])
            if len(table):
                yield place, component, table.cpu()


def _threshold(scores: Tensor, quantile: float) -> float:
    """`recall_threshold`, whatever order the scores came in. With none, nothing need pass."""
    return float(recall_threshold(scores.sort().values, quantile)) if len(scores) else math.inf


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

    roots = {component: component.root[None] for component in model.components if component.parts is not None}

    def visit(places: list[int], images: list[Tensor]) -> list[tuple[Component, Tensor]]:
        search = LatentSearch.of(model, [samples[place] for place in places], images, interval=5)
        return _responses(model.features, roots, search, places) if search else []

    model.components.forget()
    found = [pair for _, pairs in Loader(model.device).map(visit, samples, model.max_scale) for pair in pairs]
    for _, component, table in _pooled(model, roots, found):
        component.parts.threshold.fill_(_threshold(table[:, 1], quantile))
