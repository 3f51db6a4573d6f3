"""Ranking by one sort of 64-bit keys: the group, and then the bits of the score."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops.cuda.launch import launch, my_block
from hogdet.ops.transfers import constant

BLOCK = tl.constexpr(1024)


@triton.jit(do_not_specialize=["rows", "count"], do_not_specialize_on_alignment=["scores", "groups"])
def _keys(keys, scores, groups, rows, count, least):
    n = my_block(BLOCK)
    score = tl.load(scores + n, n < rows, other=0.0)
    bits = score.to(tl.int32, bitcast=True).to(tl.int64)
    place = tl.where(bits < 0, bits & 0x7FFFFFFF, -bits) + 0x7FFFFFFF  # 0.0 and -0.0 tie
    group = tl.where(score > least, tl.load(groups + n, n < rows, other=0).to(tl.int64), count)
    tl.store(keys + n, (group << 32) + tl.where(score > least, place, 0), n < rows)


def rank(scores: Tensor, groups: Tensor, count: int, least: float) -> tuple[Tensor, Tensor]:
    rows = len(scores)
    keys = scores.new_empty(rows, dtype=torch.int64)
    launch(_keys, (-(-rows // BLOCK.value),), keys, scores.contiguous(), groups.contiguous(), rows, count, least)
    keys, order = keys.sort(stable=True)
    return order, torch.searchsorted(keys, constant(np.arange(count + 1) << 32, keys.device))
