"""The solver's products, straight from the bytes."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from hogdet.ops.cpu.filters import GROUP, check_depth, respond
from hogdet.ops.cpu.launch import Array, as_array, kernel, take, team
from hogdet.ops.cpu.simd import cast, load, store

LANES = 32
CELL = np.ones(2, np.int64)
PIECES = 8  # of work: a fixed number, so that no sum depends on the number of threads


@kernel
def _products(queue: Array, arguments: tuple[Any, ...]) -> None:
    rows, index, weights, units, out = arguments
    while True:
        n = take(queue) * GROUP
        if n >= len(index):
            break
        for k in range(len(weights)):
            respond(rows, weights[k], units[k], CELL, index[n : n + GROUP], out[k, n:])


@team
def _products_together(threads: int, queue: Array, arguments: tuple[Any, ...]) -> None:
    for _ in prange(threads):
        _products(queue, arguments)


def row_products(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    check_depth(rows.shape[1])
    values = as_array(weights.float())
    sizes = np.abs(values)
    # One 32-bit sum takes two of every LANES weights, or of half as many. Rounding at most doubles a weight.
    mass = 4 * sizes.reshape(len(sizes), rows.shape[1] // LANES, LANES).sum(1).max(1)
    steps = np.maximum(sizes.max(1, initial=1e-25) / 32000, mass * (2 * 255 / 2**31))
    words = np.rint(values / steps[:, None]).astype(np.int16)
    out = torch.empty(len(weights), len(index) + GROUP)
    _products_together(rows[:, None], index, words, steps / 255, out)
    return out[:, : len(index)].contiguous()


@kernel
def _sums(queue: Array, arguments: tuple[Any, ...]) -> None:
    rows, index, factors, out = arguments
    width = rows.shape[1]

    def term(n: int, k: int) -> tuple[int, Any]:
        return (index[n] * width, factors[k, n]) if n < len(index) else (0, np.float32(0))

    def values(at: int) -> Any:
        return cast(load(rows, at, LANES), np.float32)

    while True:
        piece = take(queue)
        if piece >= PIECES:
            break
        for n in range(4 * piece, len(index), 4 * PIECES):
            for k in range(len(factors)):
                (a, fa), (b, fb), (c, fc), (d, fd) = (
                    term(n, k),
                    term(n + 1, k),
                    term(n + 2, k),
                    term(n + 3, k),
                )
                sums = out[piece, k]
                for i in range(0, width, LANES):
                    four = values(a + i) * fa + values(b + i) * fb + (values(c + i) * fc + values(d + i) * fd)
                    store(sums, i, load(sums, i, LANES) + four)


@team
def _sums_together(threads: int, queue: Array, arguments: tuple[Any, ...]) -> None:
    for _ in prange(threads):
        _sums(queue, arguments)


def row_sums(rows: Tensor, index: Tensor, factors: Tensor) -> Tensor:
    check_depth(rows.shape[1])
    out = torch.zeros(PIECES, len(factors), rows.shape[1])
    _sums_together(rows, index, factors / 255, out)
    return out.sum(0)
