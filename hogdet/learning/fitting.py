"""Solving for a component's weights over its cache."""

import logging
import math
from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.learning.solvers.hinge import Problem, Solution
from hogdet.learning.state import Stage, State
from hogdet.models import Component, Detector
from hogdet.models.components import OCTAVES
from hogdet.ops import ranks
from hogdet.ops.rows import row_products

log = logging.getLogger(__name__)

DEFORMATION_RIDGE = 10.0
DEFORMATION_FLOORS = [0.001, -math.inf, 0.001, -math.inf]
COARSE_TOL, FINE_TOL = 1e-2, 1e-3  # duality gaps that end a solve
POSITIVE_QUANTILE, SUPPORT_QUANTILE = 0.02, 0.25
FEW_OBJECTS = 20  # with this many, unseen objects may score a whole standard deviation below the seen ones


class Method(Stage):
    """A stage that changes how weights are fitted, from here to the end of the recipe."""

    def solve(self, component: Component, problem: Problem, C: Tensor, duals: Tensor, tolerance: float) -> Solution:
        raise NotImplementedError

    def install(self, state: State) -> None:
        state.solver = self.solve

    def __call__(self, state: State) -> None:
        refit(state, tolerance=FINE_TOL)

    def work(self, state: State) -> int:
        return 0


def _folding(model: Detector, component: Component) -> Callable[[Tensor], Tensor]:
    partners, signs = model.mirror_places(component)
    return lambda weights: (weights + weights.gather(1, partners.expand_as(weights)) * signs) / 2


def problem_of(state: State, component: Component) -> Problem:
    """The problem that a component's cache poses."""
    cache, count = state.caches[component], component.part_count
    index, signs = cache.used().to(cache.rows.device), cache.signs[cache.used()].to(cache.extras)
    ridge = signs.new_tensor([DEFORMATION_RIDGE] * 4 * count + [1] * OCTAVES)
    floors = signs.new_tensor(DEFORMATION_FLOORS * count + [-math.inf] * OCTAVES)
    project = _folding(state.model, component) if component.symmetry == "folded" else lambda weights: weights
    importance = torch.where(signs > 0, state.settings.J / state.versions(component.label), 1.0)
    return Problem(cache.rows, index, cache.extras[index], signs, importance, ridge, floors, project)


def first_C(state: State, label: int) -> float:
    """A C that suits the features' spread, and is larger when there are few positives to outweigh the regulariser."""
    components = state.components(label)
    spread = sum(float(problem_of(state, component).moments()[1]) for component in components) / len(components)
    return float(f"{12 / spread / math.sqrt(state.positives(label) / len(components)):.2g}")


def solution_of(state: State, component: Component, problem: Problem, C: list[float], tolerance: float) -> Solution:
    """The first process solves, so that all go on from the very same weights."""
    found = None
    if ranks.is_first():
        duals = state.caches[component].duals[problem.index]
        found = state.solver(component, problem, duals.new_tensor(C), duals, tolerance)
    if ranks.count() > 1:
        fields = ranks.from_first([field.cpu() for field in found or ()])
        found = Solution(*(field.to(state.model.device) for field in fields))
    assert found is not None
    return found


def _adopt(state: State, component: Component, problem: Problem, solution: Solution) -> None:
    """Give a component the weights of a solution, and drop the negatives that they find easy."""
    cache = state.caches[component]
    component.set_weights(solution.weights[0], solution.biases[0])
    cache.duals[problem.index] = solution.duals[0]
    cache.prune(solution.scores[0])
    if component.parts is not None and state.settings.cascade:
        # Parts are placed where the root responds as it does on nearly all positives, or on most support vectors.
        supports = problem.only((problem.signs < 0) & (solution.duals[0] > 0))
        hard = root_responses(component, supports)
        threshold = passing(root_responses(component, problem.only(problem.signs > 0)), POSITIVE_QUANTILE)
        component.parts.threshold.copy_(threshold.minimum(hard.quantile(SUPPORT_QUANTILE)) if len(hard) else threshold)


def passing(scores: Tensor, quantile: float) -> Tensor:
    """A threshold that all but a `quantile` of unseen objects should pass, given what the seen ones score."""
    if len(scores) < 2:
        return scores.new_tensor(-math.inf)
    return scores.quantile(quantile) - scores.std() * FEW_OBJECTS / len(scores)


def root_responses(component: Component, problem: Problem) -> Tensor:
    """The root filter's part of each example's score."""
    root = F.pad(component.root.flatten(), (0, problem.rows.shape[1] - component.root.numel()))
    return row_products(problem.rows, problem.index, root[None])[0]


def refit(state: State, labels: Iterable[int] | None = None, tolerance: float = COARSE_TOL) -> None:
    """Solve for the components of these classes, or of all."""
    for label in range(len(state.model.classes)) if labels is None else labels:
        totals = torch.zeros(4)
        for component in state.components(label):
            problem = problem_of(state, component)
            solution = solution_of(state, component, problem, [state.C[label]], tolerance)
            _adopt(state, component, problem, solution)
            counts = (problem.signs > 0).sum(), (problem.signs < 0).sum(), (solution.duals > 0).sum()
            totals += torch.stack([solution.objectives[0], *counts]).cpu()
        message = "  %s: objective %.4f; cache of %d positives and %d negatives; %d support vectors"
        name, figures = state.model.classes[label], totals.tolist()
        kinds = "objective", "positives", "negatives", "support_vectors"
        scalars = {f"{kind}/{name}": figure for kind, figure in zip(kinds, figures, strict=True)}
        log.info(message, name, *figures, extra={"scalars": scalars})
