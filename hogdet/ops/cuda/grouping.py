"""Grouping boxes: a program compares a few with their owners' others, a tile of pairs at a time.

Groups are trees, in which a box's parent never comes after it. Programs join trees with integer atomics, in any
order. The trees' shapes depend on that order, but their roots do not.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops.cuda.launch import launch, my_block
from hogdet.ops.transfers import constant

BOXES = tl.constexpr(32)  # on each side of a tile


@triton.jit
def _sides(boxes, n):
    return tl.load(boxes + 4 * n), tl.load(boxes + 4 * n + 1), tl.load(boxes + 4 * n + 2), tl.load(boxes + 4 * n + 3)


@triton.jit
def _unite(parents, a, b):
    """Join the trees of each pair of boxes. Hanging one from the other may cut off its old parent, which is next."""
    while tl.max((a != b).to(tl.int32)) > 0:
        high, low = tl.maximum(a, b), tl.minimum(a, b)
        old = tl.atomic_min(parents + high, low, high != low, sem="relaxed")
        a, b = tl.where((high != low) & (old != high), old, low), low


@triton.jit(do_not_specialize=["count"])
def _connect(parents, boxes, owners, firsts, tolerance, count):
    n = tl.minimum(my_block(BOXES), count - 1)[:, None]  # lanes past the end repeat the last box
    left, top, right, bottom = _sides(boxes, n)
    for start in range(tl.load(firsts + tl.min(n)), tl.max(n), BOXES):
        m = tl.minimum(start + tl.arange(0, BOXES), count - 1)[None, :]
        x1, y1, x2, y2 = _sides(boxes, m)
        sizes = tl.minimum(right - left, x2 - x1) + tl.minimum(bottom - top, y2 - y1)
        across = tl.maximum(tl.abs(left - x1), tl.abs(right - x2))
        down = tl.maximum(tl.abs(top - y1), tl.abs(bottom - y2))
        similar = tl.maximum(across, down).to(tl.float64) <= sizes.to(tl.float64) * tl.load(tolerance) / 2
        similar &= (m < n) & (tl.load(owners + m) == tl.load(owners + n))
        _unite(parents, tl.where(similar, n, 0).to(tl.int32), tl.where(similar, m, 0).to(tl.int32))


@triton.jit(do_not_specialize=["count"])
def _find_roots(roots, parents, count):
    n = my_block(BOXES)
    node = tl.minimum(n, count - 1).to(tl.int32)
    parent = tl.load(parents + node)
    while tl.max(node - parent) > 0:
        node, parent = parent, tl.load(parents + parent)
    tl.store(roots + n, node, n < count)


def connect_boxes(boxes: Tensor, owners: Tensor, tolerance: float) -> Tensor:
    boxes, owners = boxes.contiguous(), owners.contiguous()
    parents = torch.arange(len(boxes), dtype=torch.int32, device=boxes.device)
    roots = torch.empty_like(owners)
    exact = constant(tolerance, boxes.device, torch.float64)  # as an argument, it would be rounded to fp32
    grid = (triton.cdiv(len(boxes), BOXES.value),)
    launch(_connect, grid, parents, boxes, owners, torch.searchsorted(owners, owners), exact, len(boxes))
    launch(_find_roots, grid, roots, parents, len(boxes), num_warps=1)
    return roots


@triton.jit(do_not_specialize=["count"])
def _enclose(enclosed, boxes, surrounds, counts, owners, firsts, ends, least, count):
    rows = my_block(BOXES)
    n = tl.minimum(rows, count - 1)[:, None]
    left, top, right, bottom = _sides(boxes, n)
    needed = tl.maximum(tl.load(counts + n) + 1, least)
    found = tl.zeros((BOXES, BOXES), tl.int32)
    for start in range(tl.load(firsts + tl.min(n)), tl.load(ends + tl.max(n)), BOXES):
        m = tl.minimum(start + tl.arange(0, BOXES), count - 1)[None, :]
        x1, y1, x2, y2 = _sides(surrounds, m)
        inside = (left >= x1) & (top >= y1) & (right <= x2) & (bottom <= y2)
        found |= (inside & (tl.load(counts + m) >= needed) & (tl.load(owners + m) == tl.load(owners + n))).to(tl.int32)
    tl.store(enclosed + rows, tl.max(found, 1) > 0, rows < count)


def enclosed_boxes(boxes: Tensor, surrounds: Tensor, counts: Tensor, owners: Tensor, least: int) -> Tensor:
    enclosed = owners.new_empty(len(owners), dtype=torch.bool)
    inputs = [tensor.contiguous() for tensor in (boxes, surrounds, counts, owners)]
    bounds = [torch.searchsorted(owners, owners, side=side) for side in ("left", "right")]
    launch(_enclose, (triton.cdiv(len(boxes), BOXES.value),), enclosed, *inputs, *bounds, least, len(boxes))
    return enclosed
