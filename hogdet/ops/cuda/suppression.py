"""Suppression with a program for each group, which takes detections in their final order as the CPU kernel does.

A step is one sweep over the group: it strikes out what a box suppresses, averages that box, and finds the next.
Threads exchange `flags` and `final` through memory, so a barrier follows every write. Within a sweep a thread may
see a flag before or after its update, and either gives the same result.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import suppression
from hogdet.ops.cuda.launch import launch
from hogdet.ops.cuda.overlaps import area, intersection, load_box

OWN, KEPT, IOU = tl.constexpr(suppression.OWN), tl.constexpr(suppression.KEPT), tl.constexpr(suppression.IOU)
AVERAGED_IOU, DISTINCT_IOU = tl.constexpr(suppression.AVERAGED_IOU), tl.constexpr(suppression.DISTINCT_IOU)
RULED, DISTINCT, TAKEN = tl.constexpr(1), tl.constexpr(2), tl.constexpr(4)  # in play for each cursor; kept by the rule
BLOCK = tl.constexpr(512)


@triton.jit
def _overlaps(better, box, measure, overlap):
    shared = intersection(better, box)
    whole = tl.where(
        measure == OWN, area(box), tl.where(measure == KEPT, area(better), area(box) + area(better) - shared)
    )
    return shared > whole * overlap


@triton.jit
def _first(chosen, n, size):
    return tl.min(tl.where(chosen, n, size))


@triton.jit
def _margin(margins, order, n, size):
    return tl.load(margins + tl.load(order + n, n < size, other=0), n < size, other=-float("inf"))


@triton.jit
def _store_box(sides, box, mask):
    for side in tl.static_range(4):
        tl.store(sides + side, box[side], mask)


@triton.jit
def _reset(means, scores, boxes, order, n, size):
    """Give some rows the results of rows that are not kept, and return their boxes."""
    rows = tl.load(order + n, n < size, other=0)
    box = load_box(boxes + 4 * rows, n < size)
    _store_box(means + 4 * rows, box, n < size)
    tl.store(scores + rows, -float("inf"), n < size)
    return box


@triton.jit(do_not_specialize=["classes", "limit", "length"], do_not_specialize_on_alignment=["margins"])
def _suppress(means, scores, flags, final, boxes, margins, order, starts, rules, classes, limit, length):
    for start in range(
        tl.load(starts + tl.num_programs(0)) + tl.program_id(0) * BLOCK, length, tl.num_programs(0) * BLOCK
    ):
        _reset(means, scores, boxes, order, start + tl.arange(0, BLOCK), length)  # rows that are in no group
    first = tl.load(starts + tl.program_id(0))
    size = (tl.load(starts + tl.program_id(0) + 1) - first).to(tl.int32)
    order, flags, final = order + first, flags + first, final + 4 * first
    rule = rules + tl.program_id(0) % classes * 9
    measure, overlap, averaging, floor = tl.load(rule), tl.load(rule + 1), tl.load(rule + 2), tl.load(rule + 3)
    demotion, twins, gain, offset = tl.load(rule + 4), tl.load(rule + 5), tl.load(rule + 6), tl.load(rule + 7)
    least = tl.load(rule + 8)

    ahead = size
    for start in range(0, size, BLOCK):
        n = start + tl.arange(0, BLOCK)
        box = _reset(means, scores, boxes, order, n, size)
        solid = (box[2] > box[0]) & (box[3] > box[1])
        tl.store(flags + n, tl.where(solid, RULED + DISTINCT, 0), n < size)
        ahead = tl.minimum(ahead, _first(solid, n, size))
    tl.debug_barrier()

    behind, count, best = ahead, 0, _margin(margins, order, ahead, size)
    leads, score = best >= best, gain * best + offset
    while (score > least) & (count < limit):
        me, cursor = tl.where(leads, ahead, behind), tl.where(leads, RULED, DISTINCT)
        row, mark = tl.load(order + me), tl.where(leads, TAKEN, 0)
        divisor, most = tl.where(leads, measure, IOU), tl.where(leads, overlap, DISTINCT_IOU)
        mine = load_box(boxes + 4 * row, me < size)
        total = tl.zeros((BLOCK,), tl.float32)
        left, top, right, bottom = total, total, total, total
        following, taken = size, 0
        for start in range(0, size, BLOCK):
            n = start + tl.arange(0, BLOCK)
            rows = tl.load(order + n, n < size, other=0)
            box, margin = load_box(boxes + 4 * rows, n < size), tl.load(margins + rows, n < size, other=0.0)
            struck = _overlaps(mine, box, divisor, most)
            flag = tl.load(flags + n, n < size, other=0)
            taken |= tl.max(tl.where(n == me, flag & (TAKEN - mark), 0))
            flag = tl.where(struck | (n == me), flag & ~cursor, flag) | tl.where(n == me, mark, 0)
            tl.store(flags + n, flag, n < size)
            following = tl.minimum(following, _first((flag & cursor) != 0, n, size))
            near = _overlaps(mine, box, IOU, AVERAGED_IOU) & (margin > floor) & (box[2] > box[0]) & (box[3] > box[1])
            weight = tl.where(near, tl.exp(averaging * tl.minimum(margin - best, 0.0)), 0.0)
            total, left, top = total + weight, left + weight * box[0], top + weight * box[1]
            right, bottom = right + weight * box[2], bottom + weight * box[3]

        mass = tl.sum(total)
        x0, y0 = _mean(left, mass, mine[0]), _mean(top, mass, mine[1])
        mean = x0, y0, _mean(right, mass, mine[2]), _mean(bottom, mass, mine[3])
        for start in range(0, count, BLOCK):
            n = start + tl.arange(0, BLOCK)
            taken |= tl.max(_overlaps(load_box(final + 4 * n, n < count), mean, IOU, twins).to(tl.int32))
        _store_box(final + 4 * count, mean, taken == 0)
        _store_box(means + 4 * row, mean, taken == 0)
        tl.store(scores + row, score, taken == 0)
        count += (taken == 0).to(tl.int32)
        tl.debug_barrier()

        ahead, behind = tl.where(leads, following, ahead), tl.where(leads, behind, following)
        ruled, demoted = _margin(margins, order, ahead, size), _margin(margins, order, behind, size) - demotion
        leads, score = ruled >= demoted, gain * tl.maximum(ruled, demoted) + offset


@triton.jit
def _mean(sums, mass, otherwise):
    return tl.where(mass > 0, tl.sum(sums) / tl.maximum(mass, 1e-37), otherwise)


def suppress(
    boxes: Tensor, margins: Tensor, order: Tensor, starts: Tensor, rules: Tensor, limit: int
) -> tuple[Tensor, Tensor]:
    boxes, count = boxes.contiguous(), len(boxes)
    means, scores = torch.empty_like(boxes), margins.new_empty(count)
    scratch = boxes.new_empty(count, dtype=torch.int32), torch.empty_like(boxes)
    inputs = boxes, margins.contiguous(), order.contiguous(), starts.contiguous(), rules.contiguous(), len(rules)
    launch(_suppress, (len(starts) - 1,), means, scores, *scratch, *inputs, min(limit, count), count)
    return means, scores
