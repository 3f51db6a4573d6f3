"""Detections on training images by weights that were solved without them.

The cache makes this cheap: leaving out a fold of images is one warm-started solve with their examples dropped.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.data.classes import positive_boxes
from hogdet.evaluation import Matches, ap_area, match
from hogdet.learning.cache import SAMPLE
from hogdet.learning.fitting import ROUGH, problem_of, root_responses, solution_of
from hogdet.learning.state import State
from hogdet.models import Category, Detector
from hogdet.models.postprocess import FLOOR, Candidates, by_image, survivors
from hogdet.ops import ranks

FOLDS = 5
ENOUGH_OBJECTS = 100  # of each class; no more images are scanned once there are this many


@dataclass(frozen=True)
class HeldOut:
    """Held-out samples, and the windows found in them before suppression.

    The first `typical` are a fair draw of the training images. The rest were added for their objects.
    """

    samples: list[Sample]
    candidates: Candidates
    typical: int

    def fair(self) -> "HeldOut":
        rows = (self.candidates.images < self.typical).nonzero()[:, 0]
        return HeldOut(self.samples[: self.typical], self.candidates.take(rows), self.typical)

    def matches(self, label: int, category: Category) -> Matches:
        """How one class does with these settings. Scores are margins."""
        plain = [replace(category, gain=1.0, offset=0.0)]
        mine = self.candidates.take((self.candidates.labels == label).nonzero()[:, 0])
        found = survivors(mine._replace(labels=torch.zeros_like(mine.labels)), plain, limit=2**31)
        detections = by_image(found, plain, len(self.samples), -math.inf, limit=2**31)
        return match(self.samples, detections, [category.name], category.name)

    def ap(self, label: int, category: Category) -> float:
        matches = self.matches(label, category)
        return 100 * ap_area(matches) if matches.objects else 0.0


def _choose_images(state: State, most: int) -> tuple[list[list[int]], list[int], int]:
    """The folds, the samples to scan, and how many of those are typical: up to `most` each of typical and added."""
    used = state.with_objects()
    order, count = used + sorted(set(range(len(state.samples))) - set(used)), min(FOLDS, len(used))
    folds = [sorted(order[fold::count]) for fold in range(count if count > 1 else 0)]
    missing, scanned = dict.fromkeys(state.model.classes, ENOUGH_OBJECTS), []

    def add(number: int) -> None:
        scanned.append(number)
        for name in missing:
            missing[name] -= len(positive_boxes(state.samples[number], name))

    for fold in folds:
        for number in fold[: most - len(scanned)] if max(missing.values()) > 0 else ():
            add(number)
    typical = set(scanned)
    for number in (number for fold in folds for number in fold if number not in typical):
        if len(scanned) < len(typical) + most and any(
            missing.get(name, 0) > 0 for name in state.samples[number].labels
        ):
            add(number)
    return folds, scanned, len(typical)


def held_out(state: State, most: int, factors: Sequence[float] = (1,), interval: int | None = None) -> list[HeldOut]:
    """A result for each multiple of C, which are solved as one batch. Empty if there is too little data."""
    folds, scanned, typical = _choose_images(state, most)
    places, found = {number: place for place, number in enumerate(scanned)}, []
    for fold in folds:
        if numbers := [number for number in fold if number in places]:
            model = _without(state, fold, factors)
            model.interval = interval or model.interval
            found += state.map(partial(_candidates, model, places), ranks.share(numbers))
    pooled = Candidates(*(torch.cat(ranks.pool([column], column)) for column in Candidates.joined(found)))
    shifted = (pooled._replace(labels=pooled.labels - k * len(state.model.classes)) for k in range(len(factors)))
    return [HeldOut([state.samples[n] for n in scanned], candidates, typical) for candidates in shifted if scanned]


def _candidates(model: Detector, places: dict[int, int], batch: list[int], images: list[Tensor]) -> Candidates:
    found = model.candidates(images, [FLOOR] * len(model.classes))
    return found._replace(images=torch.tensor([places[number] for number in batch])[found.images])


def _without(state: State, left_out: list[int], factors: Sequence[float]) -> Detector:
    """A detector solved without some samples. It repeats the classes for each factor, so one scan serves all."""
    model, twins = state.model, []
    for component in model.components:
        cache, problem = state.caches[component], problem_of(state, component)
        problem = problem.only(~torch.isin(cache.keys[cache.used(), SAMPLE], torch.tensor(left_out)))
        C = [factor * state.C[component.label] for factor in factors]
        solution = solution_of(state, component, problem, C, ROUGH / 3)
        for k in range(len(factors)):
            twins.append(twin := copy.deepcopy(component))
            twin.set_weights(solution.weights[k], solution.biases[k])
            if twin.parts is not None:  # the root's responses shift as a whole, and the bias makes up for it
                shifts = root_responses(twin, problem) - root_responses(component, problem)
                twin.parts.threshold += shifts.mean().nan_to_num()
            if state.rescoring is not None:
                state.rescoring(state, twin, problem)
            twin.label += k * len(model.classes)
    categories = model.categories * len(factors)
    return Detector(model.features, categories, twins, model.part_features, model.interval).to(model.device)


def images_scanned(state: State, most: int) -> int:
    return len(_choose_images(state, most)[1])
