"""The linear SVM: `|w|² / 2 + C * sum(sample_weight * max(0, 1 - target * score))`, for many problems and C at once.

It is the method of multipliers. Each round rounds off the hinge's corner around the current dual values and
descends that smooth function by L-BFGS, over just the examples near the margin. The duality gap over all examples
says when to stop. The host waits once a round, to learn which problems have finished and may leave the batch.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from hogdet.learning.solvers.batch import Batch
from hogdet.learning.solvers.problem import Problem, Solution, WarmStart
from hogdet.ops.descent import HISTORY, TINY, hinge_line_search, lbfgs_direction
from hogdet.ops.transfers import upload

MAX_ITER = 100  # rounds
STEPS, MAX_STEPS = 7, 14  # of L-BFGS in the first round, and one more in each: a long solve is an ill-conditioned one
NEAR = 0.07  # examples this far on the safe side of the margin still take part in a round
NEXT_NEAREST = 128  # and so do this many more
PENALTY = 5.0  # the first curvature of the smoothed hinge, times the examples' mean squared distance from their mean
RENEWAL = 0.1  # duals are renewed once their part of the gap is at least this many times the descent's
BALANCE = 4.0  # and each renewal moves the penalty towards making it this many times
PENALTY_CHANGE = 0.7, 2.5  # by a factor within these
BOUND_COST, BOUND_PENALTY = 100.0, 100.0  # a lower bound is an example with a steep hinge


def plain_svm(problems: Sequence[Problem], C: Tensor, starts: Sequence[WarmStart], tol: float) -> list[Solution]:
    """A `Solver` of the exact hinge loss. `tol` is the duality gap at which it stops, as a share of the objective."""
    svm = _Lagrangians(Batch.of(problems), C, starts)
    running = list(range(len(problems)))
    solutions = {}
    for n_iter in range(MAX_ITER + 1):
        objectives, descent_gap, dual_gap, near = svm.measure()
        gap = (descent_gap + dual_gap) / objectives.clamp(min=TINY)
        converged = gap <= tol
        finished = converged.all(1) | (n_iter == MAX_ITER)
        for place in finished.nonzero()[:, 0].tolist():
            found = svm.batch.unpack(place, svm.point[0], svm.multipliers, svm.slack)
            solutions[running[place]] = Solution(*found, objectives[place], gap[place], n_iter, converged[place])
        others = (~finished).nonzero()[:, 0].tolist()
        if not others:
            break
        if finished.any():
            svm.keep(others)
            running = [running[place] for place in others]
        svm.renew_duals((dual_gap / descent_gap).masked_fill(converged, 0)[others])
        svm.descend(svm.working_set(near[others]), min(STEPS + n_iter, MAX_STEPS))
    return [solutions[number] for number in range(len(problems))]


class _Lagrangians:
    """The augmented Lagrangians of a batch, and the points that have been reached on them.

    Attributes:
        point: `[2, P, K, W]` the parameters, and the gradient there.
        history: `[HISTORY, 2, P, K, W]` the last changes of `point`, in a ring whose latest is at `newest`.
        slack: `[P, K, N]` how far each margin falls short. The next four have the same shape.
        duals, penalty: The dual values around which the hinges are rounded off, and the curvature of their corners.
        forces, multipliers: Minus the slope of each smoothed hinge, before and after it is held within 0 and `costs`.
        nearness: `[P, N]` above 0 for the examples near the margin under any C. It includes a fixed `priority`.
    """

    def __init__(self, batch: Batch, C: Tensor, starts: Sequence[WarmStart]) -> None:
        parameters = batch.parameters(starts, C.shape[1])
        self.batch = batch
        self.newest = 0
        self.point = torch.stack([parameters, parameters])
        self.history = self.point.new_zeros(HISTORY, *self.point.shape)
        self.decay = batch.decay.expand_as(parameters).contiguous()
        self.costs = batch.costs(C).masked_fill_(batch.bounds, BOUND_COST)
        self.penalty = (PENALTY / batch.spread).expand_as(self.costs).masked_fill(batch.bounds, BOUND_PENALTY)
        self.duals = batch.per_example([start.duals for start in starts]).minimum(self.costs)
        self.slack = batch.required - batch.margins(parameters)
        # Positives and bounds take part in every round, and padding in none.
        always = (batch.signs > 0) | batch.bounds[:, 0]
        self.priority = torch.where(batch.signs < 0, NEAR, -math.inf).masked_fill_(always, math.inf)

    def _smooth(self) -> None:
        self.forces = self.duals.addcmul(self.penalty, self.slack)
        self.multipliers = self.forces.relu().minimum(self.costs)

    def measure(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Find the gradient afresh, over all examples, and wait for the device.

        Returns, on the host: `[P, K]` objectives, the part of their gaps that descent closes, the part that new duals
        close, and `[P]` counts of the examples near the margin.
        """
        self._smooth()
        weights = self.decay * self.point[0]
        torch.sub(weights, self.batch.gradients(self.multipliers), out=self.point[1])
        self.nearness = (self.forces / self.penalty).amax(1) + self.priority
        # Sums are in double precision, so that no decision depends on the number of threads.
        figures = [
            weights.norm(dim=2, dtype=torch.float64),
            self.point[1].norm(dim=2, dtype=torch.float64),
            (self.costs * self.slack.relu()).sum(2, dtype=torch.float64),
            (self.multipliers * self.slack).sum(2, dtype=torch.float64),
            (self.nearness > 0).sum(1, keepdim=True, dtype=torch.float64).expand(weights.shape[:2]),
        ]
        weight_norm, gradient_norm, loss, dual_loss, near = torch.stack(figures).cpu()
        parts = weight_norm.square() / 2 + loss, gradient_norm.square() / 2, loss - dual_loss
        objectives, descent_gap, dual_gap = (part.float() for part in parts)
        return objectives, descent_gap, dual_gap, near[:, 0].long()

    def keep(self, places: list[int]) -> None:
        """Go on with just these problems."""
        kept = upload(torch.tensor(places), self.point.device)
        self.batch = self.batch.only(places)
        self.point, self.history = self.point.index_select(1, kept), self.history.index_select(2, kept)
        for name in ("decay", "costs", "penalty", "duals", "slack", "priority", "forces", "multipliers", "nearness"):
            setattr(self, name, getattr(self, name)[kept])

    def renew_duals(self, ratios: Tensor) -> None:
        """Where the descent has nearly settled, round the hinges off around the multipliers instead.

        `ratios` is `[P, K]` on the host: the duals' part of each gap over the descent's.
        """
        renewed = ratios[..., None] > RENEWAL
        if not renewed.any():
            return
        change = (ratios[..., None] / BALANCE).pow(1 / 3).clamp(*PENALTY_CHANGE).where(renewed, 1)
        before = self.multipliers
        self.duals = before.where(upload(renewed, before.device), self.duals)
        self.penalty *= upload(change, before.device)
        self._smooth()
        self.point[1].sub_(self.batch.gradients(self.multipliers - before))

    def working_set(self, near: Tensor) -> Tensor:
        """`[P, M]` each problem's `near` examples and the next nearest, and then padding."""
        padding = self.nearness.shape[1] - 1
        counts = (near + NEXT_NEAREST).clamp(max=padding)
        wanted = torch.arange(int(counts.max())) < counts[:, None]
        order = self.nearness.argsort(dim=1, descending=True, stable=True)
        return order[:, : wanted.shape[1]].where(upload(wanted, order.device), padding)

    def descend(self, chosen: Tensor, steps: int) -> None:
        """Take a round's steps, as if there were only the `chosen` examples."""
        parameters, gradient = self.point
        origin = parameters.clone()
        places = chosen[:, None].expand(-1, parameters.shape[1], -1)
        forces, costs, penalty = (values.gather(2, places) for values in (self.forces, self.costs, self.penalty))
        for _ in range(steps):
            direction = lbfgs_direction(self.history, self.newest, gradient)
            rates = self.batch.margins(direction, chosen)
            length, forces, falls = hinge_line_search(forces, costs, penalty, rates, parameters, direction, self.decay)
            self.newest = (self.newest + 1) % HISTORY
            step, change = move = self.history[self.newest]
            torch.mul(length, direction, out=step)
            # Only the examples on the rounded corner change their multipliers, so the others are not read again.
            torch.addcmul(self.batch.gradients(falls, chosen), self.decay, step, out=change)
            self.point += move
        # The examples that sat the round out may object to how far it went.
        direction = parameters - origin
        rates = self.batch.margins(direction)
        length, *_ = hinge_line_search(self.forces, self.costs, self.penalty, rates, origin, direction, self.decay)
        torch.addcmul(origin, length, direction, out=parameters)
        self.slack.addcmul_(length, rates, value=-1)
