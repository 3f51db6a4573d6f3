"""Ballots for local patterns, and their normalisation straight to bytes.

Taps are compiled in, so that each neighbour is read once however many comparisons use it. Thresholds, colours
and tables are data, so LBP and LTP on one ring share a kernel.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import patterns
from hogdet.ops.cuda.cells import CHUNK, Ballots, my_cells, vote, write_features
from hogdet.ops.cuda.gradients import CAP, ENERGY_FLOOR, MAGNITUDE_STEPS, strongest_gradient
from hogdet.ops.cuda.launch import clamp, launch, triple
from hogdet.ops.tables import memoised
from hogdet.ops.transfers import upload

ONE, ONE_BITS = tl.constexpr(patterns.ONE), tl.constexpr(patterns.ONE_BITS)
VALUES = 1024  # normalised by one program


@triton.jit
def _code(image, height, width, y, x, rule, TAPS: tl.constexpr):
    """Each pixel's code under one rule.

    `TAPS` is flat, as Triton 3.6 cannot nest tuples: whether colours are mixed, then (dy, dx, weight, whether
    it ends a comparison) for each tap.
    """
    MIXED: tl.constexpr = TAPS[0]
    red, green, blue = triple(rule)
    base, high, above = triple(rule + 3)
    low, below = tl.load(rule + 6), tl.load(rule + 7)
    area = height.to(tl.int64) * width
    if not MIXED:
        image += (green + 2 * blue) // ONE * area
    code, difference = 0, 0
    for t in tl.static_range(1, len(TAPS), 4):
        pixel = image + (clamp(y + TAPS[t], height) * width + clamp(x + TAPS[t + 1], width))
        grey = tl.load(pixel).to(tl.int32)
        if MIXED:
            grey = red * grey + green * tl.load(pixel + area) + blue * tl.load(pixel + 2 * area)
            grey = (grey + ONE // 2) >> ONE_BITS
        difference += grey * TAPS[t + 2]
        if TAPS[t + 3]:
            digit = tl.where(difference > high, above, 0) + tl.where(difference < low, below, 0)
            code, difference = code * base + digit, 0
    return code


@triton.jit
def _cast(out, mask, image, height, width, y, x, tensors, TAPS: tl.constexpr):
    rules, tables = tensors
    for plane in range(tl.load(rules)):
        rule = rules + 1 + plane * 9
        code = _code(image, height, width, y, x, rule, TAPS)
        tl.store(out + plane * CHUNK, tl.load(tables + tl.load(rule + 8) + code), mask)


@triton.jit
def _cast_weighted(out, mask, image, height, width, y, x, tensors, TAPS: tl.constexpr):
    _cast(out, mask, image, height, width, y, x, tensors, TAPS)
    _, _, magnitude = strongest_gradient(image, height, width, y, x)
    tl.store(out + tl.load(tensors[0]) * CHUNK, magnitude // MAGNITUDE_STEPS, mask)  # fp16 holds three times this


@memoised
def _compiled(
    colours: np.ndarray, taps: np.ndarray, digits: np.ndarray, codes: int, device: torch.device
) -> tuple[Tensor, tuple[int, ...]]:
    """The rules, and `_code`'s taps. Rules are the number of planes, then each's colour, digits and table start."""
    mixed = any(sorted(mix) != [0, 0, patterns.ONE] for mix in colours.tolist())
    ends = np.diff(taps[:, 0], append=taps[-1, 0] + 1)
    rules = [(*colour, *digit, m * codes) for m, digit in enumerate(digits) for colour in colours]
    flat = np.column_stack([taps[:, 1:], ends]).ravel().tolist()
    return upload(np.append(len(rules), rules).astype(np.int32), device), (mixed, *flat)


def _ballots(colours: Tensor, taps: Tensor, digits: Tensor, tables: Tensor, weighted: bool) -> Ballots:
    mixes, rows = colours.numpy(), digits.numpy()
    rules, constants = _compiled(mixes, taps.numpy(), rows, tables.shape[1], tables.device)
    cast = _cast_weighted if weighted else _cast
    return Ballots(cast, (rules, tables.contiguous()), constants, len(rows), len(mixes), int(weighted))


def pattern_histograms(
    pixels: Tensor, grids: Tensor, shape: list[int],
    colours: Tensor, taps: Tensor, digits: Tensor, tables: Tensor, bins: int, bilinear: bool, weighted: bool = False,
) -> Tensor:  # fmt: skip
    wanted = pixels.new_ones(shape, dtype=torch.bool)
    return vote(pixels, grids, wanted, _ballots(colours, taps, digits, tables, weighted), bins, bilinear, zeroed=True)


@triton.jit(do_not_specialize=["count", "depth", "first", "bins"])
def _describe(
    plane, wanted, count, depth, first, histograms, bins,
    NORM: tl.constexpr, LANES: tl.constexpr, CELLS: tl.constexpr,
):  # fmt: skip
    cells, chosen = my_cells(plane, wanted, count, depth, CELLS)
    lanes = tl.arange(0, LANES)[None, :]
    channels, mask = tl.program_id(1) * bins + lanes, chosen & (lanes < bins)
    counts = tl.load(histograms + cells * tl.num_programs(1) * bins + channels, mask, other=0).to(tl.float32)
    size = tl.sqrt(tl.sum(counts * counts, 1)) if NORM == "l2" else tl.sum(counts, 1)
    shares = counts / tl.maximum(size, 1.0)[:, None]
    if NORM == "log2":
        shares = tl.log2(1 + 63 * shares) / 6
    if NORM == "l1_sqrt":
        shares = tl.sqrt(shares)
    write_features(plane + cells * depth + first + channels, shares, mask)


@triton.jit(do_not_specialize=["count", "depth", "first", "size", "stride"])
def _describe_blocks(
    plane, wanted, count, depth, first, histograms, size, stride, LANES: tl.constexpr, CELLS: tl.constexpr
):
    cells, chosen = my_cells(plane, wanted, count, depth, CELLS)
    lanes = tl.arange(0, LANES)[None, :]
    own, mask = histograms + cells * size + lanes, chosen & (lanes < size)
    counts = tl.load(own, mask, other=0).to(tl.float32)
    for block in tl.static_range(4):
        down, right, squares = stride * (1 - block % 2 * 2), 1 - block // 2 * 2, counts * counts
        for k in tl.static_range(1, 4):
            other = tl.load(own + (k // 2 * down + k % 2 * right) * size, mask, other=0).to(tl.float32)
            squares += other * other
        capped = tl.minimum(counts * tl.rsqrt(tl.sum(squares, 1) + ENERGY_FLOOR)[:, None], CAP)
        write_features(plane + cells * depth + first + block * size + lanes, capped, mask)


def pattern_features(
    plane: Tensor, first: int, wanted: Tensor, pixels: Tensor, grids: Tensor,
    colours: Tensor, taps: Tensor, digits: Tensor, tables: Tensor, bins: int, bilinear: bool, norm: str,
) -> None:  # fmt: skip
    weighted = norm == patterns.BLOCKS
    histograms = vote(pixels, grids, wanted, _ballots(colours, taps, digits, tables, weighted), bins, bilinear)
    size = histograms.shape[2] if weighted else bins  # normalised together
    lanes = triton.next_power_of_2(size)
    tile, programs = (lanes, VALUES // lanes), triton.cdiv(wanted.numel(), VALUES // lanes)
    cells = plane, wanted.contiguous(), wanted.numel(), plane.shape[2], first, histograms, size
    if weighted:
        launch(_describe_blocks, (programs,), *cells, wanted.shape[1], *tile)
    else:
        launch(_describe, (programs, len(digits)), *cells, norm, *tile)
