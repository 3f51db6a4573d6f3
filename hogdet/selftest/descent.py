"""Cases for `ops/descent.py`."""

from functools import partial

import torch

from hogdet.ops.descent import HISTORY, hinge_line_search, lbfgs_direction
from hogdet.selftest.calls import Call


def direction(scale: int, size: int) -> Call:
    """Steps on a quadratic. One problem has taken none yet, and one too few to fill its history."""
    steps = torch.randn(HISTORY, 3, 1, size * scale)
    history = torch.stack([steps, steps * (1 + 9 * torch.rand(size * scale))], 1)
    history[:, :, 0] = history[3:, :, 1] = 0
    return Call(lbfgs_direction, (history, 2, torch.randn(3, 1, size * scale)), tolerance=1e-4)


def line_search(scale: int, count: int, size: int) -> Call:
    """Directions of descent whose best lengths are far below 1 and above it, and one that is zero."""
    forces, costs, penalty, rates = torch.rand(4, 3, 1, count * scale)
    weights, decay = torch.randn(3, 1, size * scale), (torch.rand(3, 1, size * scale) < 0.9).float()
    stretch = torch.tensor([20, 0.3, 0])[:, None, None]
    arguments = 2 * forces - 0.5, costs, penalty, (rates - 0.4) * stretch, weights, -weights * stretch, decay
    return Call(hinge_line_search, arguments, tolerance=1e-4)


CASES = {
    "direction": partial(direction, size=2064),
    "line search": partial(line_search, count=2051, size=48),
    "line search of many weights": partial(line_search, count=5, size=2064),
}
