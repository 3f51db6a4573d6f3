"""Filter responses for all views in one launch.

The cells under a filter's row are consecutive bytes of the plane. Screens and parts multiply them on tensor cores,
with weights rounded to fp16 and sums in fp32. Scattered windows share too little for that, and get exact integers.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import filters as definitions
from hogdet.ops.cells import DEPTH_STEP
from hogdet.ops.cuda.launch import deal, launch, my_block, my_job, triple
from hogdet.ops.tables import memoised
from hogdet.ops.transfers import constant

REACH, SPAN = tl.constexpr(definitions.MAX_DISPLACEMENT), tl.constexpr(definitions.SPAN)
AT_REST, LAST_MOVE = tl.constexpr(definitions.AT_REST), tl.constexpr(definitions.SPAN**2 - 1)
STEP = tl.constexpr(DEPTH_STEP)  # bytes multiplied at a time on tensor cores
TILE = tl.constexpr(128)  # cells that one program screens
ROWS, COLUMNS = tl.constexpr(16), tl.constexpr(128)  # scattered windows, and their bytes, multiplied at a time
SIDE = tl.constexpr(16)  # of the least matrix product, which holds all of a part's moves


@triton.jit(do_not_specialize=["views", "grids", "cells", "stride", "filters"])
def _screen(
    passed, counts, jobs, plane, weights, units, shapes, thresholds,
    views, grids, cells, stride, depth, filters, length, LANES: tl.constexpr,
):  # fmt: skip
    """A tile of one grid's cells, times a column for each view. Filters are aligned on their centres."""
    job, tile = my_job(jobs)
    area, columns, grid = triple(job)
    view = tl.program_id(1) * LANES + tl.arange(0, LANES)[None, :]
    mine = tl.load(job + 5 + view, view < views, other=0) != 0
    height = tl.load(shapes + 3 * view, mine, other=0).to(tl.int32)
    width = tl.load(shapes + 3 * view + 1, mine, other=0).to(tl.int32)
    cell = tile * TILE + tl.arange(0, TILE)[:, None]
    last = tl.minimum(cell, area - 1)
    centre = tl.load(job + 3) + (last // columns).to(tl.int64) * stride + last % columns

    along = tl.arange(0, STEP)
    features = plane + centre * depth + along[None, :]
    weights += view.to(tl.int64) * filters * length + along[:, None]
    sums = tl.zeros((TILE, LANES), tl.float32)
    for dy in range(-tl.max(height // 2), tl.max(height - height // 2)):
        y = dy + height // 2
        for k in range(-tl.max(width // 2) * depth, tl.max(width - width // 2) * depth, STEP):
            x = k + width // 2 * depth
            inside = (y >= 0) & (y < height) & (x >= 0) & (x < width * depth)
            under = tl.load(features + (dy * stride * depth + k)).to(tl.float16)
            sums = tl.dot(under, tl.load(weights + (y * width * depth + x), inside, other=0).to(tl.float16), sums)

    responses = sums * tl.load(units + view * filters, mine, other=0.0)
    above = (responses > tl.load(thresholds + view, mine, other=0.0)) & mine & (cell < area)
    tl.store(passed + view.to(tl.int64) * cells + tl.load(job + 4) + cell, above, (view < views) & (cell < area))
    tl.atomic_add(counts + view * grids + grid, tl.sum(above.to(tl.int32), 0)[None, :], mine)


@memoised
def _tiles(grids: np.ndarray, scanned: np.ndarray, stride: int, device: torch.device) -> tuple[Tensor, int]:
    """A job is a grid's area, columns, number, first position and first cell, and whether each view scans it."""
    rows, columns, top, left = grids[:, 4:].T
    areas = rows * columns
    table = np.vstack([areas, columns, np.arange(len(areas)), top * stride + left, areas.cumsum() - areas, scanned])
    return deal(table.T, -(-areas // TILE.value), device)


def screen_windows(
    plane: Tensor, weights: Tensor, units: Tensor, shapes: Tensor,
    thresholds: Tensor, grids: Tensor, scanned: Tensor, cells: int,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    (views, filters, length), (_, stride, depth), device = weights.shape, plane.shape, plane.device
    jobs, programs = _tiles(grids.numpy(), scanned.numpy(), stride, device)
    passed = plane.new_empty((views, cells), dtype=torch.bool)
    counts = plane.new_zeros(scanned.shape, dtype=torch.int32)
    packed = weights.contiguous(), units.contiguous(), constant(shapes.numpy(), device), thresholds.contiguous()
    inputs = jobs, plane.contiguous(), *packed
    lanes = 16 if views <= 16 else 32
    sizes = views, len(grids), cells, stride, depth, filters, length
    launch(_screen, (programs, -(-views // lanes)), passed, counts, *inputs, *sizes, lanes)
    return passed, counts


@triton.jit(do_not_specialize=["count", "stride"], do_not_specialize_on_alignment=["views", "centres"])
def _respond(out, plane, weights, units, shapes, views, centres, count, stride, depth, length):
    """A few windows under one filter of each of their views. Neighbouring rows mostly share a view."""
    n, f, filters = my_block(ROWS), tl.program_id(1), tl.num_programs(1)
    waiting = tl.load(views + n, n < count, other=-1)
    centre = tl.load(centres + n, n < count, other=0)
    responses = tl.zeros((ROWS,), tl.float32)
    view = tl.max(waiting)
    while view >= 0:
        height, width, present = triple(shapes + 3 * view)
        mine, row = waiting == view, weights + (view * filters + f) * length
        corner = plane + (centre - (height // 2 * stride + width // 2))[:, None] * depth
        sums = tl.zeros((ROWS, COLUMNS), tl.int32)
        for y in range(tl.where(f < present, height, 0)):
            for start in range(0, width * depth, COLUMNS):
                k = start + tl.arange(0, COLUMNS)[None, :]
                under = tl.load(corner + (y * stride * depth + k), mine[:, None] & (k < width * depth), other=0)
                factors = tl.load(row + (y * width * depth + k), k < width * depth, other=0)
                sums += under.to(tl.int32) * factors.to(tl.int32)
        responses = tl.where(mine, tl.sum(sums, 1).to(tl.float32) * tl.load(units + view * filters + f), responses)
        waiting = tl.where(mine, -1, waiting)
        view = tl.max(waiting)
    tl.store(out + n * filters + f, responses, n < count)


def filter_responses(
    plane: Tensor, weights: Tensor, units: Tensor, shapes: Tensor, views: Tensor, centres: Tensor
) -> Tensor:
    count, (_, filters, length) = len(views), weights.shape
    out = units.new_empty(count, filters)
    packed = weights.contiguous(), units.contiguous(), constant(shapes.numpy(), plane.device)
    inputs = plane.contiguous(), *packed, views.contiguous(), centres.contiguous()
    launch(_respond, (-(-count // ROWS.value), filters), out, *inputs, count, *plane.shape[1:], length)
    return out


@triton.jit
def _cost(weights, move):
    step = move - REACH
    return tl.load(weights) * (step * step) + tl.load(weights + 1) * step


@triton.jit(do_not_specialize=["stride"], do_not_specialize_on_alignment=["views", "centres"])
def _place(scores, moves, plane, weights, units, shapes, costs, anchors, views, centres, stride, depth, length):
    """One part of one window. Rows of the plane times shifted copies of a filter's row give all its moves at once."""
    n, f, filters = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    view = tl.load(views + n)
    part = tl.maximum(view, 0) * filters + f
    height, width, present = triple(shapes + 3 * tl.maximum(view, 0))
    real = (view >= 0) & (f < present)
    top, left = tl.load(anchors + 2 * part) - height // 2, tl.load(anchors + 2 * part + 1) - width // 2
    corner = tl.load(centres + n) + (top - REACH) * stride + left - REACH

    dy, dx, along = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :], tl.arange(0, STEP)
    features = plane + (corner + dy * stride) * depth + along[None, :]
    weights += part * length + along[:, None]
    sums = tl.zeros((SIDE, SIDE), tl.float32)
    for y in range(tl.where(real, height, 0)):
        for k in range(0, (width + 2 * REACH) * depth, STEP):
            x = k - dx * depth
            under = tl.load(features + (y * stride * depth + k), dy < SPAN, other=0).to(tl.float16)
            shifted = tl.load(weights + (y * width * depth + x), (dx < SPAN) & (x >= 0) & (x < width * depth), other=0)
            sums = tl.dot(under, shifted.to(tl.float16), sums)

    values = sums * tl.load(units + part) - _cost(costs + 4 * part, dx) - _cost(costs + 4 * part + 2, dy)
    allowed = (dy < SPAN) & (dx < SPAN)
    best = tl.max(tl.where(allowed, values, -float("inf")))
    move = tl.min(tl.where(allowed & (values >= best), dy * SPAN + dx, LAST_MOVE))
    tl.store(scores + n * filters + f, tl.where(real, best, 0.0))
    tl.store(moves + n * filters + f, tl.where(real, move, AT_REST))


def place_parts(
    plane: Tensor, weights: Tensor, units: Tensor, shapes: Tensor,
    costs: Tensor, anchors: Tensor, views: Tensor, centres: Tensor,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    size = len(views), weights.shape[1]
    scores, moves = units.new_empty(size), views.new_empty(size)
    tensors = plane, weights, units, constant(shapes.numpy(), plane.device), costs, anchors, views, centres
    inputs = *(tensor.contiguous() for tensor in tensors), *plane.shape[1:], weights.shape[2]
    launch(_place, size, scores, moves, *inputs, num_warps=1, enable_fp_fusion=False)  # so that ties stay ties
    return scores, moves
