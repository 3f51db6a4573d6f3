"""Resizing with a pixel's three channels side by side in one 64-bit word."""

import itertools
from typing import Any

import numpy as np
from torch import Tensor

from hogdet.ops.cpu.launch import Array, as_array, helper, take, team
from hogdet.ops.cpu.simd import cast, load, store
from hogdet.ops.resizing import TAPS, WEIGHT_BITS

LANES = 32
FIELD = 21  # bits for each channel
HALF = (1 << 2 * WEIGHT_BITS - 1) * (1 | 1 << FIELD | 1 << 2 * FIELD)
BAND = 128  # rows in one piece of work


@helper
def _taps(index: int, old: int, size: int, weights: Array) -> int:
    """Fill the weights of one new row or column, and return the first old one that they apply to."""
    half, centre = max(old, size), (2 * index + 1) * old
    first = int(np.floor((centre - half) / (2 * size)))
    before = -(1 << WEIGHT_BITS - 1)
    for tap in range(TAPS):
        edge = min(2 * size * (first + tap + 1) - centre, half)
        rounded = np.sign(edge) * int(((abs(edge) << WEIGHT_BITS) + half) / (2 * half))
        weights[tap], before = rounded - before, rounded
    return first


@helper
def _blend_rows(pixels: Array, job: Array, y: int, down: Array, wide: Array) -> None:
    """Pack new row `y`, still at its old width, into `wide[1:]`, and repeat its end pixels."""
    offset, height, width = job[0], job[1], job[2]
    first = _taps(y, height, job[4], down)
    a, b, c = max(first, 0) * width, min(first + 1, height - 1) * width, min(first + 2, height - 1) * width
    wa, wb, wc, plane = down[0], down[1], down[2], height * width

    def blend(at: int) -> Array:
        top, middle = (
            cast(load(pixels, at + a, LANES), np.uint16),
            cast(load(pixels, at + b, LANES), np.uint16),
        )
        return cast(top * wa + middle * wb + cast(load(pixels, at + c, LANES), np.uint16) * wc, np.int64)

    for x in range(0, width, LANES):
        at = offset + x
        store(wide, 1 + x, blend(at) | blend(at + plane) << FIELD | blend(at + 2 * plane) << 2 * FIELD)
    wide[0] = wide[1]
    wide[width + 1] = wide[width + 2] = wide[width]


@helper
def _blend_columns(wide: Array, columns: Array, width: int, narrow: Array) -> None:
    for x in range(width):
        at = np.uint64(columns[x, TAPS])
        left, middle, right = wide[at], wide[at + np.uint64(1)], wide[at + np.uint64(2)]
        narrow[x] = left * columns[x, 0] + middle * columns[x, 1] + right * columns[x, 2] + HALF


@helper
def _unpack(narrow: Array, width: int, pixels: Array, start: int, plane: int) -> None:
    for channel in range(3):
        shift, row = FIELD * channel + 2 * WEIGHT_BITS, start + channel * plane
        if width < LANES:
            for x in range(width):
                pixels[row + x] = narrow[x] >> shift
        else:
            for x in range(0, width, LANES):
                x = min(x, width - LANES)
                store(pixels, row + x, load(narrow, x, LANES) >> shift)


@team
def _resize(queue: Array, arguments: tuple[Array, Array], _last: Any) -> None:
    pixels, jobs = arguments
    widest = 0
    for job in jobs:
        widest = max(widest, job[2], job[5])
    wide, narrow = np.empty(widest + 2 * LANES, np.int64), np.empty(widest, np.int64)
    columns, down = np.empty((widest, TAPS + 1), np.int32), np.empty(TAPS, np.int32)
    mine, piece = take(queue), 0
    for job in jobs:
        offset, height, width, ready = job[3], job[4], job[5], False
        for top in range(0, height, BAND):
            if piece == mine:
                for x in range(0 if ready else width):
                    columns[x, TAPS] = _taps(x, job[2], width, columns[x]) + 1
                ready = True
                for y in range(top, min(top + BAND, height)):
                    _blend_rows(pixels, job, y, down, wide)
                    _blend_columns(wide, columns, width, narrow)
                    _unpack(narrow, width, pixels, offset + y * width, height * width)
                mine = take(queue)
            piece += 1


def resize(pixels: Tensor, jobs: Tensor, rounds: list[int]) -> None:
    memory, table = as_array(pixels), as_array(jobs)
    for first, end in itertools.pairwise([0, *rounds]):
        _resize(memory, table[first:end])
