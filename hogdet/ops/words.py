"""Compiling a codebook into a look-up table."""

import torch
from torch import Tensor

from hogdet.ops.dispatch import primitive


@primitive("cpu", shapes=lambda a, b, *_: a.new_empty(a.shape[0], a.shape[1] * b.shape[1], dtype=torch.uint8))
def word_tables(heads: Tensor, tails: Tensor, ranks: Tensor, head_leans: Tensor, tail_leans: Tensor) -> Tensor:
    """uint8 `[M, H * T]`: for each of M codebooks and every code, the low byte of the least cost among K words.

    A code is a head and a tail. A word's cost is the sum of int32 `heads` `[M, H, K]`, `tails` `[M, T, K]` and one
    row of `ranks` `[M, 3, K]`. The row is 0, 1 or 2 as the sum of int32 `head_leans` `[H]` and `tail_leans` `[T]`
    is negative, zero or positive.
    """
    tables = heads.new_empty((*heads.shape[:2], len(tail_leans)), dtype=torch.uint8)
    for h, lean in enumerate(head_leans):
        tables[:, h] = (heads[:, h, None] + tails + ranks[:, (lean + tail_leans).sign() + 1]).amin(2) & 255
    return tables.flatten(1)
