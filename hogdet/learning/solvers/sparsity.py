"""Choosing the weights that a sparse filter keeps (thesis 5.1.2)."""

import math

import torch
from torch import Tensor

from hogdet.learning.solvers.boosting import select_features
from hogdet.learning.solvers.problem import Problem, WarmStart
from hogdet.ops.tallies import LEVELS
from hogdet.ops.transfers import upload

BOOSTED = 1500  # examples of each sign
BOOST_REUSE = 50  # rounds between looks at all features
FOLDED_PICKS = 2 / 3  # of a folded filter's quota: each pick brings its mirror image, unless that was picked too


def largest(values: Tensor, count: int) -> Tensor:
    """A mask of at most `count` values. Equals, such as a weight and its mirror image, stay or go together."""
    return values > values.topk(min(count + 1, len(values))).values[-1]


def boosted_scores(problem: Problem, start: WarmStart, quotas: list[int]) -> Tensor:
    """`[D + E]` one over each feature's place in the order in which boosting picks them, or zero."""
    positives, negatives = problem.index[problem.targets > 0][:BOOSTED], problem.only(problem.targets < 0)
    hardness = negatives.scores(start.weights[None], start.bias[None])[0]
    hardest = upload(negatives.index, problem.device)[hardness.argsort(descending=True, stable=True)[:BOOSTED]]
    rows = problem.rows[torch.cat([upload(positives, problem.device), hardest])]
    scores = torch.zeros_like(start.weights)
    for columns, quota in zip(problem.filters, quotas, strict=True):
        levels = (rows[:, columns] // (256 // LEVELS)).T.contiguous()
        picks = quota if problem.mirror is None else math.ceil(quota * FOLDED_PICKS)
        chosen = columns.start + select_features(levels, len(positives), picks, BOOST_REUSE)
        scores[chosen] = 1 / torch.arange(1, len(chosen) + 1, device=scores.device)
    # A weight can stay only with its mirror image.
    return scores if problem.mirror is None else scores.maximum(scores[problem.mirror[0]])
