# mypy: allow-untyped-defs
"""Filter responses on tensor cores, and the placement of parts.

A single filter would fill one column of a matrix product, so each row of each filter gets its own column.
The cells under a row are consecutive bytes of the plane, which makes the product a plain one. A response is
then the sum of its rows' products, one row of the plane apart.

Weights are rounded to fp16 and sums are fp32. Dividing by 255 comes last, to keep small weights out of the
subnormal range.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import filters as definitions
from hogdet.ops.cells import DEPTH_STEP
from hogdet.ops.cuda.launch import launch, my_block

REACH, SPAN = tl.constexpr(definitions.REACH), tl.constexpr(definitions.SPAN)
SEGMENT = tl.constexpr(128)  # consecutive positions, which are multiplied or skipped together
STEP = tl.constexpr(DEPTH_STEP)  # bytes multiplied at a time
BLOCK = 256  # positions or anchors for one program
DENSE = 4  # with this many positions for each segment, looking for segments to skip does not pay


@triton.jit(do_not_specialize=["cells", "rows", "width"])
def _multiply(products, plane, weights, needed, cells, rows, width, depth, LANES: tl.constexpr):
    if tl.load(needed + tl.program_id(0)) == 0:
        return
    at = my_block(SEGMENT)[:, None]
    row, along = tl.program_id(1) * LANES + tl.arange(0, LANES)[None, :], tl.arange(0, STEP)
    features = plane + at * depth + along[None, :]
    weights += row * width * depth + along[:, None]
    sums = tl.zeros((SEGMENT, LANES), tl.float32)
    for k in range(0, width * depth, STEP):
        under = tl.load(features + k, at + width <= cells, other=0).to(tl.float16)
        sums = tl.dot(under, tl.load(weights + k, row < rows, other=0.0), sums)
    tl.store(products + row.to(tl.int64) * cells + at, sums, (at < cells) & (row < rows))


@triton.jit(do_not_specialize=["count", "cells", "stride", "height", "width"])
def _add_rows(out, products, needed, positions, count, cells, stride, height, width, BLOCK: tl.constexpr):
    n, f = my_block(BLOCK), tl.program_id(1).to(tl.int64)
    at = tl.load(positions + n, n < count, other=0).to(tl.int32)
    asked = (n < count) & (tl.load(needed + at // SEGMENT) != 0)
    fits = (at % stride + width <= stride) & (at + (height - 1) * stride < cells)
    total = tl.zeros((BLOCK,), tl.float32)
    for row in range(height):
        total += tl.load(products + (f * height + row) * cells + at + row * stride, asked & fits, other=0.0)
    tl.store(out + f * count + n, total / 255, asked)


def _needed(plane: Tensor, height: int, centres: Tensor, reach: int) -> Tensor:
    """The segments in which a filter has a row, when it is within `reach` of one of the `centres`."""
    segments = triton.cdiv(plane.shape[0] * plane.shape[1], SEGMENT.value)
    if centres.numel() >= DENSE * segments:
        return plane.new_ones(segments)
    rows = centres.reshape(-1, 1) + torch.arange(-reach, height + reach, device=plane.device) * plane.shape[1]
    ends = torch.cat([rows - reach, rows + reach]).flatten() // SEGMENT.value
    return plane.new_zeros(segments).index_fill_(0, ends.clamp_(max=segments - 1), 1)


def _responses(plane: Tensor, filters: Tensor, positions: Tensor, needed: Tensor) -> Tensor:
    """`[F, N]` responses, which are arbitrary wherever a filter has a row outside the `needed` segments."""
    count, height, width, depth = filters.shape
    cells, rows = plane.shape[0] * plane.shape[1], count * height
    products = plane.new_empty((rows, cells), dtype=torch.float32)
    lanes = min(max(triton.next_power_of_2(rows), 16), 64)
    factors = plane.contiguous(), filters.half().contiguous()
    grid = len(needed), triton.cdiv(rows, lanes)
    launch(_multiply, grid, products, *factors, needed, cells, rows, width, depth, lanes, num_warps=8)

    out = products.new_empty(count, len(positions))
    sizes = len(positions), cells, plane.shape[1], height, width
    grid = triton.cdiv(len(positions), BLOCK), count
    launch(_add_rows, grid, out, products, needed, positions.contiguous(), *sizes, BLOCK)
    return out


def filter_responses(plane: Tensor, filters: Tensor, positions: Tensor) -> Tensor:
    return _responses(plane, filters, positions, _needed(plane, filters.shape[1], positions, reach=0))


@triton.jit
def _cost(weights, step):
    return tl.load(weights) * (step * step) + tl.load(weights + 1) * step


@triton.jit(do_not_specialize=["count", "cells", "stride"])
def _transform(scores, moves, maps, costs, anchors, count, cells, stride, BLOCK: tl.constexpr):
    n, f = my_block(BLOCK), tl.program_id(1).to(tl.int64)
    centres = maps + f * cells + tl.load(anchors + f * count + n, n < count, other=0)
    best, move = tl.full((BLOCK,), -float("inf"), tl.float32), tl.zeros((BLOCK,), tl.int32)
    for y in range(SPAN):
        row = centres + stride * (y - REACH) - REACH
        along, column = tl.full((BLOCK,), -float("inf"), tl.float32), tl.zeros((BLOCK,), tl.int32)
        for x in tl.static_range(SPAN):
            value = tl.load(row + x, n < count, other=0.0) - _cost(costs + 4 * f, x - REACH)
            along, column = tl.maximum(value, along), tl.where(value > along, x, column)
        along -= _cost(costs + 4 * f + 2, y - REACH)
        best, move = tl.maximum(along, best), tl.where(along > best, column + y * SPAN, move)
    tl.store(scores + f * count + n, best, n < count)
    tl.store(moves + f * count + n, move, n < count)


def distance_transform(maps: Tensor, costs: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    (parts, count), (_, height, width) = anchors.shape, maps.shape
    scores, moves = maps.new_empty(anchors.shape), anchors.new_empty(anchors.shape)
    inputs = maps.contiguous(), costs.contiguous(), anchors.contiguous(), count, height * width, width
    grid = triton.cdiv(count, BLOCK), parts
    launch(_transform, grid, scores, moves, *inputs, BLOCK, enable_fp_fusion=False)  # so that ties stay ties
    return scores, moves


def place_parts(plane: Tensor, filters: Tensor, costs: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    everywhere = torch.arange(plane.shape[0] * plane.shape[1], device=plane.device)
    maps = _responses(plane, filters, everywhere, _needed(plane, filters.shape[1], anchors, definitions.REACH))
    return distance_transform(maps.unflatten(1, plane.shape[:2]), costs, anchors)
