"""A whole batch in each launch. Kernels find each problem's matrix through a table of addresses and widths.

Programs that read the same bytes for different values of C are launched side by side, to share the cache.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops.cuda.launch import launch
from hogdet.ops.margins import DENSE_STEP
from hogdet.ops.transfers import constant

ROWS, COLUMNS, FLOATS = tl.constexpr(16), tl.constexpr(512), tl.constexpr(DENSE_STEP)  # read at a time
PIECES = tl.constexpr(32)  # the most partial sums for one column
PROJECTED = tl.constexpr(128)  # columns that one program finishes
ENOUGH_PROGRAMS = 4096  # to fill a card


def _table(matrices: list[Tensor]) -> Tensor:
    """`[P, 2]` the address and the width of each contiguous matrix."""
    return constant(tuple((m.data_ptr(), m.shape[1]) for m in matrices), matrices[0].device, torch.int64)


@triton.jit
def _width(table, problem):
    return tl.multiple_of(tl.load(table + 2 * problem + 1).to(tl.int32), 16)


@triton.jit
def _centred(table, problem, places, wanted, columns, width, centre):
    """`[ROWS, COLUMNS]` of the `wanted` rows, less the `centre`, in bytes. Other rows and columns count as zeros."""
    matrix = tl.multiple_of(tl.load(table + 2 * problem).to(tl.pointer_type(tl.uint8)), 16)
    mask = wanted[:, None] & (columns < width)[None, :]
    return (
        tl.load(matrix + (places * width)[:, None] + columns[None, :], mask, other=0).to(tl.float32) - centre[None, :]
    )


@triton.jit(do_not_specialize=["examples", "count", "models"])
def _margins(out, table, index, signs, mean, dense, chosen, parameters, examples, count, models, size, floats):
    problem = tl.program_id(1).to(tl.int64)
    model = problem * models + tl.program_id(0) % models
    m = tl.program_id(0) // models * ROWS + tl.arange(0, ROWS)
    n = problem * examples + tl.load(chosen + problem * count + m, m < count, other=0)
    sign, places, width = tl.load(signs + n, m < count, other=0.0), tl.load(index + n), _width(table, problem)
    parameters += model * size
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, tl.where(tl.max(tl.abs(sign)) > 0, width, 0), COLUMNS):
        columns = tl.multiple_of(start, COLUMNS) + tl.arange(0, COLUMNS)
        centre = 255 * tl.load(mean + problem * size + columns, columns < width, other=0.0)
        weights = tl.load(parameters + columns, columns < width, other=0.0)
        sums += _centred(table, problem, places, sign != 0, columns, width, centre) * weights[None, :]
    others = tl.zeros((ROWS, FLOATS), tl.float32)
    for start in range(0, floats, FLOATS):
        some = start + tl.arange(0, FLOATS)
        others += tl.load(dense + n[:, None] * floats + some[None, :]) * tl.load(parameters + width + some)[None, :]
    tl.store(out + model * count + m, sign * tl.sum(sums, 1) / 255 + tl.sum(others, 1), m < count)


def margins(
    rows: list[Tensor], index: Tensor, signs: Tensor, mean: Tensor, dense: Tensor, chosen: Tensor, parameters: Tensor
) -> Tensor:
    (problems, models, size), (_, examples, floats), count = parameters.shape, dense.shape, chosen.shape[1]
    matrices = [matrix.contiguous() for matrix in rows]
    inputs = (tensor.contiguous() for tensor in (index, signs, mean, dense, chosen, parameters))
    out = parameters.new_empty(problems, models, count)
    grid = triton.cdiv(count, ROWS.value) * models, problems
    launch(_margins, grid, out, _table(matrices), *inputs, examples, count, models, size, floats, num_warps=8)
    return out


@triton.jit(do_not_specialize=["examples", "count", "models"])
def _sums(out, table, index, signs, mean, dense, chosen, factors, examples, count, models, size, floats):
    """One piece's share of the examples, in one block of columns, which may hold bytes, floats and padding."""
    problem, piece, pieces = tl.program_id(2).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    model = problem * models + tl.program_id(0) % models
    first, width = tl.program_id(0) // models * COLUMNS, _width(table, problem)
    columns = first + tl.arange(0, COLUMNS)
    centre = 255 * tl.load(mean + problem * size + columns, columns < width, other=0.0)
    in_dense = (columns >= width) & (columns < width + floats)
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(piece * ROWS, tl.where(first < width + floats, count, 0), pieces * ROWS):
        m = start + tl.arange(0, ROWS)
        factor = tl.load(factors + model * count + m, m < count, other=0.0)
        n = problem * examples + tl.load(chosen + problem * count + m, m < count, other=0)
        signed = factor * tl.load(signs + n) / 255
        sums += _centred(table, problem, tl.load(index + n), signed != 0, columns, width, centre) * signed[:, None]
        if first + COLUMNS > width:
            mask = (factor != 0)[:, None] & in_dense[None, :]
            sums += tl.load(dense + n[:, None] * floats + (columns - width)[None, :], mask, other=0.0) * factor[:, None]
    tl.store(out + (model * pieces + piece) * size + columns, tl.sum(sums, 0), columns < size)


@triton.jit(do_not_specialize=["pieces", "models"])
def _project(out, partial, partners, shares, pieces, models, size):
    model = tl.program_id(0).to(tl.int64)
    columns, piece = tl.program_id(1) * PROJECTED + tl.arange(0, PROJECTED), tl.arange(0, PIECES)
    partner = tl.load(partners + model // models * size + columns, columns < size, other=0)
    share = tl.load(shares + model // models * size + columns, columns < size, other=0.0)
    starts, mask = (
        partial + (model * pieces + piece[:, None]) * size,
        (piece < pieces)[:, None] & (columns < size)[None, :],
    )
    own = tl.load(starts + columns[None, :], mask, other=0.0)
    other = tl.load(starts + partner[None, :], mask, other=0.0)
    # One sum of both, so that a weight and its mirror image round alike.
    both = tl.sum(own + tl.where(share[None, :] < 0, -other, other), 0)
    tl.store(out + model * size + columns, tl.abs(share) * both, columns < size)


def margin_gradients(
    rows: list[Tensor], index: Tensor, signs: Tensor, mean: Tensor, dense: Tensor,
    chosen: Tensor, factors: Tensor, partners: Tensor, shares: Tensor,
) -> Tensor:  # fmt: skip
    (problems, models, count), (_, examples, floats), size = factors.shape, dense.shape, mean.shape[1]
    matrices = [matrix.contiguous() for matrix in rows]
    inputs = (tensor.contiguous() for tensor in (index, signs, mean, dense, chosen, factors))
    blocks = triton.cdiv(size, COLUMNS.value) * models
    pieces = min(count // ROWS.value + 1, triton.cdiv(ENOUGH_PROGRAMS, blocks * problems), PIECES.value)
    partial, out = factors.new_empty(problems, models, pieces, size), factors.new_empty(problems, models, size)
    sizes = examples, count, models, size, floats
    launch(_sums, (blocks, pieces, problems), partial, _table(matrices), *inputs, *sizes, num_warps=8)
    grid = problems * models, triton.cdiv(size, PROJECTED.value)
    launch(_project, grid, out, partial, partners.contiguous(), shares.contiguous(), pieces, models, size)
    return out
