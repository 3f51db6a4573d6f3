"""What boosting does to all features at once: rounding them to a few levels, and fitting a stump to each."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.ops.dispatch import primitive

LEVELS = 64
TOTAL_WEIGHT = 2**30  # weights are whole numbers, so that the order of their sum does not matter
SMOOTHING = 10_000  # is added to a leaf's weight, so that an empty leaf is 0
_GPU_BLOCK = 24  # stumps
_AT_ONCE = 256  # features


def stumps_per_block(device: torch.device) -> int:
    """How many stumps to learn before asking if they are enough. A GPU loses less by spare ones than by waiting."""
    return _GPU_BLOCK if device.type == "cuda" else 1


@primitive("cuda")
def feature_levels(table: Tensor, rows: Tensor, factors: Tensor, lows: Tensor, steps: Tensor) -> Tensor:
    """uint8 `[F, N]` weighted sums of some rows of a `[T, N]` table, as whole `[F]` steps above `[F]` lows.

    Each feature has `[F, K]` int64 `rows` and their `factors`. Levels are clamped to be under `LEVELS`.
    """
    levels = table.new_empty(len(rows), table.shape[1], dtype=torch.uint8)
    for first in range(0, len(rows), _AT_ONCE):
        some = slice(first, first + _AT_ONCE)
        values = F.embedding_bag(rows[some], table, per_sample_weights=factors[some], mode="sum")
        levels[some] = values.sub_(lows[some, None]).mul_(1 / steps[some, None]).clamp_(0, LEVELS - 1)
    return levels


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
