"""Picking words from a block of products while it is in cache, and voting without a list of the votes."""

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.cpu.launch import Array, as_array, kernel
from hogdet.ops.descriptors import closeness

PIECE = 2048  # descriptors


@kernel
def _highest(values: Array, out: Array) -> None:
    last, best = out.shape[1] - 1, np.empty(out.shape[1], np.float32)
    for n in range(len(values)):
        row, least = values[n], np.float32(-np.inf)
        best[:] = least
        for k in range(len(row)):
            if row[k] > least:
                place = last
                while place > 0 and row[k] > best[place - 1]:
                    best[place], out[n, place] = best[place - 1], out[n, place - 1]
                    place -= 1
                best[place], out[n, place] = row[k], k
                least = best[last]


def nearest_words(descriptors: Tensor, words: Tensor, count: int) -> Tensor:
    out, words = torch.zeros(len(descriptors), min(count, len(words)), dtype=torch.int64), words.float()
    for some, theirs in zip(descriptors.split(PIECE), out.split(PIECE), strict=True):
        _highest(as_array(closeness(some, words).float()), theirs.numpy())
    return out


@kernel
def _vote(sums: Array, width: int, starts: Array, words: Array, offsets: Array, amounts: Array) -> None:
    own = starts.shape[1] // 2
    for n in range(len(starts)):
        if starts[n, own] >= 0:
            for k in words[n]:
                for m in range(offsets.shape[1]):
                    cell = starts[n, own + offsets[k, m, 0]] + offsets[k, m, 1] * width + offsets[k, m, 2]
                    sums[cell] += amounts[k, m]


def cast_votes(starts: Tensor, words: Tensor, offsets: Tensor, amounts: Tensor, shape: list[int]) -> Tensor:
    sums = amounts.new_zeros(shape)
    _vote(sums.numpy().ravel(), shape[1], *map(as_array, (starts, words, offsets, amounts)))
    return sums
