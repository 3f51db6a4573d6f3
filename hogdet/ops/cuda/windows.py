"""The geometry of windows, in one launch for each op."""

import numpy as np
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import filters
from hogdet.ops.cuda.launch import launch, my_block
from hogdet.ops.transfers import constant, upload

REACH, SPAN = tl.constexpr(filters.MAX_DISPLACEMENT), tl.constexpr(filters.SPAN)
CELLS = tl.constexpr(1024)  # listed at a time
ROWS, COLUMNS = tl.constexpr(32), tl.constexpr(16)  # windows, and their cells, covered at a time
BOXES = tl.constexpr(64)


@triton.jit(do_not_specialize=["total", "cells", "width"])
def _list(out, passed, grids, starts, total, cells, width, WHOLE: tl.constexpr):
    """One view's windows in one grid, which have the rows between two of the `starts`.

    Each grid's first cell follows those.
    """
    grid, view = tl.program_id(0), tl.program_id(1)
    firsts = starts + tl.num_programs(1) * tl.num_programs(0) + 1
    starts += view * tl.num_programs(0) + grid
    row, end = tl.load(starts), tl.load(starts + 1)
    columns = tl.load(grids + 8 * grid + 5).to(tl.int32)
    area = tl.load(grids + 8 * grid + 4).to(tl.int32) * columns
    corner = tl.load(grids + 8 * grid + 6) * width + tl.load(grids + 8 * grid + 7)
    for start in range(0, tl.where(row < end, area, 0), CELLS):
        cell = start + tl.arange(0, CELLS)
        chosen = cell < area
        if not WHOLE:
            chosen &= tl.load(passed + view.to(tl.int64) * cells + tl.load(firsts + grid) + cell, chosen, other=0) != 0
        rows = row + tl.cumsum(chosen.to(tl.int32), 0) - 1
        stored = chosen & (rows < end)
        tl.store(out + rows, view, stored)
        tl.store(out + total + rows, grid, stored)
        tl.store(out + total + total + rows, corner + cell // columns * width + cell % columns, stored)
        row += tl.sum(chosen.to(tl.int32))


def list_windows(out: Tensor, passed: Tensor | None, grids: Tensor, counts: Tensor, width: int) -> None:
    (table, sizes), device = (grids.numpy(), counts.numpy()), out.device
    starts = np.concatenate([[0], sizes.cumsum(), [0], (table[:, 4] * table[:, 5]).cumsum()])
    flags, inputs = None if passed is None else passed.contiguous(), (constant(table, device), upload(starts, device))
    launch(_list, sizes.shape[::-1], out, flags, *inputs, out.shape[1], int(starts[-1]), width, passed is None)


@triton.jit(do_not_specialize=["count", "width"], do_not_specialize_on_alignment=["views", "grids", "centres"])
def _cover(mask, table, sizes, views, grids, centres, count, width):
    """Programs may set the same cell, but only ever to the same value."""
    n = my_block(ROWS)[:, None]
    view = tl.load(views + n, n < count, other=-1)
    real = view >= 0
    size, grid = sizes + 4 * view, table + 8 * tl.load(grids + n, real, other=0)
    centre, top, left = tl.load(centres + n, real, other=0), tl.load(grid + 6), tl.load(grid + 7)
    y, x = centre // width - tl.load(size + 2, real, other=0), centre % width - tl.load(size + 3, real, other=0)
    bottom = tl.minimum(y + tl.load(size, real, other=0), top + tl.load(grid + 4) - 1)
    right = tl.minimum(x + tl.load(size + 1, real, other=0), left + tl.load(grid + 5) - 1)
    y, x = tl.maximum(y, top + 1), tl.maximum(x, left + 1)
    for dy in range(tl.max(bottom - y).to(tl.int32)):
        for dx in range(0, tl.max(right - x).to(tl.int32), COLUMNS):
            column = x + dx + tl.arange(0, COLUMNS)[None, :]
            tl.store(mask + (y + dy) * width + column, 1, real & (y + dy < bottom) & (column < right))


def cover(mask: Tensor, grids: Tensor, sizes: Tensor, view: Tensor, grid: Tensor, centre: Tensor) -> None:
    tables = constant(grids.numpy(), mask.device), constant(sizes.numpy(), mask.device)
    windows = view.contiguous(), grid.contiguous(), centre.contiguous()
    launch(_cover, (-(-len(view) // ROWS.value),), mask, *tables, *windows, len(view), mask.shape[1])


@triton.jit(do_not_specialize=["count", "width", "parts"], do_not_specialize_on_alignment=["views", "grids", "centres"])
def _boxes(
    boxes, clipped, objects, frames, views, grids, centres, deltas, regressors, moves, count, width, parts,
    SHIFTED: tl.constexpr, REGRESSED: tl.constexpr,
):  # fmt: skip
    n, side = my_block(BOXES)[:, None], tl.arange(0, 4)[None, :]
    real, axis = n < count, side % 2
    view, centre = tl.load(views + n, real, other=0), tl.load(centres + n, real, other=0)
    idle, view = view < 0, tl.maximum(view, 0)
    shape, frame = objects + 4 * view + axis, frames + 6 * tl.load(grids + n, real, other=0) + axis
    shift = tl.zeros((BOXES, 4), tl.float32)
    if REGRESSED:
        weights = regressors + (4 * view + side) * (2 * parts + 1)
        for part in range(parts):
            move = tl.load(moves + n * parts + part, real, other=0)
            shift += tl.load(weights + 2 * part) * (move // SPAN - REACH).to(tl.float32)
            shift += tl.load(weights + 2 * part + 1) * (move % SPAN - REACH).to(tl.float32)
        shift += tl.load(weights + 2 * parts)
    if SHIFTED:
        shift += tl.load(deltas + 4 * n + side, real, other=0.0)
    cell, scale = tl.where(axis == 0, centre % width, centre // width).to(tl.float32), tl.load(frame + 2)
    size = tl.load(shape + 2) * scale
    place = (cell - tl.load(frame) + tl.load(shape)) * scale + size * (side // 2 - 0.5) + shift * size
    place = tl.where(idle, 0.0, place)
    tl.store(boxes + 4 * n + side, place, real)
    tl.store(clipped + 4 * n + side, tl.minimum(tl.maximum(place, 0.0), tl.load(frame + 4)), real)


def window_boxes(
    objects: Tensor, frames: Tensor, width: int, view: Tensor, grid: Tensor, centre: Tensor,
    deltas: Tensor | None, regressors: Tensor | None, moves: Tensor,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    count, parts = moves.shape
    boxes, clipped = frames.new_empty(count, 4), frames.new_empty(count, 4)
    tensors = objects, frames, view, grid, centre, deltas, regressors, moves
    inputs = (None if tensor is None else tensor.contiguous() for tensor in tensors)
    options = deltas is not None, regressors is not None
    launch(_boxes, (-(-count // BOXES.value),), boxes, clipped, *inputs, count, width, parts, *options)
    return boxes, clipped


@triton.jit(do_not_specialize=["width"])
def _interiors(mask, grids, width):
    """Every so many rows of one grid."""
    grid = grids + 8 * tl.program_id(0)
    rows, columns, corner = tl.load(grid + 4), tl.load(grid + 5), tl.load(grid + 6) * width + tl.load(grid + 7)
    for y in range(1 + tl.program_id(1), rows - 1, tl.num_programs(1)):
        for start in range(1, columns - 1, 128):
            x = start + tl.arange(0, 128)
            tl.store(mask + corner + y * width + x, 1, x < columns - 1)


def cover_grids(mask: Tensor, grids: Tensor) -> None:
    table = grids.numpy()
    launch(_interiors, (len(table), 16), mask, constant(table, mask.device), mask.shape[1])
