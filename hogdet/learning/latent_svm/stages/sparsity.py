"""Filters in which most weights are zero (thesis 5.1.2)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hogdet.errors import HogdetError
from hogdet.learning.latent_svm.fitting import Method
from hogdet.learning.solvers.boosting import select_features
from hogdet.learning.solvers.hinge import plain_svm
from hogdet.learning.solvers.lasso import LOSSES, fista
from hogdet.learning.solvers.problem import Problem, Solution, WarmStart
from hogdet.ops.rows import row_sums
from hogdet.ops.tallies import LEVELS
from hogdet.ops.transfers import upload

BOOSTED, BOOST_REUSE = 1500, 50  # examples of each sign, and rounds between looks at all features
FOLDED_PICKS = 2 / 3  # of a folded filter's quota: each pick brings its mirror image, unless that was picked too


@dataclass
class Truncate(Method):
    """Keep the largest `root_share` of each root's weights and `part_share` of each part's, and solve again.

    Early in a recipe this is the thesis's WT, and last it is FWT. `iterative` chooses the weights afresh from a
    dense solution every time, which is IWT.
    """

    root_share: float = 0.1
    part_share: float = 0.2
    iterative: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.root_share, self.part_share) > 1:
            raise HogdetError("root_share and part_share must be at most 1")

    def solve(self, problems: Sequence[Problem], C: Tensor, starts: Sequence[WarmStart], tol: float) -> list[Solution]:
        quotas, settled = zip(*map(self._quotas, problems, starts), strict=True)
        # A filter that is already sparse keeps its weights. New and dense ones get theirs from a dense solution.
        scores = {}
        if places := [place for place, filters in enumerate(settled) if not all(filters)]:
            some = [problems[p] for p in places], [starts[p] for p in places], [quotas[p] for p in places]
            scores = dict(zip(places, self.scores(*some, C[places, :1], tol), strict=True))
        masked = []
        for place, (problem, start) in enumerate(zip(problems, starts, strict=True)):
            mask = torch.ones_like(start.weights, dtype=torch.bool)
            for columns, quota, keep in zip(problem.filters, quotas[place], settled[place], strict=True):
                mask[columns] = start.weights[columns] != 0 if keep else _largest(scores[place][columns], quota)
            masked.append(replace(problem, mask=mask))
        return plain_svm(masked, C, starts, tol)

    def _quotas(self, problem: Problem, start: WarmStart) -> tuple[list[int], list[bool]]:
        """How many weights each filter may have, and whether it keeps those that it has.

        The shares are of the features that ever occur. The others, such as padding, could have no weight anyway.
        """
        index = upload(problem.index, problem.device)
        totals = row_sums(problem.rows, index, problem.extras.new_ones(1, len(index)))[0]
        both = torch.stack([totals, start.weights[: len(totals)]])
        live, used = torch.stack([both[:, columns].count_nonzero(1) for columns in problem.filters], 1).tolist()
        shares = [self.root_share] + [self.part_share] * (len(live) - 1)
        quotas = [math.ceil(share * count) for share, count in zip(shares, live, strict=True)]
        return quotas, [not self.iterative and 0 < count <= quota for count, quota in zip(used, quotas, strict=True)]

    def scores(
        self, problems: list[Problem], starts: list[WarmStart], quotas: list[list[int]], C: Tensor, tol: float
    ) -> list[Tensor]:
        """`[D + E]` how much each of a problem's weights deserves to stay, given how many of each filter's will."""
        return [solution.weights[0].abs() for solution in plain_svm(problems, C, starts, tol)]


def _largest(values: Tensor, count: int) -> Tensor:
    """A mask of at most `count` values. Equals, such as a weight and its mirror image, stay or go together."""
    return values > values.topk(min(count + 1, len(values))).values[-1]


@dataclass
class BoostFeatures(Truncate):
    """Keep the features that boosting picks, on the positives and hardest negatives, and solve (thesis 5.1.2.1)."""

    root_share: float = 0.05
    part_share: float = 0.1

    def scores(
        self, problems: list[Problem], starts: list[WarmStart], quotas: list[list[int]], C: Tensor, tol: float
    ) -> list[Tensor]:
        return list(map(_boosted_scores, problems, starts, quotas))


def _boosted_scores(problem: Problem, start: WarmStart, quotas: list[int]) -> Tensor:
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


@dataclass
class L1(Method):
    """Minimise `strength * |w|₁` plus C times a smooth `loss`, `squared_hinge` or `logistic`, by FISTA."""

    loss: str = "squared_hinge"
    strength: float = 0.05
    steps: int = 200

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss not in LOSSES:
            raise HogdetError(f"loss={self.loss} is not squared_hinge or logistic")

    def solve(self, problems: Sequence[Problem], C: Tensor, starts: Sequence[WarmStart], tol: float) -> list[Solution]:
        return fista(problems, C, starts, tol, LOSSES[self.loss], self.strength, self.steps)
