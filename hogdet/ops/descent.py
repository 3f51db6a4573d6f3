"""The two halves of a step of L-BFGS, for any number of problems along leading dimensions: which way, and how far."""

import torch
from torch import Tensor

from hogdet.ops.dispatch import primitive

HISTORY = 7  # steps that L-BFGS remembers. With their changes and the gradient, they fill one 16 x 16 tile
NEWTON_STEPS = 6  # of the line search
MAX_LENGTH = 64.0
TINY = 1e-20


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


@primitive("cpu", "cuda")
def lbfgs_direction(history: Tensor, newest: int, gradient: Tensor) -> Tensor:
    """The quasi-Newton direction for a `[..., W]` gradient, of a function whose curvature is at least about 1.

    `history` is a `[HISTORY, 2, ..., W]` ring of steps and their changes of gradient, with zeros in unused places.
    W is a multiple of 16.
    """
    pairs = [history[(newest - age) % HISTORY] for age in range(HISTORY)]
    curvatures = [_dot(step, change) for step, change in pairs]
    inverses = [torch.where(curvature > TINY, 1 / curvature, 0) for curvature in curvatures]
    direction, factors = -gradient, []
    for (step, change), inverse in zip(pairs, inverses, strict=True):
        factors.append(inverse * _dot(step, direction))
        direction = direction - factors[-1] * change
    direction = direction / (inverses[0] * _dot(pairs[0][1], pairs[0][1])).clamp(min=1)
    for (step, change), inverse in zip(pairs[::-1], inverses[::-1], strict=True):
        direction = direction + (factors.pop() - inverse * _dot(change, direction)) * step
    return direction


@primitive("cpu", "cuda")
def hinge_line_search(
    forces: Tensor, costs: Tensor, penalty: Tensor, rates: Tensor, weights: Tensor, direction: Tensor, decay: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Minimise `sum(decay * weights²) / 2` plus smoothed hinge losses along a direction, by bracketed Newton steps.

    An example's multiplier, which is minus the slope of its loss, is its force clamped between 0 and its cost.

    Args:
        forces, costs: `[..., M]`.
        penalty: `[..., M]` how much a force falls as its example's margin rises by one.
        rates: `[..., M]` how much each margin rises along the whole direction.
        weights, direction, decay: `[..., W]`, where W is a multiple of 16.

    Returns:
        The `[..., 1]` length of the step, the forces after it, and how much it lowers each multiplier.
    """
    start, bend = _dot(decay * direction, weights), _dot(decay * direction, direction)
    length, low, high = torch.ones_like(start), torch.zeros_like(start), torch.full_like(start, MAX_LENGTH)
    falls = penalty * rates
    for _ in range(NEWTON_STEPS):
        multipliers = (forces - length * falls).relu().minimum(costs)
        slope = start + length * bend - _dot(multipliers, rates)
        curvature = bend + _dot(falls * rates, (multipliers > 0) & (multipliers < costs))
        low, high = torch.where(slope < 0, length, low), torch.where(slope < 0, high, length)
        newton = length - slope / (curvature + TINY)
        halfway = torch.where(low > 0, (low * high).sqrt(), high / 8)
        length = torch.where((newton >= low) & (newton <= high), newton, halfway)
    after = forces - length * falls
    return length, after, forces.relu().minimum(costs) - after.relu().minimum(costs)
