"""Each program adds up the four quarters of the wavelets of one width, at one place in each of a block of cells."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import cells
from hogdet.ops.cuda.launch import launch, my_block
from hogdet.ops.wavelets import SCALES

QUARTERS, BLOCK = tl.constexpr(cells.QUARTERS), tl.constexpr(256)


@triton.jit
def _square(sums, top, left, side, rows, columns):
    """The sum of `side` by `side` blocks. Those beyond the plane are zero."""
    total = tl.zeros((BLOCK,), tl.int32)
    for i in range(side):
        for j in range(side):
            y, x = top + i, left + j
            inside = (y >= 0) & (y < rows * QUARTERS) & (x >= 0) & (x < columns * QUARTERS)
            total += tl.load(sums + y * (columns * QUARTERS) + x, inside, other=0)
    return total


@triton.jit(do_not_specialize=["rows", "columns", "half", "places", "stride"])
def _strengths(out, sums, rows, columns, half, places, stride, divisor):
    cell, place = my_block(BLOCK), tl.program_id(1)
    y = cell // columns * QUARTERS + place // places * stride + stride // 2
    x = cell % columns * QUARTERS + place % places * stride + stride // 2
    a, b = _square(sums, y - half, x - half, half, rows, columns), _square(sums, y - half, x, half, rows, columns)
    c, d = _square(sums, y, x - half, half, rows, columns), _square(sums, y, x, half, rows, columns)
    area = rows.to(tl.int64) * columns
    out, apart = out + place * area + cell, places * places * area
    tl.store(out, tl.abs(a - b + c - d) / divisor, cell < area)
    tl.store(out + apart, tl.abs(a + b - c - d) / divisor, cell < area)
    tl.store(out + 2 * apart, tl.abs(a - b - c + d) / divisor, cell < area)


def wavelet_strengths(sums: Tensor, unit: float) -> list[Tensor]:
    rows, columns = (side // QUARTERS.value for side in sums.shape)
    scales = [sums.new_empty(3 * places**2, rows, columns, dtype=torch.float32) for _, places in SCALES]
    for out, (width, places) in zip(scales, SCALES, strict=True):
        grid, half = (triton.cdiv(rows * columns, BLOCK.value), places**2), width * QUARTERS.value // 2
        geometry = rows, columns, half, places, QUARTERS.value // places
        launch(_strengths, grid, out, sums.contiguous(), *geometry, 2.0 * half**2 * unit)
    return scales
