"""Sparse linear classifiers: `strength * |w|₁ + C * sum(sample_weight * loss)`, by FISTA, in a batch.

The extra weights keep their squared penalty.
"""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.learning.solvers.batch import Batch, exact_sum
from hogdet.learning.solvers.problem import Problem, Solution, WarmStart, padded
from hogdet.ops.transfers import upload

LOGISTIC_SLOPE = 4.0  # makes the logistic loss nearly vanish at the margin, where mining stops
LAST_STEPS = 20  # steps over which the objective's fall is measured
RATE_GROWTH = 1.05

Loss = Callable[[Tensor], tuple[Tensor, Tensor]]  # from one minus the margin, to the loss and its slope


def _squared_hinge(slack: Tensor) -> tuple[Tensor, Tensor]:
    shortfall = slack.relu()
    return shortfall.square(), 2 * shortfall


def _logistic(slack: Tensor) -> tuple[Tensor, Tensor]:
    odds = LOGISTIC_SLOPE * (slack - 1)
    return F.softplus(odds), LOGISTIC_SLOPE * odds.sigmoid()


LOSSES: dict[str, Loss] = {"squared_hinge": _squared_hinge, "logistic": _logistic}


def fista(
    problems: Sequence[Problem],
    C: Tensor,
    starts: Sequence[WarmStart],
    tol: float,
    loss: Loss,
    strength: float,
    steps: int,
) -> list[Solution]:
    """Take `steps` steps. The `gap` is an estimate: the share of the objective that the `LAST_STEPS` saved.

    A step that proves too long is undone, and halves the next, so that the host never waits to hear of it.
    """
    batch = Batch.of(problems)
    costs = batch.costs(C)
    lowest = batch.lower_bounds * batch.scale
    in_filter = padded([torch.ones(p.rows.shape[1]) for p in problems], batch.mean.shape[1])
    in_filter = upload(in_filter[:, None], costs.device)
    l1, l2 = strength * in_filter, batch.decay - in_filter

    def smooth(parameters: Tensor, losses: Tensor) -> Tensor:
        return (exact_sum(costs * losses) + exact_sum(l2 * parameters.square()) / 2)[..., None]

    def objectives() -> Tensor:
        return smooth(best, loss(slack)[0])[..., 0] + exact_sum(l1 * best.abs())

    best = ahead = batch.parameters(starts, C.shape[1])
    slack = slack_ahead = 1 - batch.margins(best)
    rate = costs.new_ones(*C.shape, 1)
    taken = costs.new_zeros(*C.shape, 1)
    for step in range(steps):
        if step == max(steps - LAST_STEPS, 0):
            earlier = objectives()
        losses, slopes = loss(slack_ahead)
        gradient = l2 * ahead - batch.gradients(costs * slopes)
        moved = ahead - rate * gradient
        shrinkage = rate * l1
        new = (moved - moved.clamp(-shrinkage, shrinkage)).maximum(lowest)
        # Margins are followed by their changes, so that rounding shrinks with the steps and cannot refuse them all.
        new_slack = slack - batch.margins(new - best)
        change = new - ahead
        bound = smooth(ahead, losses) + exact_sum(change * (gradient + change / (2 * rate)))[..., None]
        good = smooth(new, loss(new_slack)[0]) <= bound * (1 + 1e-6)
        reach = 1 + taken / (taken + 3)
        ahead = best.lerp(new, reach).where(good, ahead)
        slack_ahead = slack.lerp(new_slack, reach).where(good, slack_ahead)
        best, slack = new.where(good, best), new_slack.where(good, slack)
        rate = rate * torch.where(good, RATE_GROWTH, 0.5)
        taken = taken + good
    before, after = torch.stack([earlier, objectives()]).cpu()
    gap = (before - after).abs() / after
    duals = costs * (slack > 0)
    found = (batch.unpack(place, best, duals, slack) for place in range(len(problems)))
    return [Solution(*values, after[p], gap[p], steps, gap[p] <= tol) for p, values in enumerate(found)]
