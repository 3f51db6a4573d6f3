"""Boosted cascades over every level of a batch at once.

Each level has three int32 tables side by side, each a row and a column larger than it. Their sums may wrap round,
which no difference shows. A warp scans a row of windows, and leaves a stretch of it once all of that has failed.
Products and sums are rounded one at a time, as OpenCV's are.
"""

import math

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import cascades
from hogdet.ops.cuda.launch import deal, launch, level_at, my_job, triple

RED, GREEN, BLUE = map(tl.constexpr, cascades.LUMA)
LUMA_BITS, HALF = tl.constexpr(cascades.LUMA_BITS), tl.constexpr(1 << cascades.LUMA_BITS - 1)
LEAST_VARIANCE, STAGE_SLACK = tl.constexpr(cascades.LEAST_DEVIATION**2), tl.constexpr(cascades.STAGE_SLACK)
SUMS, TILTED, SQUARES = map(tl.constexpr, range(3))
ROWS, COLUMNS = tl.constexpr(8), tl.constexpr(128)  # of a tile
WINDOWS = tl.constexpr(32)  # go through the stages together


@triton.jit
def _taps(index, old, size):
    """The two old rows round each new row, and the second's share of 256."""
    scale = 1 / (size.to(tl.float64) / old.to(tl.float64))
    place = tl.minimum(tl.maximum((index.to(tl.float64) + 0.5) * scale - 0.5, 0.0), (old - 1).to(tl.float64))
    first = place.to(tl.int32)
    share = (place - first.to(tl.float64)) * 256 + 2.0**52 - 2.0**52  # which rounds halves to even
    return first, tl.minimum(first + 1, old - 1), share.to(tl.int32)


@triton.jit
def _grey(reds, area):
    red, green, blue = tl.load(reds), tl.load(reds + area), tl.load(reds + area + area)
    sums = red.to(tl.int32) * RED + green.to(tl.int32) * GREEN + blue.to(tl.int32) * BLUE
    return (sums + HALF) >> LUMA_BITS


@triton.jit
def _sample(pixels, colours, jobs):
    job, tile = my_job(jobs)
    target, height, width = level_at(pixels, job)
    source, old_height, old_width = level_at(colours, job + 3)
    across, area = tl.cdiv(width, COLUMNS), old_height * old_width
    y = tile // across * ROWS + tl.arange(0, ROWS)[:, None]
    x = tile % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    top, bottom, down = _taps(y, old_height, height)
    left, right, along = _taps(x, old_width, width)
    above, below = source + top * old_width, source + bottom * old_width
    upper = _grey(above + left, area) * (256 - along) + _grey(above + right, area) * along
    lower = _grey(below + left, area) * (256 - along) + _grey(below + right, area) * along
    tl.store(target + (y * width + x), (upper * (256 - down) + lower * down + 2**15) >> 16, (y < height) & (x < width))


def sample_levels(pixels: Tensor, images: list[Tensor], levels: Tensor) -> None:
    table = levels.numpy()
    sizes = np.array([image.shape[1:] for image in images])
    sources = np.column_stack([_starts(3 * sizes.prod(1)), sizes])[table[:, 3]]
    tiles = -(-table[:, 1:3] // (ROWS.value, COLUMNS.value))
    jobs, programs = deal(np.hstack([table[:, :3], sources]), tiles.prod(1), pixels.device)
    colours = torch.cat([image.flatten() for image in images])
    launch(_sample, (programs,), pixels, colours, jobs, enable_fp_fusion=False)


def _starts(sizes: np.ndarray) -> np.ndarray:
    return sizes.cumsum() - sizes


@triton.jit
def _tables_at(tables, job):
    """A level's first table, the height and width of its tables, and their size."""
    height, pitch = tl.load(job + 1).to(tl.int32) + 1, tl.load(job + 2).to(tl.int32) + 1
    return tables + tl.load(job + 4), height, pitch, height.to(tl.int64) * pitch


@triton.jit
def _sum_across(tables, pixels, jobs):
    """Running sums along some rows, of the pixels and of their squares, below a row and right of a column of zeros."""
    job, band = my_job(jobs)
    table, height, pitch, size = _tables_at(tables, job)
    y = band * ROWS + tl.arange(0, ROWS)[:, None]
    sums, squares = tl.zeros((ROWS, 1), tl.int32), tl.zeros((ROWS, 1), tl.int32)
    for start in range(0, pitch, COLUMNS):
        x = start + tl.arange(0, COLUMNS)[None, :]
        inside = (y < height) & (x < pitch)
        places = pixels + tl.load(job) + ((y - 1) * (pitch - 1) + x - 1)
        values = tl.load(places, inside & (y > 0) & (x > 0), other=0).to(tl.int32)
        tl.store(table + size * SUMS + (y * pitch + x), sums + tl.cumsum(values, 1), inside)
        tl.store(table + size * SQUARES + (y * pitch + x), squares + tl.cumsum(values * values, 1), inside)
        sums += tl.sum(values, 1, keep_dims=True)
        squares += tl.sum(values * values, 1, keep_dims=True)


@triton.jit
def _sum_down(tables, jobs):
    """Running sums down some columns, in place, of the sums or of the squares."""
    job, band = my_job(jobs)
    table, height, pitch, size = _tables_at(tables, job)
    table += tl.program_id(1) * size * SQUARES
    x = band * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    sums = tl.zeros((1, COLUMNS), tl.int32)
    for start in range(0, height, ROWS):
        y = start + tl.arange(0, ROWS)[:, None]
        inside = (y < height) & (x < pitch)
        values = tl.load(table + (y * pitch + x), inside, other=0)
        tl.store(table + (y * pitch + x), sums + tl.cumsum(values, 0), inside)
        sums += tl.sum(values, 0, keep_dims=True)


@triton.jit
def _sum_diagonals(tables, wanted, jobs, FALLING: tl.constexpr):
    """Running sums of the rows' sums down some diagonals. The tilted table is the rising ones less the falling."""
    job, band = my_job(jobs)
    table, height, pitch, size = _tables_at(tables, job)
    diagonal = band * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    sums = tl.zeros((1, COLUMNS), tl.int32)
    for start in range(0, tl.where(tl.load(wanted), height, 0), ROWS):
        y = start + tl.arange(0, ROWS)[:, None]
        x = diagonal + y - (height - 1) if FALLING else diagonal - y
        inside = (y < height) & (x >= 0) & (x < pitch)
        places = table + (y * pitch + x)
        if FALLING:
            values = -tl.load(places - 1, inside & (x > 0), other=0)
            before = sums + tl.load(places + size * TILTED, inside, other=0)
        else:
            values, before = tl.load(places, inside, other=0), sums
        tl.store(places + size * TILTED, before + tl.cumsum(values, 0), inside)
        sums += tl.sum(values, 0, keep_dims=True)


def _integrate(pixels: Tensor, levels: np.ndarray, tilted: Tensor) -> tuple[Tensor, np.ndarray]:
    """The tables, and `levels` with a column for where each one's start. `tilted` says if that table is needed."""
    heights, pitches = levels[:, 1:3].T + 1
    sizes = 3 * heights * pitches
    levels = np.column_stack([levels, _starts(sizes)])
    tables = pixels.new_empty(int(sizes.sum()), dtype=torch.int32)
    jobs, programs = deal(levels, -(-heights // ROWS.value), pixels.device)
    launch(_sum_across, (programs,), tables, pixels, jobs)
    jobs, programs = deal(levels, -(-(heights + pitches) // COLUMNS.value), pixels.device)
    for falling in False, True:
        launch(_sum_diagonals, (programs,), tables, tilted, jobs, falling)
    jobs, programs = deal(levels, -(-pitches // COLUMNS.value), pixels.device)
    launch(_sum_down, (programs, 2), tables, jobs)
    return tables, levels


@triton.jit
def _corner_sum(first, across, down, mask):
    ends = tl.load(first, mask, other=0) + tl.load(first + across + down, mask, other=0)
    return ends - tl.load(first + across, mask, other=0) - tl.load(first + down, mask, other=0)


@triton.jit
def _below(windows, cascade, node, mask):
    """Whether a node's feature is under its limit in each window."""
    places, pitch, size, factors = windows
    rectangles, weights, splits, _ = cascade
    values = tl.zeros((WINDOWS,), tl.float32)
    for k in tl.static_range(3):
        row, weight = rectangles + (3 * node + k) * 5, tl.load(weights + 3 * node + k)
        if weight != 0:
            x, y = tl.load(row).to(tl.int32), tl.load(row + 1).to(tl.int32)
            width, height, tilted = triple(row + 2)
            first = places + (tilted * size * TILTED + (y * pitch + x))
            sums = _corner_sum(first, width * (1 + tilted * pitch), height * (pitch - tilted), mask)
            values += sums.to(tl.float32) * weight
    return values * factors < tl.load(splits + 3 * node)


@triton.jit
def _stage_sums(windows, cascade, first, end, alive):
    """The sum of the leaves that each window reaches. A node that is no root tests its ancestors again."""
    _, _, splits, branches = cascade
    sums = tl.zeros((WINDOWS,), tl.float32)
    for node in range(first, end):
        reached, branch = alive, tl.load(branches + node)
        while branch >= 0:
            reached &= _below(windows, cascade, branch // 2, reached) == (branch % 2 == 0)
            branch = tl.load(branches + branch // 2)
        below = _below(windows, cascade, node, reached)
        sums += tl.where(reached, tl.where(below, tl.load(splits + 3 * node + 1), tl.load(splits + 3 * node + 2)), 0.0)
    return sums


@triton.jit
def _contrasts(places, pitch, size, height, width, mask):
    first, across, down = places + pitch + 1, width - 2, (height - 2) * pitch
    area = ((height - 2) * (width - 2)).to(tl.int64)
    sums = _corner_sum(first + size * SUMS, across, down, mask).to(tl.int64)
    spread = area * _corner_sum(first + size * SQUARES, across, down, mask).to(tl.int64) - sums * sums
    factors = (1 / tl.sqrt(tl.maximum(spread, 1).to(tl.float64))).to(tl.float32)
    return tl.where(spread > area * area * LEAST_VARIANCE, factors, 0.0)


@triton.jit(do_not_specialize=["stages", "height", "width"])
def _scan(out, tables, jobs, rectangles, weights, splits, branches, ends, thresholds, stages, height, width):
    job, row = my_job(jobs)
    table, _, pitch, size = _tables_at(tables, job)
    stride = tl.load(job + 3).to(tl.int32)
    y, count = row * stride, (pitch - 1 - width) // stride + 1
    cascade = rectangles, weights, splits, branches
    failing_since = tl.zeros((), tl.int32)  # the window after the last that did not fail the first stage
    for start in range(0, count, WINDOWS):
        n = start + tl.arange(0, WINDOWS)
        places = table + (y * pitch + n * stride)
        factors = _contrasts(places, pitch, size, height, width, n < count)
        windows, alive = (places, pitch, size, factors), factors > 0

        end = tl.load(ends, stages > 0, other=0)
        margins = _stage_sums(windows, cascade, end * 0, end, alive) - tl.load(thresholds, stages > 0, other=0.0)
        failed = alive & (margins < -STAGE_SLACK)
        restarts = tl.where(failed, failing_since, n + 1)
        failures = n - tl.max(tl.where(n[None, :] < n[:, None], restarts[None, :], failing_since), 1)
        alive &= ~failed & (failures % 2 == 0)
        failing_since = tl.max(restarts)

        stage = 1
        while (stage < stages) & (tl.max(alive.to(tl.int32)) > 0):
            sums = _stage_sums(windows, cascade, tl.load(ends + stage - 1), tl.load(ends + stage), alive)
            margins = sums - tl.load(thresholds + stage)
            alive &= margins >= -STAGE_SLACK
            stage += 1
        tl.store(out + tl.load(job) + (y * (pitch - 1) + n * stride), margins, alive)


def cascade_margins(pixels: Tensor, levels: Tensor, window: list[int], cascade: list[Tensor]) -> Tensor:
    cascade = [tensor.contiguous() for tensor in cascade]
    table = levels.numpy()
    tables, table = _integrate(pixels, table[(table[:, 1:3] >= window).all(1)], cascade[0][..., 4].any())
    jobs, programs = deal(table, (table[:, 1] - window[0]) // table[:, 3] + 1, pixels.device)
    out = torch.full_like(pixels, -math.inf, dtype=torch.float32)
    arguments = tables, jobs, *cascade, len(cascade[-1]), *window
    launch(_scan, (programs,), out, *arguments, num_warps=1, enable_fp_fusion=False)
    return out
