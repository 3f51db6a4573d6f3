"""Local patterns, from pixels to normalised cells in one pass over each band of rows."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from hogdet.ops.cells import MAX_CELL
from hogdet.ops.cpu.cells import (
    NO_COUNTS,
    NO_PLANE,
    RUN_PIXELS,
    bands_of,
    copy_bytes,
    load_strip,
    mark_blocks,
    next_run,
    share_table,
)
from hogdet.ops.cpu.launch import Array, as_array, helper, kernel, take, team
from hogdet.ops.cpu.simd import cast, load, splat, sqrt, store, total, where
from hogdet.ops.patterns import NORMS, margin_of

PIXELS = 128  # coded at a time, which spreads the cost of walking the tables
BINS = 16  # handled at a time
RAW = -1
L1_SQRT, L2, LOG2 = (NORMS.index(norm) for norm in ("l1_sqrt", "l2", "log2"))


@helper
def _code(strip: Array, start: int, count: int, stride: int, taps: Array, digits: Array, codes: Array) -> None:
    """Put the codes of `count` pixels, from `strip[start]` on, into each row of `codes`."""
    zero = splat(np.int16(0), PIXELS)
    for i in range(0, count, PIXELS):
        for m in range(len(digits)):
            store(codes, m * codes.shape[1] + i, zero)
        difference = zero
        for t in range(len(taps)):
            difference = difference + load(strip, start + i + taps[t, 1] * stride + taps[t, 2], PIXELS) * taps[t, 3]
            if t + 1 == len(taps) or taps[t + 1, 0] != taps[t, 0]:
                for m in range(len(digits)):
                    code = load(codes, m * codes.shape[1] + i, PIXELS) * digits[m, 0]
                    if digits[m, 2]:
                        code = where(difference > digits[m, 1], code + digits[m, 2], code)
                    if digits[m, 4]:
                        code = where(difference < digits[m, 3], code + digits[m, 4], code)
                    store(codes, m * codes.shape[1] + i, code)
                difference = zero


@helper
def _vote(codes: Array, table: Array, shares: Array, y: int, blocks: int, bins: int, votes: Array) -> None:
    """Add a row of pixels to their blocks. One 64-bit sum holds all four cells' votes.

    Going from block to block, not pixel to pixel, keeps flat regions from queueing on one counter.
    """
    cell = len(shares)
    down = 2 * cell - shares[y] | shares[y] << 32
    for x in range(cell):
        four = down * (2 * cell - shares[x] | shares[x] << 16)
        for block in range(blocks):
            votes[np.uint64(block * bins + table[codes[np.uint64(x + block * cell)]])] += four


@helper
def _spread(votes: Array, size: int, bins: int, upper: Array, lower: Array) -> None:
    """Empty the blocks' votes into the rows of cells above and below them."""
    for i in range(0, size, BINS):
        four = load(votes, i, BINS)
        store(votes, i, splat(0, BINS))
        above, below = cast(four, np.uint32), cast(four >> 32, np.uint32)
        store(upper, i, load(upper, i, BINS) + (above & 0xFFFF))
        store(upper, i + bins, load(upper, i + bins, BINS) + (above >> 16))
        store(lower, i, load(lower, i, BINS) + (below & 0xFFFF))
        store(lower, i + bins, load(lower, i + bins, BINS) + (below >> 16))


@helper
def _normalise(counts: Array, at: int, bins: int, whole: float, norm: int, out: Array) -> None:
    """Put one histogram in `out` as bytes. `whole` is the sum of its counts."""
    if norm == LOG2:
        for i in range(bins):
            out[i] = np.int32(np.log2(1 + 63 * counts[at + i] / whole) * (255 / 6) + 0.5)
        return
    if norm == L2:
        squares = splat(np.float32(0), BINS)
        for i in range(0, bins, BINS):
            values = cast(load(counts, at + i, BINS), np.float32)
            squares = squares + values * values
        whole = np.sqrt(total(squares))
    for i in range(0, bins, BINS):
        shares = cast(load(counts, at + i, BINS), np.float32) * (1 / whole)
        store(out, i, (sqrt(shares) if norm == L1_SQRT else shares) * 255 + 0.5)


@helper
def _write(
    counts: Array,
    wanted: Array,
    bins: int,
    whole: float,
    norm: int,
    features: Array,
    cells: Array,
    first: int,
) -> None:
    padded = -(-bins // BINS) * BINS
    for x in range(len(wanted)):
        if wanted[x]:
            for m in range(len(counts)):
                _normalise(counts[m], (x + 1) * padded, bins, whole, norm, features)
                copy_bytes(features, 0, cells, x * cells.shape[1] + first + m * bins, bins)
            cells[x, -1] = 255


@helper
def _copy(counts: Array, columns: int, bins: int, cells: Array) -> None:
    padded = -(-bins // BINS) * BINS
    for x in range(columns):
        for m in range(len(counts)):
            for i in range(bins):
                cells[x, m * bins + i] = counts[m, (x + 1) * padded + i]


@helper
def _clear(counts: Array, size: int) -> None:
    for m in range(len(counts)):
        for i in range(size):
            counts[m, i] = 0


@kernel
def _describe(queue: Array, arguments: tuple[Any, ...]) -> None:
    """Write raw `histograms` if `norm` is `RAW`, and features into `plane` otherwise."""
    plane, first, histograms, wanted, pixels, grids, bands, share_table = arguments[:8]
    colours, taps, digits, tables, bins, margin, code_type, norm = arguments[8:]
    widest, padded = wanted.shape[1] + 2, -(-bins // BINS) * BINS
    room = (MAX_CELL + 2 * margin) * (RUN_PIXELS + 2 * margin) + PIXELS
    strip, codes = np.zeros(3 * room, np.int16), np.empty((3, len(digits), room), code_type.dtype)
    blocks, votes = np.empty(widest, np.bool_), np.zeros(RUN_PIXELS * padded, np.int64)
    counts = np.empty((2, len(digits), widest * padded), np.uint32)  # cell x is at x + 1, and rows take turns
    features = np.empty(padded, np.uint8)
    while True:
        piece = take(queue)
        if piece >= len(bands):
            break
        grid, top, end = grids[bands[piece, 0]], bands[piece, 1], bands[piece, 2]
        cell, columns, left, shares = grid[3], grid[5], grid[7], share_table[grid[3], : grid[3]]
        whole = len(colours) * 4.0 * cell**4
        rows_that_fit = 0xFFFF // (len(colours) * 2 * cell**2 * (cell + cell % 2))  # in a 16-bit field
        for row in range(top, end + 1):
            if not mark_blocks(wanted, grid, max(row - 1, top), min(row + 1, end), 0, blocks):
                continue
            upper, lower = counts[row & 1], counts[~row & 1]
            _clear(lower, (columns + 2) * padded)
            start, stop = next_run(blocks, 0, grid)
            while start < stop:
                stride = load_strip(pixels, grid, row, start, stop, margin, colours, strip)
                for colour in range(len(colours)):
                    corner = (colour * (cell + 2 * margin) + margin) * stride + margin
                    _code(strip, corner, cell * stride, stride, taps, digits, codes[colour])
                for m in range(len(digits)):
                    for y in range(cell):
                        for colour in range(len(colours)):
                            _vote(
                                codes[colour, m, y * stride :],
                                tables[m],
                                shares,
                                y,
                                stop - start,
                                padded,
                                votes,
                            )
                        if y + 1 == cell or (y + 1) % rows_that_fit == 0:
                            at = start * padded
                            _spread(votes, (stop - start) * padded, padded, upper[m, at:], lower[m, at:])
                start, stop = next_run(blocks, stop, grid)
            y = grid[6] + row - 1
            if row > top and norm == RAW:
                _copy(upper, columns, bins, histograms[y, left:])
            elif row > top:
                _write(
                    upper,
                    wanted[y, left : left + columns],
                    bins,
                    whole,
                    norm,
                    features,
                    plane[y, left:],
                    first,
                )


@team
def _describe_together(threads: int, queue: Array, arguments: tuple[Any, ...]) -> None:
    for _ in prange(threads):
        _describe(queue, arguments)


def _pattern(colours: Tensor, taps: Tensor, digits: Tensor, tables: Tensor, bins: int) -> tuple[Any, ...]:
    code_type = np.empty(0, np.uint16 if tables.shape[1] <= 2**16 else np.uint32)
    return *(as_array(table) for table in (colours, taps, digits, tables)), bins, margin_of(taps), code_type


def pattern_histograms(
    pixels: Tensor,
    grids: Tensor,
    shape: list[int],
    colours: Tensor,
    taps: Tensor,
    digits: Tensor,
    tables: Tensor,
    bins: int,
    bilinear: bool,
) -> Tensor:
    histograms = torch.zeros(*shape, len(tables) * bins, dtype=torch.int32)
    work = np.ones(shape, np.bool_), pixels, grids, bands_of(grids), share_table(bilinear)
    _describe_together(NO_PLANE, 0, histograms, *work, *_pattern(colours, taps, digits, tables, bins), RAW)
    return histograms


def pattern_features(
    plane: Tensor,
    first: int,
    wanted: Tensor,
    pixels: Tensor,
    grids: Tensor,
    colours: Tensor,
    taps: Tensor,
    digits: Tensor,
    tables: Tensor,
    bins: int,
    bilinear: bool,
    norm: str,
) -> None:
    work = wanted, pixels, grids, bands_of(grids), share_table(bilinear)
    _describe_together(
        plane, first, NO_COUNTS, *work, *_pattern(colours, taps, digits, tables, bins), NORMS.index(norm)
    )
