"""Tallies of four features at a time, which share each weight and do not wait for one another."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.cpu.launch import Array, helper, take, team
from hogdet.ops.tallies import LEVELS, SMOOTHING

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


@helper
def _split(good: Array, bad: Array, leaves: Array) -> tuple[float, int]:
    """The gain and the level of the best stump, given one feature's tallies. It fills in the two `leaves`."""
    total = mass = lower_total = lower_mass = 0.0
    for level in range(LEVELS):
        total += good[level] - bad[level]
        mass += good[level] + bad[level]
    best, best_level = -1.0, 0
    for level in range(LEVELS - 1):
        lower_total += good[level] - bad[level]
        lower_mass += good[level] + bad[level]
        lower = lower_total / (lower_mass + SMOOTHING)
        upper = (total - lower_total) / (mass - lower_mass + SMOOTHING)
        gain = lower_total * lower + (total - lower_total) * upper
        if gain > best:
            best, best_level = gain, level + 1
            leaves[0], leaves[1] = lower, upper
    return best, best_level


@team
def _fit(queue: Array, arguments: tuple[Any, ...], _last: Any) -> None:
    values, weights, positives, gains, levels, leaves = arguments
    good, bad = np.empty((4, LEVELS), np.int32), np.empty((4, LEVELS), np.int32)
    while True:
        start = take(queue) * PIECE
        if start >= len(values):
            break
        for first in range(start, min(start + PIECE, len(values)), 4):
            good[:] = bad[:] = 0
            _add(values, first, weights, 0, positives, good)
            _add(values, first, weights, positives, len(weights), bad)
            for f in range(first, min(first + 4, len(values))):
                gains[f], levels[f] = _split(good[f - first], bad[f - first], leaves[f])


def best_stumps(values: Tensor, weights: Tensor, positives: int) -> tuple[Tensor, Tensor, Tensor]:
    gains = values.new_empty(len(values), dtype=torch.float32)
    levels = values.new_empty(len(values), dtype=torch.int64)
    leaves = gains.new_empty(len(values), 2)
    _fit(values, weights, positives, gains, levels, leaves)
    return gains, levels, leaves
