"""Boosting, with programs for each feature. A tally compares each value with every level, so it needs no atomics."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import tallies
from hogdet.ops.cuda.launch import launch

LEVELS, SMOOTHING = tl.constexpr(tallies.LEVELS), tl.constexpr(tallies.SMOOTHING)
EXAMPLES = tl.constexpr(128)  # read at a time
SUMMED = tl.constexpr(1024)  # examples in one program


@triton.jit(do_not_specialize=["count"])
def _levels(out, table, rows, factors, lows, steps, terms, count):
    feature = tl.program_id(0).to(tl.int64)
    n = tl.program_id(1) * SUMMED + tl.arange(0, SUMMED)
    values = tl.zeros((SUMMED,), tl.float32)
    for k in range(feature * terms, (feature + 1) * terms):
        values += tl.load(table + tl.load(rows + k) * count + n, n < count, other=0.0) * tl.load(factors + k)
    levels = (values - tl.load(lows + feature)) * (1 / tl.load(steps + feature))
    tl.store(out + feature * count + n, tl.minimum(tl.maximum(levels, 0.0), LEVELS - 1).to(tl.int32), n < count)


def feature_levels(table: Tensor, rows: Tensor, factors: Tensor, lows: Tensor, steps: Tensor) -> Tensor:
    count = table.shape[1]
    out = table.new_empty(len(rows), count, dtype=torch.uint8)
    inputs = [tensor.contiguous() for tensor in (table, rows, factors, lows, steps)]
    launch(_levels, (len(rows), triton.cdiv(count, SUMMED.value)), out, *inputs, rows.shape[1], count)
    return out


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
