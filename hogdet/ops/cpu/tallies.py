"""Tallies of four features at a time, which share each weight and do not wait for one another."""

from typing import Any

import torch
from numba import prange
from torch import Tensor

from hogdet.ops.cpu.launch import Array, helper, kernel, take, team
from hogdet.ops.tallies import LEVELS

PIECE = 64


@helper
def _add(values: Array, first: int, weights: Array, start: int, stop: int, sums: Array) -> None:
    last = len(values) - 1
    a, b = values[first, start:stop], values[min(first + 1, last), start:stop]
    c, d = values[min(first + 2, last), start:stop], values[min(first + 3, last), start:stop]
    for n, weight in enumerate(weights[start:stop]):
        sums[0, a[n]] += weight
        sums[1, b[n]] += weight
        sums[2, c[n]] += weight
        sums[3, d[n]] += weight


@kernel
def _tally(queue: Array, arguments: tuple[Any, ...]) -> None:
    values, weights, positives, out = arguments
    while True:
        first = take(queue) * PIECE
        if first >= len(values):
            break
        for f in range(first, min(first + PIECE, len(values)), 4):
            _add(values, f, weights, 0, positives, out[0, f:])
            _add(values, f, weights, positives, len(weights), out[1, f:])


@team
def _tally_together(threads: int, queue: Array, arguments: tuple[Any, ...]) -> None:
    for _ in prange(threads):
        _tally(queue, arguments)


def tally(values: Tensor, weights: Tensor, positives: int) -> Tensor:
    out = torch.zeros(2, len(values) + 3, LEVELS, dtype=torch.int32)
    _tally_together(values, weights, positives, out)
    return out[:, : len(values)].transpose(0, 1).contiguous()
