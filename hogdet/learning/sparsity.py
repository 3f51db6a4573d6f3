"""Filters in which most weights are zero (thesis 5.1.2)."""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.errors import HogdetError
from hogdet.learning.boosting import select_features
from hogdet.learning.fitting import Method
from hogdet.learning.solvers.hinge import Margins, Problem, Solution, solve
from hogdet.learning.state import plain_svm
from hogdet.models import Component
from hogdet.ops.rows import row_sums
from hogdet.ops.tallies import LEVELS

BOOSTED, BOOST_REUSE = 1500, 50  # examples of each sign, and rounds between looks at all features
LOGISTIC_SLOPE = 4.0  # makes the logistic loss nearly vanish at the margin, where mining stops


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

    def solve(self, component: Component, problem: Problem, C: Tensor, duals: Tensor, tolerance: float) -> Solution:
        columns, weights = component.filter_columns(), component.weights()
        shares = [self.root_share] + [self.part_share] * component.part_count
        quotas = [math.ceil(share * size) for share, size in zip(shares, _live_counts(problem, columns), strict=True)]
        # A filter that is already sparse keeps its weights. New and dense ones get theirs from a dense solution.
        settled = [
            not self.iterative and 0 < int(weights[some].count_nonzero()) <= quota
            for some, quota in zip(columns, quotas, strict=True)
        ]
        merits = weights if all(settled) else self.merits(component, problem, quotas, C[:1], duals, tolerance)
        mask = torch.ones_like(weights)
        for some, quota, keep in zip(columns, quotas, settled, strict=True):
            sizes = merits[some]
            mask[some] = weights[some] != 0 if keep else sizes > sizes.topk(min(quota + 1, len(sizes))).values[-1]
        masked = replace(problem, project=lambda vectors: problem.project(vectors) * mask)
        return solve(masked, C, weights, component.bias, duals, tolerance)

    def merits(
        self, component: Component, problem: Problem, quotas: list[int], C: Tensor, duals: Tensor, tolerance: float
    ) -> Tensor:
        """How much each weight deserves to stay, given how many of each filter's will."""
        return plain_svm(component, problem, C, duals, tolerance).weights[0].abs()


@dataclass
class BoostFeatures(Truncate):
    """Keep the features that boosting picks, on the positives and hardest negatives, and solve (thesis 5.1.2.1)."""

    root_share: float = 0.05
    part_share: float = 0.1

    def merits(
        self, component: Component, problem: Problem, quotas: list[int], C: Tensor, duals: Tensor, tolerance: float
    ) -> Tensor:
        hardness = problem.scores(component.weights()[None], component.bias[None])[0]
        good, bad = problem.index[problem.signs > 0], problem.index[problem.signs < 0]
        good, bad = good[:BOOSTED], bad[hardness[problem.signs < 0].argsort(descending=True, stable=True)[:BOOSTED]]
        rows, merits = problem.rows[torch.cat([good, bad])], torch.zeros_like(component.weights())
        partners = torch.arange(len(merits), device=merits.device)
        if component.symmetry == "folded":  # a weight can stay only with its mirror image
            partners = (problem.project(partners[None].double()) * 2)[0].round().long() - partners
        for columns, quota in zip(component.filter_columns(), quotas, strict=True):
            levels = (rows[:, columns] // (256 // LEVELS)).T.contiguous()
            chosen = columns.start + select_features(levels, len(good), quota, BOOST_REUSE)
            merits[chosen] = 1 / torch.arange(1, len(chosen) + 1, device=merits.device)
        return merits.maximum(merits[partners])


def _live_counts(problem: Problem, columns: list[slice]) -> list[int]:
    """How many features of each filter ever occur. The others, such as padding, could have no weight anyway."""
    live = row_sums(problem.rows, problem.index, torch.ones_like(problem.signs)[None])[0] > 0
    return [int(live[some].sum()) for some in columns]


@dataclass
class L1(Method):
    """Minimise `strength * |w|₁` plus C times a smooth `loss`, `squared_hinge` or `logistic`, by FISTA."""

    loss: str = "squared_hinge"
    strength: float = 0.05
    steps: int = 200

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss not in ("squared_hinge", "logistic"):
            raise HogdetError(f"loss={self.loss} is not squared_hinge or logistic")

    def _loss(self, slack: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and its slope, at one minus the margin."""
        if self.loss == "logistic":
            odds = LOGISTIC_SLOPE * (slack - 1)
            return F.softplus(odds), LOGISTIC_SLOPE * odds.sigmoid()
        return slack.relu().square(), 2 * slack.relu()

    def solve(self, component: Component, problem: Problem, C: Tensor, duals: Tensor, tolerance: float) -> Solution:
        margins, costs, width = Margins(problem), C[:, None] * problem.importance, problem.rows.shape[1]
        everything = torch.arange(len(problem.index), device=C.device)
        floors = F.pad(problem.floors * problem.ridge.sqrt(), (0, 1), value=-math.inf)

        def smooth(parameters: Tensor, slack: Tensor) -> Tensor:
            return (costs * self._loss(slack)[0]).sum(1) + parameters[:, width:-1].square().sum(1) / 2

        best = ahead = margins.parameters(component.weights().expand(len(C), -1), component.bias.expand(len(C)))
        slack = slack_ahead = 1 - margins(best, everything)
        rate = 1.0
        for step in range(self.steps):
            gradient = -margins.transposed(costs * self._loss(slack_ahead)[1], everything)
            gradient[:, width:-1] += ahead[:, width:-1]
            for _ in range(30):  # shorten the step until the quadratic bound holds
                moved = ahead - rate * gradient
                new = torch.cat(
                    [F.softshrink(moved[:, :width], rate * self.strength), moved[:, width:].maximum(floors)], 1
                )
                new_slack, change = 1 - margins(new, everything), new - ahead
                bound = smooth(ahead, slack_ahead) + (change * (gradient + change / (2 * rate))).sum(1)
                if (smooth(new, new_slack) <= bound * (1 + 1e-5)).all():
                    break
                rate /= 2
            momentum = step / (step + 3)
            ahead, slack_ahead = new + momentum * (new - best), new_slack + momentum * (new_slack - slack)
            best, slack, rate = new, new_slack, rate * 1.05
        objectives = smooth(best, slack) + self.strength * best[:, :width].abs().sum(1)
        return Solution(*margins.weights(best), costs * (slack > 0), (1 - slack) * problem.signs, objectives)
