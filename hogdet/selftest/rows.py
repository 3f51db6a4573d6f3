"""Cases for `ops/rows.py`."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from hogdet.ops import rows
from hogdet.selftest.calls import Call
from hogdet.selftest.inputs import random_bytes


def solver(scale: int, op: Callable[..., Tensor], count: int, width: int) -> Call:
    matrix, index = random_bytes(9 * scale, width * scale), torch.randint(9 * scale, (count * scale,))
    size = matrix.shape[1] if op is rows.row_products else len(index)
    return Call(op, (matrix, index, torch.randn(3, size) / max(size, 1) ** 0.5), tolerance=2e-5)


CASES = {
    "row products": partial(solver, op=rows.row_products, count=19, width=544),
    "row sums": partial(solver, op=rows.row_sums, count=523, width=32),
    "wide row sums": partial(solver, op=rows.row_sums, count=11, width=544),
    "no rows": partial(solver, op=rows.row_sums, count=0, width=32),
}
