"""The solver's products, straight from the bytes, in fp32 and in a fixed order.

Programs that read the same bytes for different models are launched side by side, to share the cache.
"""

import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops.cuda.launch import launch

ROWS, COLUMNS = tl.constexpr(8), tl.constexpr(512)  # read at a time
PIECES = 64  # the most partial sums for one column


@triton.jit
def _values(rows, index, n, count, columns, width):
    """`[ROWS, COLUMNS]` of `rows[index[n], columns]`, with zeros beyond either end."""
    starts = tl.load(index + n, n < count, other=0).to(tl.int64) * width
    mask = (n < count)[:, None] & (columns < width)[None, :]
    return tl.load(rows + starts[:, None] + columns[None, :], mask, other=0).to(tl.float32)


@triton.jit(do_not_specialize=["count", "models"])
def _products(out, rows, index, weights, count, width, models):
    model = (tl.program_id(0) % models).to(tl.int64)
    n = tl.program_id(0) // models * ROWS + tl.arange(0, ROWS)
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, width, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        factors = tl.load(weights + model * width + columns, columns < width, other=0.0)
        sums += _values(rows, index, n, count, columns, width) * factors[None, :]
    tl.store(out + model * count + n, tl.sum(sums, 1) / 255, n < count)


def row_products(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    out = weights.new_empty(len(weights), len(index))
    inputs = rows.contiguous(), index.contiguous(), weights.contiguous()
    grid = (triton.cdiv(len(index), ROWS.value) * len(weights),)
    launch(_products, grid, out, *inputs, len(index), rows.shape[1], len(weights))
    return out


@triton.jit(do_not_specialize=["count"])
def _sums(out, rows, index, factors, count, width):
    model, piece = tl.program_id(0).to(tl.int64), tl.program_id(2)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(piece * ROWS, count, tl.num_programs(2) * ROWS):
        n = start + tl.arange(0, ROWS)
        theirs = tl.load(factors + model * count + n, n < count, other=0.0)
        sums += _values(rows, index, n, count, columns, width) * theirs[:, None]
    out += (model * tl.num_programs(2) + piece) * width
    tl.store(out + columns, tl.sum(sums, 0) / 255, columns < width)


def row_sums(rows: Tensor, index: Tensor, factors: Tensor) -> Tensor:
    pieces, width = min(triton.cdiv(len(index), ROWS.value), PIECES), rows.shape[1]
    out = factors.new_empty(len(factors), pieces, width)
    inputs = rows.contiguous(), index.contiguous(), factors.contiguous()
    launch(_sums, (len(factors), triton.cdiv(width, COLUMNS.value), pieces), out, *inputs, len(index), width)
    return out.sum(1)
