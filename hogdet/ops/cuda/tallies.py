# mypy: allow-untyped-defs
"""Stumps: a program for each feature. It compares every value with every level, so no two lanes share a sum."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import tallies
from hogdet.ops.cuda.launch import launch

LEVELS, SMOOTHING = tl.constexpr(tallies.LEVELS), tl.constexpr(tallies.SMOOTHING)
EXAMPLES = tl.constexpr(128)  # read at a time


@triton.jit
def _weights_up_to(values, weights, start, stop):
    """`[LEVELS]` the weight of those of some examples whose values are at most each level."""
    sums = tl.zeros((LEVELS, EXAMPLES), tl.int32)
    for first in range(start, stop, EXAMPLES):
        n = first + tl.arange(0, EXAMPLES)
        theirs = tl.load(values + n, n < stop, other=0).to(tl.int32)
        weight = tl.load(weights + n, n < stop, other=0)
        sums += tl.where(theirs[None, :] <= tl.arange(0, LEVELS)[:, None], weight[None, :], 0)
    return tl.sum(sums, 1)


@triton.jit
def _side(good, bad):
    """The leaf that fits these weights of positives and negatives, and its gain."""
    total = (good - bad).to(tl.float64)
    leaf = total / ((good + bad).to(tl.float64) + SMOOTHING)
    return leaf, total * leaf


@triton.jit(do_not_specialize=["positives", "count"])
def _fit(gains, levels, leaves, values, weights, positives, count):
    feature = tl.program_id(0).to(tl.int64)
    good = _weights_up_to(values + feature * count, weights, 0, positives)
    bad = _weights_up_to(values + feature * count, weights, positives, count)
    lower, lower_gain = _side(good, bad)
    upper, upper_gain = _side(tl.max(good) - good, tl.max(bad) - bad)
    level = tl.arange(0, LEVELS) + 1
    gain = tl.where(level < LEVELS, lower_gain + upper_gain, -1.0)
    most = tl.max(gain)
    best = tl.min(tl.where(gain == most, level, LEVELS))
    tl.store(gains + feature, most)
    tl.store(levels + feature, best)
    tl.store(leaves + 2 * feature, tl.sum(tl.where(level == best, lower, 0.0)))
    tl.store(leaves + 2 * feature + 1, tl.sum(tl.where(level == best, upper, 0.0)))


def best_stumps(values: Tensor, weights: Tensor, positives: int) -> tuple[Tensor, Tensor, Tensor]:
    gains = values.new_empty(len(values), dtype=torch.float32)
    levels = values.new_empty(len(values), dtype=torch.int64)
    leaves = gains.new_empty(len(values), 2)
    inputs = values.contiguous(), weights.contiguous(), positives, len(weights)
    launch(_fit, (len(values),), gains, levels, leaves, *inputs, enable_fp_fusion=False)
    return gains, levels, leaves
