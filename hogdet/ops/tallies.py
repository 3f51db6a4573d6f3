"""The sums from which boosting chooses among all features at once."""

import torch
from torch import Tensor

from hogdet.ops.dispatch import primitive

LEVELS = 64


@primitive("cpu")
def tally(values: Tensor, weights: Tensor, positives: int) -> Tensor:
    """int32 `[F, 2, LEVELS]` sums of int32 `[N]` weights by uint8 `[F, N]` values, which are under `LEVELS`.

    The first `positives` examples and the others are summed apart.
    """
    shift = LEVELS * (torch.arange(len(weights), device=weights.device) >= positives)
    pieces = [
        weights.new_zeros(len(some), 2 * LEVELS).scatter_add_(1, some + shift, weights.expand_as(some))
        for some in values.split(2**24 // len(weights) + 1)
    ]
    return torch.cat(pieces).view(-1, 2, LEVELS)
