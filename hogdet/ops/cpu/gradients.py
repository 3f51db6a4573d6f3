"""HOG, from pixels to normalised cells in one pass over each band of rows."""

import math
from typing import Any

import numpy as np
import torch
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
from hogdet.ops.cpu.launch import Array, helper, take, team
from hogdet.ops.cpu.simd import cast, load, splat, sqrt, store, total, where
from hogdet.ops.gradients import CAP, DIRECTIONS, ENERGY_FLOOR, MAGNITUDE_STEPS, SLOPE_BITS, SLOPES
from hogdet.ops.patterns import ONE

LANES = 16
DOWN, UP = DIRECTIONS, DIRECTIONS + 1  # vertical gradients wait here to be split between two directions
SLOTS = DIRECTIONS + 2
RGB = ONE * np.eye(3, dtype=np.int64)
SIGNED = (np.arange(32) < 18).astype(np.float32)
UNSIGNED = (np.arange(32) < 27).astype(np.float32) - SIGNED
STRIP = (MAX_CELL + 2) * (RUN_PIXELS + 2)


@helper
def gradient_ballots(strip: Array, stride: int, cell: int, margin: int, slots: Array, magnitudes: Array) -> None:
    """Each pixel's slot and magnitude, laid out with the strip's stride."""

    def gradient(at: int) -> tuple[Any, Any, Any]:
        dx = cast(load(strip, at + 1, LANES) - load(strip, at - 1, LANES), np.int32)
        dy = cast(load(strip, at + stride, LANES) - load(strip, at - stride, LANES), np.int32)
        return dx, dy, dx * dx + dy * dy

    zero = splat(np.int32(0), LANES)
    for i in range(0, cell * stride, LANES):
        dx, dy, squared = gradient(i + margin * (stride + 1))
        for channel in range(1, 3):
            x, y, other = gradient(i + margin * (stride + 1) + channel * (cell + 2 * margin) * stride)
            stronger = other > squared
            dx, dy, squared = where(stronger, x, dx), where(stronger, y, dy), where(stronger, other, squared)
        run, rise = where(dx < 0, zero - dx, dx), where(dy < 0, zero - dy, dy) << SLOPE_BITS
        slot = zero
        for slope in SLOPES:
            slot = where(rise > run * slope, slot + 1, slot)
        slot = where(dx < 0, zero + DIRECTIONS // 2 - slot, slot)
        slot = where((dy < 0) & (slot > 0), zero + DIRECTIONS - slot, slot)
        store(slots, i, where(run > 0, slot, where(dy < 0, zero + UP, DOWN)))
        store(magnitudes, i, sqrt(cast(squared, np.float32)) * MAGNITUDE_STEPS + 0.5)


@helper
def vote_magnitudes(
    slots: Array, magnitudes: Array, stride: int, shares: Array, blocks: int, size: int, votes: Array
) -> None:
    """Add a run's votes to `votes[cell * size + slot]`: the upper cell's in the low half, the lower's above."""
    cell = len(shares)
    for y in range(cell):
        both = 2 * cell - shares[y] | shares[y] << 32
        for x in range(cell):
            near, far = both * (2 * cell - shares[x]), both * shares[x]
            for block in range(blocks):
                pixel = np.uint64(y * stride + x + block * cell)
                at, magnitude = block * size + slots[pixel], magnitudes[pixel]
                votes[np.uint64(at)] += near * magnitude
                votes[np.uint64(at + size)] += far * magnitude


@helper
def _finish_row(votes: Array, columns: int, counts: Array, energy: Array) -> None:
    """Move the upper cells' votes to `counts`, and make the lower cells the upper ones."""
    for i in range(0, (columns + 2) * SLOTS, LANES):
        both = load(votes, i, LANES)
        store(counts, i, both << 1)
        store(votes, i, both >> 32)
    for x in range(1, columns + 1):
        down, up = counts[x, DOWN] >> 1, counts[x, UP] >> 1
        squares = np.float32(0)
        for d in range(9):
            unsigned = np.float32(counts[x, d] + counts[x, d + 9] + (down + up if 4 <= d <= 5 else 0))
            squares += unsigned * unsigned
        energy[x] = squares
        counts[x, 4] += down
        counts[x, 5] += down
        counts[x, 13] += up
        counts[x, 14] += up


@helper
def block_scales(above: Array, below: Array, columns: int, scales: Array) -> None:
    """Fill `scales` with what normalises each 2x2 block, given the energies of two rows of cells."""
    for x in range(columns + 1):
        energy = (above[x] + above[x + 1]) + (below[x] + below[x + 1]) + np.float32(ENERGY_FLOOR)
        scales[x] = np.float32(1) / np.sqrt(energy)


@helper
def _normalise(counts: Array, x: int, above: Array, below: Array, dim: int, out: Array) -> None:
    """Put cell `x`'s features in `out`, as bytes, given the scales of the blocks above and below it."""
    at, signed, unsigned = x * SLOTS, load(SIGNED, 0, 32), load(UNSIGNED, 0, 32)
    folded = load(counts, at - 18, 32) + load(counts, at - 9, 32)
    values = cast(load(counts, at, 32), np.float32) * signed + cast(folded, np.float32) * unsigned
    textured, weight = (signed, 255 / math.sqrt(18)) if dim == 31 else (unsigned, 255 / 3)

    def capped(scale: float) -> Any:
        return where(values * scale < CAP, values * scale, CAP)

    blocks = capped(below[x]), capped(above[x]), capped(below[x - 1]), capped(above[x - 1])
    if dim == 36:
        for b in range(4):
            store(out, 64, blocks[b] * 255 + 0.5)
            store(out, 9 * b, load(out, 64 + 18, 16))
        return
    store(out, 0, (blocks[0] + blocks[1] + blocks[2] + blocks[3]) * 127.5 + 0.5)
    for b in range(4):
        out[27 + b] = np.int32(total(blocks[b] * textured) * weight + 0.5)


@team
def _describe(queue: Array, arguments: tuple[Any, ...], _last: Any) -> None:
    """Write raw `histograms` if `dim` is 0, and features into `plane` otherwise."""
    plane, first, histograms, wanted, pixels, grids, bands, share_table, dim = arguments
    widest, halo = wanted.shape[1] + 4, 1 if dim else 0
    strip = np.zeros(3 * STRIP + 64, np.int16)
    slots, magnitudes = np.empty(STRIP, np.uint8), np.empty(STRIP, np.uint16)
    blocks, votes = np.empty(widest, np.bool_), np.empty(widest * SLOTS, np.int64)
    counts = np.zeros((2, widest, SLOTS), np.int32)  # cell x is at x + 1, and rows take turns
    energy, scales = np.zeros((2, widest), np.float32), np.zeros((2, widest), np.float32)
    features = np.empty(96, np.uint8)
    while True:
        piece = take(queue)
        if piece >= len(bands):
            break
        grid, top, end = grids[bands[piece, 0]], bands[piece, 1], bands[piece, 2]
        cell, columns, left, shares = grid[3], grid[5], grid[7], share_table[grid[3], : grid[3]]
        votes[: (columns + 3) * SLOTS] = 0
        for row in range(top - halo, end + 1 + halo):
            if not mark_blocks(wanted, grid, max(row - 1 - halo, top), min(row + 1 + halo, end), halo, blocks):
                votes[: (columns + 3) * SLOTS] = 0
                continue
            start, stop = next_run(blocks, 0, grid)
            while start < stop:
                stride = load_strip(pixels, grid, row, start, stop, 1, RGB, strip)
                gradient_ballots(strip, stride, cell, 1, slots, magnitudes)
                vote_magnitudes(slots, magnitudes, stride, shares, stop - start, SLOTS, votes[start * SLOTS :])
                start, stop = next_run(blocks, stop, grid)
            new, old, y = row & 1, ~row & 1, row - 1 - halo
            _finish_row(votes, columns, counts[new], energy[new])
            block_scales(energy[old], energy[new], columns, scales[new])
            if y >= top and dim:
                mask, cells = wanted[grid[6] + y, left : left + columns], plane[grid[6] + y, left:]
                _write(counts[old], scales[old], scales[new], mask, dim, features, cells, first)
            elif y >= top:
                _copy(counts[new], columns, histograms[grid[6] + y, left:])


@helper
def _write(
    counts: Array, above: Array, below: Array, wanted: Array, dim: int, features: Array, cells: Array, first: int,
) -> None:  # fmt: skip
    for x in range(len(wanted)):
        if wanted[x]:
            _normalise(counts, x + 1, above, below, dim, features)
            copy_bytes(features, 18 if dim == 13 else 0, cells, x * cells.shape[1] + first, dim)
            cells[x, -1] = 255


@helper
def _copy(counts: Array, columns: int, cells: Array) -> None:
    for x in range(columns):
        for d in range(DIRECTIONS):
            cells[x, d] = counts[x + 1, d]


def orientation_histograms(pixels: Tensor, grids: Tensor, shape: list[int]) -> Tensor:
    histograms = torch.zeros(*shape, DIRECTIONS, dtype=torch.int32)
    everywhere = np.ones(shape, np.bool_)
    _describe(NO_PLANE, 0, histograms, everywhere, pixels, grids, bands_of(grids), share_table(True), 0)
    return histograms


def gradient_features(plane: Tensor, first: int, wanted: Tensor, pixels: Tensor, grids: Tensor, dim: int) -> None:
    _describe(plane, first, NO_COUNTS, wanted, pixels, grids, bands_of(grids), share_table(True), dim)
