"""The best decision stump on each of many features, from tallies of the examples' weights."""

import torch
from torch import Tensor

from hogdet.ops.dispatch import primitive

LEVELS = 64
TOTAL_WEIGHT = 2**30  # weights are whole numbers, so that the order of their sum does not matter
SMOOTHING = 10_000  # is added to a leaf's weight, so that an empty leaf is 0
_GPU_BLOCK = 24


def stumps_per_block(device: torch.device) -> int:
    """How many stumps to learn before asking if they are enough. A GPU loses less by spare ones than by waiting."""
    return _GPU_BLOCK if device.type == "cuda" else 1


def _tally(values: Tensor, weights: Tensor, positives: int) -> Tensor:
    """int32 `[F, 2, LEVELS]` sums of the weights at each value, of the positives and of the others."""
    shift = LEVELS * (torch.arange(len(weights), device=weights.device) >= positives)
    pieces = [
        weights.new_zeros(len(some), 2 * LEVELS).scatter_add_(1, some + shift, weights.expand_as(some))
        for some in values.split(2**24 // len(weights) + 1)
    ]
    return torch.cat(pieces).view(-1, 2, LEVELS)


@primitive("cpu", "cuda")
def best_stumps(values: Tensor, weights: Tensor, positives: int) -> tuple[Tensor, Tensor, Tensor]:
    """Fit a stump by weighted least squares to each row of uint8 `[F, N]` values, which are under `LEVELS`.

    The target is 1 for the first `positives` examples and -1 for the rest. The int32 `[N]` weights add up to about
    `TOTAL_WEIGHT`.

    Returns:
        gains: `[F]` how far each stump lowers the squared error.
        levels: int64 `[F]` the least value of its upper side. Of equally good ones, it is the lowest.
        leaves: `[F, 2]` what it predicts on the lower side and on the upper.
    """
    below = _tally(values, weights, positives).cumsum(2)
    good, bad = torch.stack([below, below[..., -1:] - below], 3)[:, :, :-1].double().unbind(1)
    leaves = (good - bad) / (good + bad + SMOOTHING)
    gains, last = ((good - bad) * leaves).sum(2).max(1)
    return gains.float(), last + 1, leaves.take_along_dim(last[:, None, None], 1)[:, 0].float()
