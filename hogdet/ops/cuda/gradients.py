"""Ballots for the directions of gradients, and block normalisation straight to bytes."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import gradients
from hogdet.ops.cuda.cells import CHUNK, Ballots, my_cells, vote, write_features
from hogdet.ops.cuda.launch import clamp, launch

DIRECTIONS, HALF = tl.constexpr(gradients.DIRECTIONS), tl.constexpr(gradients.DIRECTIONS // 2)
SLOPE_BITS, MAGNITUDE_STEPS = tl.constexpr(gradients.SLOPE_BITS), tl.constexpr(gradients.MAGNITUDE_STEPS)
CAP, ENERGY_FLOOR = tl.constexpr(gradients.CAP), tl.constexpr(gradients.ENERGY_FLOOR)
CELLS = 16  # normalised by one program


@triton.jit
def strongest_gradient(image, height, width, y, x):
    """int32 (dx, dy) and fixed-point magnitude at (y, x), as the definition gives them. Edges repeat."""
    row, above, below = clamp(y, height) * width, clamp(y - 1, height) * width, clamp(y + 1, height) * width
    column, left, right = clamp(x, width), clamp(x - 1, width), clamp(x + 1, width)
    best_dx, best_dy, best = 0, 0, -1
    for _ in tl.static_range(3):
        dx = tl.load(image + (row + right)).to(tl.int32) - tl.load(image + (row + left)).to(tl.int32)
        dy = tl.load(image + (below + column)).to(tl.int32) - tl.load(image + (above + column)).to(tl.int32)
        squared = dx * dx + dy * dy
        best_dx, best_dy = tl.where(squared > best, dx, best_dx), tl.where(squared > best, dy, best_dy)
        best = tl.maximum(squared, best)
        image += height * width
    return best_dx, best_dy, (tl.sqrt_rn(best.to(tl.float32)) * MAGNITUDE_STEPS + 0.5).to(tl.int32)


@triton.jit
def _cast(out, mask, image, height, width, y, x, tensors, SLOPES: tl.constexpr):
    dx, dy, magnitude = strongest_gradient(image, height, width, y, x)
    steep = 0
    for k in tl.static_range(len(SLOPES)):
        steep += (tl.abs(dy) << SLOPE_BITS > tl.abs(dx) * SLOPES[k]).to(tl.int32)
    for k in tl.static_range(2):
        upper = tl.where(dx < k, -steep + HALF, steep)
        tl.store(out + k * CHUNK, tl.where((dy < 0) & (upper > 0), -upper + DIRECTIONS, upper), mask)
    tl.store(out + 2 * CHUNK, magnitude & -64, mask)  # in two parts, as a magnitude has more bits than fp16
    tl.store(out + 3 * CHUNK, magnitude & 63, mask)


def _histograms(pixels: Tensor, grids: Tensor, wanted: Tensor, zeroed: bool = False) -> Tensor:
    ballots = Ballots(_cast, (), gradients.SLOPES, codes=1, each=2, weights=2)
    return vote(pixels, grids, wanted, ballots, gradients.DIRECTIONS, bilinear=True, zeroed=zeroed)


def orientation_histograms(pixels: Tensor, grids: Tensor, shape: list[int]) -> Tensor:
    return _histograms(pixels, grids, pixels.new_ones(shape, dtype=torch.bool), zeroed=True)


@triton.jit
def _unsigned(signed, mask):
    return tl.load(signed, mask, other=0).to(tl.float32) + tl.load(signed + HALF, mask, other=0).to(tl.float32)


@triton.jit
def _block_scale(own, chosen, down, right):
    """What normalises the 2x2 block that reaches `down` and `right` positions from each cell."""
    lanes = tl.arange(0, 64)[None, :]
    neighbour, direction = lanes // 32 * down + lanes // 16 % 2 * right, lanes % 16
    unsigned = _unsigned(own + neighbour * DIRECTIONS + direction, chosen & (direction < HALF))
    return tl.rsqrt(tl.sum(unsigned * unsigned, 1) + ENERGY_FLOOR)[:, None]


@triton.jit(do_not_specialize=["count", "depth", "first", "stride"])
def _describe(plane, wanted, count, depth, first, histograms, stride, DIM: tl.constexpr, CELLS: tl.constexpr):
    SIGNED: tl.constexpr = DIRECTIONS if DIM == 31 else 0
    TEXTURED: tl.constexpr = DIRECTIONS if DIM == 31 else HALF
    cells, chosen = my_cells(plane, wanted, count, depth, CELLS)
    own, out = histograms + cells * DIRECTIONS, plane + cells * depth + first
    lanes = tl.arange(0, 32)[None, :]
    used = chosen & (lanes < SIGNED + HALF)
    values = tl.load(own + lanes, chosen & (lanes < SIGNED), other=0).to(tl.float32)
    values += _unsigned(own + lanes - SIGNED, used & (lanes >= SIGNED))
    features = tl.zeros_like(values)
    for block in tl.static_range(4):
        scale = _block_scale(own, chosen, stride * (1 - block % 2 * 2), 1 - block // 2 * 2)
        capped = tl.minimum(values * scale, CAP)
        if DIM == 36:
            write_features(out + block * HALF + lanes, capped, used)
        else:
            texture = tl.sum(tl.where(lanes < TEXTURED, capped, 0.0), 1)[:, None] / TEXTURED**0.5
            features += tl.where(lanes == SIGNED + HALF + block, texture, capped / 2)
    if DIM != 36:
        write_features(out + lanes, features, chosen & (lanes < DIM))


def gradient_features(plane: Tensor, first: int, wanted: Tensor, pixels: Tensor, grids: Tensor, dim: int) -> None:
    cells = plane, wanted.contiguous(), wanted.numel(), plane.shape[2], first
    histograms = _histograms(pixels, grids, wanted)
    launch(_describe, (triton.cdiv(wanted.numel(), CELLS),), *cells, histograms, wanted.shape[1], dim, CELLS)
