"""Filter responses as integer dot products: bytes of features times weights rounded to 16 bits."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from hogdet.errors import HogdetError
from hogdet.ops.cells import DEPTH_STEP
from hogdet.ops.cpu.launch import Array, as_array, helper, kernel, take, team
from hogdet.ops.cpu.simd import WORDS, add_pairs, any_set, cast, largest, load, splat, store, total, totals, where
from hogdet.ops.cpu.sparse import MAX_SHARE, maps_if_faster
from hogdet.ops.filters import REACH, SPAN

LANES = 2 * WORDS
GROUP = 8  # positions that share each load of weights
COLUMNS = np.arange(16, dtype=np.float32)  # the distance transform reads this many, and uses SPAN
PIECE = 256  # positions in one piece of work: whole groups
NO_MAPS = np.empty((0, 0), np.float32)


@kernel
def _quantise(filters: Array) -> tuple[Array, Array, float]:
    """int16 weights as fine as 32 bits can sum, what one unit of a sum is worth, and the largest share of nonzeros."""
    weights, units = np.empty(filters.shape, np.int16), np.empty(len(filters), np.float32)
    size, fullest = filters[0].size, 0.0
    for f in range(len(filters)):
        sums = peaks = counts = zero = splat(np.float32(0), LANES)
        for i in range(f * size, (f + 1) * size, LANES):
            values = load(filters, i, LANES)
            values = where(values < 0, zero - values, values)
            sums, peaks = sums + values, where(values > peaks, values, peaks)
            counts = where(values > 0, counts + 1, counts)
        share = total(counts) / size
        # One 32-bit sum takes all of a sparse filter, or two lanes of a dense one. Rounding at most doubles a weight.
        mass = total(sums) if share <= MAX_SHARE else 2 * largest(sums)
        step = max(largest(peaks) / 32000, mass * (2 * 255 / 2**31), 1e-30)
        for i in range(f * size, (f + 1) * size, LANES):
            values = load(filters, i, LANES) * (1 / step)
            store(weights, i, where(values < 0, values - 0.5, values + 0.5))
        units[f], fullest = step / 255, max(fullest, share)
    return weights, units, fullest


def check_depth(depth: int) -> None:
    if depth % DEPTH_STEP:
        raise HogdetError(f"features must come in multiples of {DEPTH_STEP} bytes, not {depth}")


def quantise(filters: Tensor) -> tuple[Array, Array, float]:
    check_depth(filters.shape[3])
    return _quantise(as_array(filters.float()))


@helper
def _respond(plane: Array, weights: Array, unit: float, positions: Array, out: Array) -> None:
    """One filter's responses at `positions`. `out` has room for a whole last group."""
    depth, width, last = plane.shape[2], weights.shape[1] * weights.shape[2], len(positions) - 1

    def start(n: int) -> int:
        return positions[min(n, last)] * depth

    def product(at: int, weight: Any) -> Any:
        return add_pairs(cast(load(plane, at, LANES), np.int32) * weight)

    for n in range(0, len(positions), GROUP):
        a, b, c, d = start(n), start(n + 1), start(n + 2), start(n + 3)
        e, f, g, h = start(n + 4), start(n + 5), start(n + 6), start(n + 7)
        sa = sb = sc = sd = se = sf = sg = sh = splat(np.int32(0), WORDS)
        for y in range(weights.shape[0]):
            for x in range(0, width, LANES):
                w, i = cast(load(weights, y * width + x, LANES), np.int32), y * plane.strides[0] + x
                sa, sb = sa + product(a + i, w), sb + product(b + i, w)
                sc, sd = sc + product(c + i, w), sd + product(d + i, w)
                se, sf = se + product(e + i, w), sf + product(f + i, w)
                sg, sh = sg + product(g + i, w), sh + product(h + i, w)
        store(out, n, cast(totals((sa, sb, sc, sd, se, sf, sg, sh)), np.float32) * unit)


@kernel
def _responses(queue: Array, arguments: tuple[Any, ...]) -> None:
    plane, weights, units, positions, piece, out = arguments
    while True:
        n = take(queue) * piece
        if n >= len(positions):
            break
        for f in range(len(weights)):
            _respond(plane, weights[f], units[f], positions[n : n + piece], out[f, n:])


@team
def _responses_together(threads: int, queue: Array, arguments: tuple[Any, ...]) -> None:
    for _ in prange(threads):
        _responses(queue, arguments)


def filter_responses(plane: Tensor, filters: Tensor, positions: Tensor, piece: int = PIECE) -> Tensor:
    weights, units, share = quantise(filters)
    maps = maps_if_faster(plane, weights, units, share, positions, len(positions))
    if maps is not None:
        return torch.from_numpy(maps.take(as_array(positions), 1))
    out = np.empty((len(filters), len(positions) + GROUP), np.float32)
    _responses_together(plane, weights, units, positions, piece, out)
    return torch.from_numpy(np.ascontiguousarray(out[:, : len(positions)]))


@helper
def _transform(responses: Array, stride: int, cost: Array, anchors: Array, best: Array, moves: Array) -> None:
    """Search around each anchor of a flat map: down all nine columns at once, then across.

    The other columns that are read may hold anything: less an infinite cost, none is ever better.
    """
    columns = load(COLUMNS, 0, 16)
    dx, lowest = columns - REACH, splat(np.float32(-np.inf), 16)
    cost_x = where(columns < SPAN, dx * dx * cost[0] + dx * cost[1], np.inf)
    for n in range(len(anchors)):
        tops, found = lowest, columns
        for y in range(SPAN):
            dy = np.float32(y - REACH)
            row = load(responses, anchors[n] + (y - REACH) * stride - REACH, 16)
            values = row - cost_x - (cost[2] * (dy * dy) + cost[3] * dy)
            better = values > tops
            tops, found = where(better, values, tops), where(better, columns + y * SPAN, found)
        best[n] = top = largest(tops)
        moves[n] = -largest(where(tops < top, lowest, found * -1))


@kernel
def _transform_all(maps: Array, stride: int, costs: Array, anchors: Array, best: Array, moves: Array) -> None:
    for f in range(len(maps)):
        _transform(maps[f], stride, costs[f], anchors[f], best[f], moves[f])


def distance_transform(maps: Tensor, costs: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    best, moves = torch.empty(anchors.shape), torch.empty(anchors.shape, dtype=torch.int64)
    flat = as_array(F.pad(maps.flatten(1).float(), (0, len(COLUMNS))))
    _transform_all(flat, maps.shape[2], *map(as_array, (costs, anchors, best, moves)))
    return best, moves


@helper
def _reachable(anchors: Array, stride: int, marks: Array, positions: Array) -> int:
    """List the positions within reach of any anchor, once each, and count them. `marks` is left clear."""
    ones, count = splat(np.uint8(1), SPAN), 0
    for anchor in anchors:
        for y in range(-REACH, REACH + 1):
            store(marks, anchor + y * stride - REACH, ones)
    for anchor in anchors:
        for y in range(-REACH, REACH + 1):
            row = anchor + y * stride - REACH
            if any_set(load(marks, row, SPAN)):
                for at in range(row, row + SPAN):
                    positions[count] = at
                    count += marks[np.uint64(at)]
                store(marks, row, ones - 1)
    return count


@kernel
def _place(queue: Array, arguments: tuple[Any, ...]) -> None:
    plane, weights, units, maps, costs, anchors, best, moves = arguments
    stride, cells = plane.shape[1], plane.shape[0] * plane.shape[1]
    most = min(cells, anchors.shape[1] * SPAN**2) + GROUP
    marks, responses = np.zeros(cells, np.uint8), np.empty(cells + len(COLUMNS), np.float32)
    positions, found = np.empty(most, np.int64), np.empty(most, np.float32)
    while True:
        f = take(queue)
        if f >= len(weights):
            break
        if len(maps):
            responses = maps[f]
        else:
            count = _reachable(anchors[f], stride, marks, positions)
            _respond(plane, weights[f], units[f], positions[:count], found)
            for n in range(count):
                responses[positions[n]] = found[n]
        _transform(responses, stride, costs[f], anchors[f], best[f], moves[f])


@team
def _place_together(threads: int, queue: Array, arguments: tuple[Any, ...]) -> None:
    for _ in prange(threads):
        _place(queue, arguments)


def place_parts(plane: Tensor, filters: Tensor, costs: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    best, moves = torch.empty(anchors.shape), torch.empty(anchors.shape, dtype=torch.int64)
    weights, units, share = quantise(filters)
    count, reach = 4 * anchors.shape[1], REACH * (plane.shape[1] + 1)  # anchors lie at least two cells apart
    maps = maps_if_faster(plane, weights, units, share, anchors, count, reach)
    _place_together(plane, weights, units, NO_MAPS if maps is None else maps, costs.float(), anchors, best, moves)
    return best, moves
