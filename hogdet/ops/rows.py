"""The solver's two matrix products, over chosen rows of a uint8 `[N, D]` matrix in which 255 stands for 1.0.

D is a multiple of `cells.DEPTH_STEP`.
"""

import torch
from torch import Tensor

from hogdet.ops.dispatch import primitive


def _chunk(rows: Tensor) -> int:
    """How many rows to widen to float at a time."""
    return max(1, 2**26 // max(rows.shape[1], 1))


@primitive("cpu", "cuda", gradients=True)
def row_products(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """`weights @ rows[index].T`: `[K, D]` weights give `[K, n]`."""
    return torch.cat([weights @ rows[some].float().T for some in index.split(_chunk(rows))], 1) / 255


@primitive("cpu", "cuda", gradients=True)
def row_sums(rows: Tensor, index: Tensor, factors: Tensor) -> Tensor:
    """`factors @ rows[index]`: `[K, n]` factors give `[K, D]`."""
    total = factors.new_zeros(len(factors), rows.shape[1])
    for some, theirs in zip(index.split(_chunk(rows)), factors.split(_chunk(rows), 1), strict=True):
        total.addmm_(theirs, rows[some].float())
    return total / 255
