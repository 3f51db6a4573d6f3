"""Resizing: each program fills one tile of one level, in all three colours."""

import itertools

import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import resizing
from hogdet.ops.cuda.launch import clamp, deal, launch, level_at, my_job

TAPS, WEIGHT_BITS = tl.constexpr(resizing.TAPS), tl.constexpr(resizing.WEIGHT_BITS)
HALF = tl.constexpr(1 << 2 * resizing.WEIGHT_BITS - 1)  # of a grey level, after both weights
ROWS, COLUMNS = 4, 128  # of a tile


@triton.jit
def _rounded(edge, half):
    steps = ((tl.minimum(tl.abs(edge), half) << WEIGHT_BITS) + half) // (2 * half)
    return tl.where(edge < 0, -steps, steps)


@triton.jit
def _tap(index, old, size, TAP: tl.constexpr):
    """One of the old rows under each new row, and its weight."""
    half = tl.maximum(old, size)
    centre = (2 * index + 1).to(tl.int64) * old
    row = (centre - half + 2 * size) // (2 * size) + (TAP - 1)  # Triton would round a negative quotient up
    edge = (2 * size * row - centre).to(tl.int32)
    return clamp(row.to(tl.int32), old), _rounded(edge + 2 * size, half) - _rounded(edge, half)


@triton.jit(do_not_specialize=["earlier"])
def _resize(pixels, jobs, earlier, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    job, tile = my_job(jobs, earlier)
    source, old_height, old_width = level_at(pixels, job)
    target, height, width = level_at(pixels, job + 3)
    across = tl.cdiv(width, COLUMNS)
    y = tile // across * ROWS + tl.arange(0, ROWS)[:, None]
    x = tile % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    for _ in tl.static_range(3):
        sums = tl.full((ROWS, COLUMNS), HALF, tl.int32)
        for i in tl.static_range(TAPS):
            row, down = _tap(y, old_height, height, i)
            for j in tl.static_range(TAPS):
                column, right = _tap(x, old_width, width, j)
                sums += down * right * tl.load(source + (row * old_width + column)).to(tl.int32)
        tl.store(target + (y * width + x), sums >> 2 * WEIGHT_BITS, (y < height) & (x < width))
        source += old_height * old_width
        target += height * width


def resize(pixels: Tensor, jobs: Tensor, rounds: list[int]) -> None:
    table = jobs.numpy()
    tiles = -(-table[:, 4] // ROWS) * -(-table[:, 5] // COLUMNS)
    (dealt, _), ends = deal(table, tiles, pixels.device), tiles.cumsum().tolist()
    for first, end in itertools.pairwise([0, *(ends[job - 1] for job in rounds)]):
        launch(_resize, (end - first,), pixels, dealt, first, ROWS, COLUMNS)
