"""A detector as it would be without some of its training images.

The cache makes this cheap: leaving out a fold of images is one warm-started solve with their examples dropped.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from hogdet.learning.cache import SAMPLE
from hogdet.learning.fitting import COARSE_TOL, problem_of, root_responses, solutions_of
from hogdet.learning.solvers.problem import Problem
from hogdet.learning.state import State
from hogdet.models import Detector
from hogdet.ops.transfers import upload

SPARE = 1.1  # times the negatives that are needed


def solved_without(state: State, left_out: list[int], factors: Sequence[float], interval: int | None) -> Detector:
    """A detector solved without some samples. It repeats the classes for each factor, so one scan serves all."""
    model, twins = state.model, []
    unseen = torch.isin(torch.tensor(state.origins), torch.tensor(left_out))
    components, problems = list(model.components), []
    for component in components:
        cache, problem = state.caches[component], problem_of(state, component)
        problem = problem.only(~unseen[cache.keys[problem.index, SAMPLE]])
        problems.append(_balanced(problem, cache.duals[problem.index] / state.C[component.label]))
    solutions = solutions_of(state, components, problems, factors, COARSE_TOL / 3)
    for component, problem, solution in zip(components, problems, solutions, strict=True):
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
    solved = Detector(model.features, categories, twins, model.part_features, interval or model.interval)
    return solved._apply(lambda tensor: upload(tensor, model.device))  # `to` would wait for the device


def _balanced(problem: Problem, duals: Tensor) -> Problem:
    """Make the negatives count for more if they could not hold down positives whose duals are these, in units of C.

    The cache of a class with thousands of hard objects may have no negative to spare, and then the bias runs away.
    """
    negative = problem.targets < 0
    factor = (SPARE * duals[~negative].sum() / negative.sum().clamp(min=1)).clamp(min=1)
    return replace(problem, sample_weight=problem.sample_weight.where(~negative, factor))
