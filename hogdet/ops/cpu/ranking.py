"""Ranking by NumPy's vectorised sort of integers, over just the rows that score well enough."""

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.cpu.launch import Array, as_array, kernel


@kernel
def _keys(scores: Array, groups: Array, least: float, order: Array, starts: Array) -> int:
    """Start `order` with a key for each row that is alive, and end it with the other rows. Counts those alive."""
    alive, dead = 0, len(scores)
    for n in range(len(scores) - 1, -1, -1):
        if scores[n] > np.float32(least):
            bits = np.int64(np.float32(np.float32(0) - scores[n]).view(np.int32))
            order[alive] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | n
            starts[groups[n]] += 1
            alive += 1
        else:
            dead -= 1
            order[dead] = n
    return alive


@kernel
def _regroup(keys: Array, groups: Array, order: Array, starts: Array) -> None:
    for group in range(1, len(starts)):
        starts[group] += starts[group - 1]
    for key in keys[::-1]:
        row = key & 0xFFFFFFFF
        starts[groups[row]] -= 1
        order[starts[groups[row]]] = row


def rank(scores: Tensor, groups: Tensor, count: int, least: float) -> tuple[Tensor, Tensor]:
    order, starts, owners = np.empty(len(scores), np.int64), np.zeros(count + 1, np.int64), as_array(groups)
    alive = _keys(as_array(scores), owners, least, order, starts)
    _regroup(np.sort(order[:alive]), owners, order, starts)
    return torch.from_numpy(order), torch.from_numpy(starts)
