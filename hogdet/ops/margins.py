"""The margins of a batch of P linear classifiers' examples, under K sets of parameters each, and their gradients.

Problem `p` has its own uint8 matrix `rows[p]` of width `D[p]`, a multiple of `cells.DEPTH_STEP`. All else is padded:

- `index`, `signs`: `[P, N]` each example's row, and its label. An example whose sign is 0 has no row.
- `mean`: `[P, W]`, of which the first `D[p]` values are taken from each row, over 255.
- `dense`: `[P, N, S]` floats that follow an example's signed row. S is a multiple of `DENSE_STEP`.
- `chosen`: int64 `[P, M]` the examples to use, of the N.

A problem's parameters are `D[p]` weights of the row and S of the floats, and then padding up to W = max(D) + S.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.ops.dispatch import primitive
from hogdet.ops.rows import row_products, row_sums

DENSE_STEP = 16


@primitive("cpu", "cuda")
def margins(
    rows: list[Tensor], index: Tensor, signs: Tensor, mean: Tensor, dense: Tensor, chosen: Tensor, parameters: Tensor
) -> Tensor:
    """`[P, K, M]` products of the chosen examples with `[P, K, W]` parameters."""
    found = []
    for p, (matrix, some) in enumerate(zip(rows, chosen, strict=True)):
        width = matrix.shape[1]
        weights, others = parameters[p, :, :width], parameters[p, :, width : width + dense.shape[2]]
        centred = row_products(matrix, index[p, some], weights) - weights @ mean[p, :width, None]
        found.append(signs[p, some] * centred + others @ dense[p, some].T)
    return torch.stack(found)


@primitive("cpu", "cuda")
def margin_gradients(
    rows: list[Tensor], index: Tensor, signs: Tensor, mean: Tensor, dense: Tensor,
    chosen: Tensor, factors: Tensor, partners: Tensor, shares: Tensor,
) -> Tensor:  # fmt: skip
    """`[P, K, W]` sums of the chosen examples by `[P, K, M]` factors. Kernels read no row whose factor is zero.

    The sums are then projected: each becomes `abs(share)` of itself plus `share` of its partner, given as `[P, W]`.
    """
    found = []
    for p, (matrix, some) in enumerate(zip(rows, chosen, strict=True)):
        signed = factors[p] * signs[p, some]
        centred = row_sums(matrix, index[p, some], signed) - signed.sum(1, keepdim=True) * mean[p, : matrix.shape[1]]
        sums = torch.cat([centred, factors[p] @ dense[p, some]], 1)
        sums = F.pad(sums, (0, mean.shape[1] - sums.shape[1]))
        found.append(shares[p].abs() * sums + shares[p] * sums[:, partners[p]])
    return torch.stack(found)
