"""Each program owns a block of points. Products of bytes are exact, and votes are integers, so no order matters."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import descriptors
from hogdet.ops.cuda.launch import launch, my_block

LENGTH, BINS = tl.constexpr(descriptors.LENGTH), tl.constexpr(descriptors.BINS)
LINE = tl.constexpr(descriptors.SIDE * descriptors.BINS)  # values that are adjacent in the plane
ENERGY, FLAT = tl.constexpr(float(descriptors.NORM**2)), tl.constexpr(descriptors.FLAT)
POINTS, WORDS, VOTES = tl.constexpr(32), tl.constexpr(64), tl.constexpr(512)
FARTHEST = tl.constexpr(2**62)


@triton.jit(do_not_specialize=["count", "width"])
def _describe(out, plane, points, count, width):
    n, k = my_block(POINTS)[:, None], tl.arange(0, LENGTH)[None, :]
    cells = tl.load(points + n, n < count, other=0) + k // LINE * width
    values = tl.load(plane + cells * BINS + k % LINE, n < count, other=0.0)
    roots = tl.sqrt(values * (ENERGY / (tl.sum(values, 1)[:, None] + FLAT)))
    tl.store(out + n * LENGTH + k, tl.minimum(tl.floor(roots + 0.5), 255.0), n < count)


def root_sift(plane: Tensor, points: Tensor) -> Tensor:
    out = plane.new_empty(len(points), LENGTH.value)
    inputs = plane.contiguous(), points.contiguous()
    launch(_describe, (triton.cdiv(len(out), POINTS.value),), out, *inputs, len(out), plane.shape[1])
    return out


@triton.jit(do_not_specialize=["count", "vocabulary", "matches"])
def _match(out, descriptors, words, count, vocabulary, matches):
    """A key is a distance above a word's index. Each turn finds the least key beyond that of the turn before."""
    n, k = my_block(POINTS), tl.arange(0, LENGTH)
    mine = tl.load(descriptors + n[:, None] * LENGTH + k[None, :], n[:, None] < count, other=0.0).to(tl.float16)
    before = tl.full((POINTS,), -FARTHEST, tl.int64)
    for turn in range(matches):
        least = tl.full((POINTS,), FARTHEST, tl.int64)
        for first in range(0, vocabulary, WORDS):
            index = first + tl.arange(0, WORDS)[None, :]
            some = tl.load(words + index * LENGTH + k[:, None], index < vocabulary, other=0).to(tl.float32)
            distances = tl.sum(some * some, 0)[None, :] - 2 * tl.dot(mine, some.to(tl.float16))
            keys = (distances.to(tl.int64) << 32) + index
            keys = tl.where((index < vocabulary) & (keys > before[:, None]), keys, FARTHEST)
            least = tl.minimum(least, tl.min(keys, 1))
        tl.store(out + n * matches + turn, least & 0x7FFFFFFF, n < count)
        before = least


def nearest_words(descriptors: Tensor, words: Tensor, count: int) -> Tensor:
    out = descriptors.new_empty(len(descriptors), min(count, len(words)), dtype=torch.int64)
    inputs = descriptors.contiguous(), words.contiguous()
    launch(_match, (triton.cdiv(len(out), POINTS.value),), out, *inputs, len(out), len(words), out.shape[1])
    return out


@triton.jit(do_not_specialize=["count", "scales", "matches", "each", "width"])
def _vote(sums, starts, words, offsets, amounts, count, scales, matches, each, width):
    vote = my_block(VOTES)
    real, match = vote < count, vote // each
    entry = tl.load(words + match, real, other=0) * each + vote % each
    scale = tl.load(offsets + 3 * entry, real, other=0).to(tl.int32) + scales // 2
    down, across = tl.load(offsets + 3 * entry + 1, real, other=0), tl.load(offsets + 3 * entry + 2, real, other=0)
    start = tl.load(starts + match // matches * scales + scale, real, other=-1)
    cell = start + down.to(tl.int64) * width + across.to(tl.int64)
    tl.atomic_add(sums + cell, tl.load(amounts + entry, real, other=0), start >= 0, sem="relaxed")


def cast_votes(starts: Tensor, words: Tensor, offsets: Tensor, amounts: Tensor, shape: list[int]) -> Tensor:
    sums, count = amounts.new_zeros(shape), words.numel() * amounts.shape[1]
    inputs = (tensor.contiguous() for tensor in (starts, words, offsets, amounts))
    sizes = count, starts.shape[1], words.shape[1], amounts.shape[1], shape[1]
    launch(_vote, (triton.cdiv(count, VOTES.value),), sums, *inputs, *sizes)
    return sums
