"""The hinge-loss optimiser: `|w|² / 2 + C * sum(weight * max(0, 1 - sign * score))`, for several C at once.

It is the method of multipliers. Each round rounds off the hinge's corner around the current dual values and
descends that smooth function by L-BFGS, over just the examples near the margin. The duality gap over all examples
says when to stop. Everything is a matrix product or elementwise, with a leading dimension of one row for each C.
"""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.ops.rows import row_products, row_sums

log = logging.getLogger(__name__)

ROUNDS = 100
STEPS = 8  # of L-BFGS in a round
HISTORY = 10
NEAR = 0.1  # examples this far on the safe side of the margin still take part in a round
NEXT_NEAREST = 256  # and so do this many more
RIPE = 3.0  # duals are renewed once the descent has nearly settled on the last ones
STIFFNESS = 3.0  # of the smoothed hinge, over the examples' mean squared distance from their mean
STIFFENING = 1.2  # with each renewal, which a large C needs
BOUND_COST, BOUND_STIFFNESS = 100.0, 100.0


@dataclass(frozen=True)
class Problem:
    """Labelled examples. Each is a row of bytes, over 255, followed by a few float values.

    Attributes:
        rows: uint8 `[N, D]`, of which `index` `[n]` picks the examples.
        extras: `[n, E]`.
        signs: `[n]`, +1 or -1.
        importance: `[n]` factors on C.
        ridge: `[E]` how hard each extra weight is regularised. The bias is not.
        floors: `[E]` the least that each extra weight may be, or -inf.
        project: An orthogonal projection of `[K, D + E]` weights onto the subspace that they must stay in.
    """

    rows: Tensor
    index: Tensor
    extras: Tensor
    signs: Tensor
    importance: Tensor
    ridge: Tensor
    floors: Tensor
    project: Callable[[Tensor], Tensor] = lambda weights: weights

    def scores(self, weights: Tensor, biases: Tensor) -> Tensor:
        """`[K, n]` scores under `[K, D + E]` weights and `[K]` biases."""
        width = self.rows.shape[1]
        products = row_products(self.rows, self.index, weights[:, :width])
        return products + weights[:, width:] @ self.extras.T + biases[:, None]

    def moments(self) -> tuple[Tensor, Tensor]:
        """From a sample of the examples, their mean and their mean squared distance from it."""
        some = torch.linspace(0, len(self.index) - 1, min(len(self.index), 256), device=self.index.device).long()
        sample = torch.cat([self.rows[self.index[some]] / 255, self.extras[some] / self.ridge.sqrt()], 1)
        mean = sample.mean(0)
        spread = (sample - mean).square().sum(1).mean().clamp(min=1e-2)
        return torch.cat([mean[: self.rows.shape[1]], self.extras.mean(0)]), spread

    def only(self, chosen: Tensor) -> "Problem":
        """The problem of some of the examples."""
        fields = {name: getattr(self, name)[chosen] for name in ("index", "extras", "signs", "importance")}
        return replace(self, **fields)


class Solution(NamedTuple):
    """For each of K values of C: weights, bias, `[n]` dual values and scores, and the objective."""

    weights: Tensor
    biases: Tensor
    duals: Tensor
    scores: Tensor
    objectives: Tensor


class Margins:
    """The linear map from parameters to margins, in coordinates in which the problem is well conditioned.

    Features are centred, since histograms share a large mean, and extras are scaled to make the regulariser plain.
    The bias is the last parameter. Each floor on a weight becomes one more example, with a steep hinge.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.count, self.width = problem, len(problem.index), problem.rows.shape[1]
        self.mean, self.spread = problem.moments()
        self.scale = F.pad(problem.ridge.sqrt(), (self.width, 0), value=1)
        bounded = problem.floors.isfinite()
        centred = (problem.extras - self.mean[self.width :]) / self.scale[self.width :]
        bounds = F.pad(torch.eye(len(bounded), device=bounded.device)[bounded], (0, 1))
        self.small = torch.cat([F.pad(centred, (0, 1), value=1) * problem.signs[:, None], bounds])
        self.targets = torch.cat([torch.ones_like(problem.signs), (problem.floors * problem.ridge.sqrt())[bounded]])

    def parameters(self, weights: Tensor, biases: Tensor) -> Tensor:
        weights = self.problem.project(weights)
        return torch.cat([weights * self.scale, (biases + weights @ self.mean)[:, None]], 1)

    def weights(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        weights = parameters[:, :-1] / self.scale
        weights[:, self.width :].clamp_(min=self.problem.floors)
        return weights, parameters[:, -1] - weights @ self.mean

    def __call__(self, parameters: Tensor, chosen: Tensor) -> Tensor:
        """`[K, m]` margins of the `chosen` examples, which are in ascending order."""
        real, weights = chosen[chosen < self.count], parameters[:, : self.width]
        products = row_products(self.problem.rows, self.problem.index[real], weights)
        products = (products - (weights @ self.mean[: self.width])[:, None]) * self.problem.signs[real]
        return F.pad(products, (0, len(chosen) - len(real))) + parameters[:, self.width :] @ self.small[chosen].T

    def transposed(self, factors: Tensor, chosen: Tensor) -> Tensor:
        """The gradient of `(factors * margins).sum(1)`."""
        used = factors.any(0)
        factors, chosen = factors[:, used], chosen[used]
        real = chosen[chosen < self.count]
        signed = factors[:, : len(real)] * self.problem.signs[real]
        sums = row_sums(self.problem.rows, self.problem.index[real], signed)
        sums -= signed.sum(1, keepdim=True) * self.mean[: self.width]
        small = factors @ self.small[chosen]
        return torch.cat([self.problem.project(torch.cat([sums, small[:, :-1]], 1)), small[:, -1:]], 1)


def solve(
    problem: Problem, C: Tensor, weights: Tensor, bias: Tensor, duals: Tensor, tolerance: float = 1e-3
) -> Solution:
    """Minimise for `[K]` values of C, to a relative `tolerance`, from one start of weights, bias and duals."""
    margins = Margins(problem)
    bounds = (0, len(margins.targets) - margins.count)
    costs = F.pad(C[:, None] * problem.importance, bounds, value=BOUND_COST)
    stiffness = F.pad((STIFFNESS / margins.spread).expand(margins.count), bounds, value=BOUND_STIFFNESS)
    parameters = margins.parameters(weights.expand(len(C), -1), bias.detach().expand(len(C)))
    duals = torch.minimum(F.pad(duals, bounds), costs)
    everything = torch.arange(len(margins.targets), device=C.device)
    history: _History = deque(maxlen=HISTORY)
    hinge = _Hinge(duals, stiffness.expand_as(costs), margins.targets - margins(parameters, everything), costs)
    for round_ in range(ROUNDS + 1):
        objectives = parameters[:, :-1].square().sum(1) / 2 + (costs * hinge.slack.relu()).sum(1)
        duals = hinge.pull()
        gradient = F.pad(parameters[:, :-1], (0, 1)) - margins.transposed(duals, everything)
        # The gap has one part that descent closes, and one that new duals close.
        descent_gap, dual_gap = gradient.square().sum(1) / 2, (costs * hinge.slack.relu() - duals * hinge.slack).sum(1)
        if round_ == ROUNDS or (descent_gap + dual_gap <= tolerance * objectives).all():
            break
        if (ripe := descent_gap < RIPE * dual_gap).any():
            hinge.duals = torch.where(ripe[:, None], duals, hinge.duals)
            hinge.stiffness = hinge.stiffness * torch.where(ripe[:, None], STIFFENING, 1)
            gradient -= margins.transposed(hinge.pull() - duals, everything)
        near = (hinge.pull(-NEAR) > 0).any(0) | F.pad(problem.signs > 0, bounds, value=True)
        near[(hinge.slack.amax(0) - 1e9 * near).topk(min(len(near), NEXT_NEAREST)).indices] = True
        some = _Hinge(hinge.duals[:, near], hinge.stiffness[:, near], hinge.slack[:, near], costs[:, near])
        step = _descend(margins, everything[near], some, parameters, gradient, history) - parameters
        # The examples that sat the round out may object to how far it went.
        rates = margins(step, everything)
        length = _line_search(hinge, rates, parameters[:, :-1], step[:, :-1])
        parameters, hinge.slack = parameters + length * step, hinge.slack - length * rates
    log.debug("solved in %d rounds, to a relative gap of %.1e", round_, ((descent_gap + dual_gap) / objectives).max())
    scores = (1 - hinge.slack[:, : margins.count]) * problem.signs
    return Solution(*margins.weights(parameters), duals[:, : margins.count], scores, objectives)


_History = deque[tuple[Tensor, Tensor, Tensor]]  # (step, change of gradient, 1 / their product)


@dataclass
class _Hinge:
    """The smoothed loss of one round's examples."""

    duals: Tensor
    stiffness: Tensor
    slack: Tensor
    costs: Tensor

    def pull(self, moved: Tensor | float = 0) -> Tensor:
        """Its slope, once the margins have `moved`."""
        return torch.minimum((self.duals + self.stiffness * (self.slack - moved)).relu(), self.costs)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(1, keepdim=True)


def _descend(
    margins: Margins, chosen: Tensor, hinge: _Hinge, parameters: Tensor, gradient: Tensor, history: _History
) -> Tensor:
    for _ in range(STEPS):
        direction = _direction(gradient, history)
        rates, before = margins(direction, chosen), hinge.pull()
        length = _line_search(hinge, rates, parameters[:, :-1], direction[:, :-1])
        step = length * direction
        hinge.slack = hinge.slack - length * rates
        # Only the examples on the rounded corner change their pull, so the others are not read again.
        change = F.pad(step[:, :-1], (0, 1)) - margins.transposed(hinge.pull() - before, chosen)
        parameters, gradient = parameters + step, gradient + change
        curvature = _dot(step, change)
        history.append((step, change, torch.where(curvature > 1e-20, 1 / curvature, 0)))
    return parameters


def _direction(gradient: Tensor, history: _History) -> Tensor:
    """L-BFGS's two loops."""
    direction, factors = -gradient, []
    for step, change, inverse in reversed(history):
        factors.append(inverse * _dot(step, direction))
        direction.addcmul_(factors[-1], change, value=-1)
    if history:
        _, change, inverse = history[-1]
        direction /= (inverse * _dot(change, change)).clamp(min=1)
    for step, change, inverse in history:
        direction.addcmul_(factors.pop() - inverse * _dot(change, direction), step)
    return direction


def _line_search(hinge: _Hinge, rates: Tensor, weights: Tensor, direction: Tensor) -> Tensor:
    """The best step length, by Newton's method inside a shrinking bracket. It needs no product with the cache."""
    start, bend = _dot(weights, direction), _dot(direction, direction)
    length, low = torch.ones_like(start), torch.zeros_like(start)
    high, bends = torch.full_like(start, 64), hinge.stiffness * rates * rates
    for _ in range(6):
        pull = hinge.pull(length * rates)
        slope = start + length * bend - _dot(pull, rates)
        low, high = torch.where(slope < 0, length, low), torch.where(slope < 0, high, length)
        newton = length - slope / (bend + _dot(bends, (pull > 0) & (pull < hinge.costs)) + 1e-20)
        inside = (newton >= low) & (newton <= high)
        length = torch.where(inside, newton, torch.where(low > 0, (low * high).sqrt(), high / 8))
    return length
