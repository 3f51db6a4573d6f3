"""Solving for a component's weights over its cache."""

import logging
import math
from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.learning.cache import Cache
from hogdet.learning.solver import Problem, Solution, solve
from hogdet.learning.state import State
from hogdet.models import Component, Detector
from hogdet.models.components import OCTAVES, mirror_costs
from hogdet.ops.rows import row_products

log = logging.getLogger(__name__)

DEFORMATION_RIDGE = 10.0
DEFORMATION_FLOORS = [0.001, -math.inf, 0.001, -math.inf]
ROUGH, FINE = 1e-2, 1e-3  # duality gaps that end a solve
MINING_QUANTILE = 0.03


def mirror_vector(model: Detector, component: Component, vector: Tensor) -> Tensor:
    """Mirror a component's weights. A folded component's parts are in mirrored pairs, first with last."""
    root, *parts, octaves = component.split(vector)
    if parts:
        parts = [model.part_features.flip(parts[0]).flip(0), mirror_costs(parts[1]).flip(0)]
    return torch.cat([block.flatten() for block in (model.features.flip(root), *parts, octaves)])


def _folding(model: Detector, component: Component) -> Callable[[Tensor], Tensor]:
    places = torch.arange(1, len(component.weights()) + 1, device=model.device)
    mirrored = mirror_vector(model, component, places)
    partners, signs = mirrored.abs() - 1, mirrored.sign().float()
    return lambda weights: (weights + weights.gather(1, partners.expand_as(weights)) * signs) / 2


def problem_of(state: State, component: Component) -> tuple[Problem, Tensor]:
    """The problem that a component's cache poses, and the slots of its examples."""
    cache, count = state.caches[component], component.part_count
    slots = cache.signs.nonzero()[:, 0]
    index, signs = slots.to(cache.rows.device), cache.signs[slots].to(cache.extras)
    ridge = signs.new_tensor([DEFORMATION_RIDGE] * 4 * count + [1] * OCTAVES)
    floors = signs.new_tensor(DEFORMATION_FLOORS * count + [-math.inf] * OCTAVES)
    project = _folding(state.model, component) if component.symmetry == "folded" else lambda weights: weights
    importance = torch.where(signs > 0, state.settings.J, 1.0)
    return Problem(cache.rows, index, cache.extras[index], signs, importance, ridge, floors, project), slots


def solutions(state: State, component: Component, C: list[float], tolerance: float) -> tuple[Solution, Tensor]:
    problem, slots = problem_of(state, component)
    start = component.weights(), component.bias, state.caches[component].duals[problem.index]
    return solve(problem, problem.signs.new_tensor(C), *start, tolerance), slots


def adopt(state: State, component: Component, solution: Solution, slots: Tensor, k: int = 0) -> None:
    """Give a component the weights of a solution, and drop the negatives that they find easy."""
    cache = state.caches[component]
    component.set_weights(solution.weights[k], solution.biases[k])
    cache.duals[slots] = solution.duals[k]
    cache.prune(slots, solution.scores[k])
    if component.parts is not None and len(cache.slots(1)):
        component.parts.threshold.copy_(_root_responses(component, cache).quantile(MINING_QUANTILE))


def _root_responses(component: Component, cache: Cache) -> Tensor:
    root = F.pad(component.root.flatten(), (0, cache.rows.shape[1] - component.root.numel()))
    return row_products(cache.rows, cache.slots(1).to(root.device), root[None])[0]


def refit(state: State, labels: Iterable[int] | None = None, tolerance: float = ROUGH) -> None:
    """Solve for the components of these classes, or of all."""
    for label in range(len(state.model.classes)) if labels is None else labels:
        objective, positives, negatives, violators = 0.0, 0, 0, 0
        for component in state.components(label):
            cache = state.caches[component]
            if cache.signs.any():
                solution, slots = solutions(state, component, [state.C[label]], tolerance)
                objective += float(solution.objectives)
                positives, negatives = positives + len(cache.slots(1)), negatives + len(cache.slots(-1))
                violators += int((solution.duals > 0).sum())
                adopt(state, component, solution, slots)
        log.info(
            "  %s: objective %.4f; cache of %d positives and %d negatives, %d of them support vectors",
            *(state.model.classes[label], objective, positives, negatives, violators),
        )
