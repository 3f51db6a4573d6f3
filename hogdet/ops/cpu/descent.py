"""A step's direction and length, one problem after another. Both are cheap beside a product with the examples."""

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.cpu.launch import Array, as_array, helper, kernel
from hogdet.ops.cpu.simd import cast, load, splat, store, total
from hogdet.ops.descent import HISTORY, MAX_LENGTH, NEWTON_STEPS, TINY

LANES = 16


@helper
def dot(a: Array, b: Array) -> float:
    """The product of `a`, whose length is a multiple of `LANES`, with the start of `b`."""
    sums = splat(np.float32(0), LANES)
    for i in range(0, len(a), LANES):
        sums = sums + load(a, i, LANES) * cast(load(b, i, LANES), np.float32)
    return total(sums)


@helper
def _add(target: Array, factor: float, values: Array) -> None:
    for i in range(0, len(target), LANES):
        store(target, i, load(target, i, LANES) + load(values, i, LANES) * factor)


@kernel
def _two_loops(history: Array, newest: int, directions: Array) -> None:
    """Turn minus each gradient into its direction."""
    inverses, factors = np.empty(HISTORY), np.empty(HISTORY)
    for b in range(len(directions)):
        direction = directions[b]
        for age in range(HISTORY):
            step, change = history[newest - age, 0, b], history[newest - age, 1, b]
            curvature = dot(step, change)
            inverses[age] = 1 / curvature if curvature > TINY else 0
            factors[age] = inverses[age] * dot(step, direction)
            _add(direction, -factors[age], change)
        direction *= np.float32(1 / max(inverses[0] * dot(history[newest, 1, b], history[newest, 1, b]), 1))
        for age in range(HISTORY - 1, -1, -1):
            step, change = history[newest - age, 0, b], history[newest - age, 1, b]
            _add(direction, factors[age] - inverses[age] * dot(change, direction), step)


def lbfgs_direction(history: Tensor, newest: int, gradient: Tensor) -> Tensor:
    directions = -as_array(gradient)
    flat = directions.reshape(-1, directions.shape[-1])
    _two_loops(as_array(history).reshape(HISTORY, 2, *flat.shape), newest % HISTORY, flat)
    return torch.from_numpy(directions)


@helper
def _length(forces: Array, costs: Array, penalty: Array, rates: Array, start: float, bend: float) -> float:
    length, low, high = 1.0, 0.0, MAX_LENGTH
    for _ in range(NEWTON_STEPS):
        slope, curvature = start + length * bend, bend
        for m in range(len(forces)):
            fall = penalty[m] * rates[m]
            multiplier = min(max(forces[m] - np.float32(length) * fall, np.float32(0)), costs[m])
            slope -= multiplier * rates[m]
            curvature += fall * rates[m] * np.float32((multiplier > 0) & (multiplier < costs[m]))
        low, high = (length, high) if slope < 0 else (low, length)
        newton = length - slope / (curvature + TINY)
        length = newton if low <= newton <= high else np.sqrt(low * high) if low > 0 else high / 8
    return length


@kernel
def _search(
    forces: Array, costs: Array, penalty: Array, rates: Array, weights: Array, direction: Array, decay: Array
) -> tuple[Array, Array, Array]:
    lengths, after, lowered = np.empty(len(forces), np.float32), np.empty_like(forces), np.empty_like(forces)
    zero = np.float32(0)
    for b in range(len(forces)):
        decayed = decay[b] * direction[b]
        start, bend = dot(decayed, weights[b]), dot(decayed, direction[b])
        lengths[b] = _length(forces[b], costs[b], penalty[b], rates[b], start, bend)
        for m in range(forces.shape[1]):
            after[b, m] = forces[b, m] - lengths[b] * (penalty[b, m] * rates[b, m])
            lowered[b, m] = min(max(forces[b, m], zero), costs[b, m]) - min(max(after[b, m], zero), costs[b, m])
    return lengths, after, lowered


def hinge_line_search(
    forces: Tensor, costs: Tensor, penalty: Tensor, rates: Tensor, weights: Tensor, direction: Tensor, decay: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    arrays = map(as_array, (forces, costs, penalty, rates, weights, direction, decay))
    found = _search(*(array.reshape(-1, array.shape[-1]) for array in arrays))
    lengths, after, lowered = (torch.from_numpy(array.reshape(*forces.shape[:-1], -1)) for array in found)
    return lengths, after, lowered
