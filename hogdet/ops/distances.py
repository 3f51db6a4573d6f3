"""Distances between histograms."""

import torch
from torch import Tensor

from hogdet.ops.dispatch import primitive

EMPTY = 1e-8  # is added to every bin, so that two empty ones are no distance apart


@primitive("cpu", "cuda", gradients=True)
def chi_square(a: Tensor, b: Tensor, scales: Tensor) -> Tensor:
    """`[N, M]` sums of `(a - b)² / (a + b)` over uint8 `[N, D]` and `[M, D]` histograms, times `[D]` scales."""
    a, b = a[:, None] * scales + EMPTY, b * scales + EMPTY
    return torch.cat([((some - b).square() / (some + b)).sum(2) for some in a.split(2**26 // (b.numel() + 1) + 1)])
