"""Overlaps of boxes, each of which is a tuple of its four sides."""

import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops.cuda.launch import launch, my_block

BLOCK, CLASSES = tl.constexpr(128), tl.constexpr(8)  # of one program


@triton.jit
def load_box(sides, mask):
    """Boxes that are masked are empty."""
    left, top = tl.load(sides, mask, other=0.0), tl.load(sides + 1, mask, other=0.0)
    return left, top, tl.load(sides + 2, mask, other=0.0), tl.load(sides + 3, mask, other=0.0)


@triton.jit
def area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


@triton.jit
def intersection(a, b):
    width, height = tl.minimum(a[2], b[2]) - tl.maximum(a[0], b[0]), tl.minimum(a[3], b[3]) - tl.maximum(a[1], b[1])
    return tl.maximum(width, 0.0) * tl.maximum(height, 0.0)


@triton.jit
def _iou(a, b):
    shared = intersection(a, b)
    return shared / tl.maximum(area(a) + area(b) - shared, 1e-9)


@triton.jit(do_not_specialize=["count"], do_not_specialize_on_alignment=["groups"])
def _largest(out, boxes, clipped, groups, truth, starts, count):
    n = my_block(BLOCK)
    real = n < count
    whole, seen = load_box(boxes + 4 * n, real), load_box(clipped + 4 * n, real)
    group = starts + tl.load(groups + n, real, other=0)
    first, end = tl.load(group, real, other=0), tl.load(group + 1, real, other=0)
    largest = tl.full((BLOCK,), -1, tl.float32)
    for turn in range(tl.max(end - first).to(tl.int32)):
        row, there = truth + 5 * (first + turn), first + turn < end
        box = load_box(row, there)
        covered = intersection(seen, box) / tl.maximum(area(seen), 1e-9)
        overlap = tl.where(
            tl.load(row + 4, there, other=0.0) > 0, covered, tl.maximum(_iou(whole, box), _iou(seen, box))
        )
        largest = tl.where(there, tl.maximum(largest, overlap), largest)
    tl.store(out + n, largest, real)


def largest_overlaps(boxes: Tensor, clipped: Tensor, groups: Tensor, truth: Tensor, starts: Tensor) -> Tensor:
    out = boxes.new_empty(len(boxes))
    inputs = (tensor.contiguous() for tensor in (boxes, clipped, groups, truth, starts))
    launch(_largest, (-(-len(out) // BLOCK.value),), out, *inputs, len(out))
    return out


@triton.jit(do_not_specialize=["count", "classes", "most"])
def _neighbours(out, boxes, chances, labels, firsts, count, classes, most):
    n, label = my_block(BLOCK)[:, None], tl.program_id(1) * CLASSES + tl.arange(0, CLASSES)[None, :]
    box, first = load_box(boxes + 4 * n, n < count), tl.load(firsts + n, n < count, other=0)
    anywhere, on_top = tl.zeros((BLOCK, CLASSES), tl.float32), tl.zeros((BLOCK, CLASSES), tl.float32)
    for turn in range(most):
        m = first + turn
        there = (n < count) & (m < count) & (m != n)
        there &= tl.load(firsts + m, there, other=-1) == first
        other = load_box(boxes + 4 * m, there)
        chance = tl.where(tl.load(labels + m, there, other=-1) == label, tl.load(chances + m, there, other=0.0), 0.0)
        shared = intersection(box, other) / tl.maximum(tl.minimum(area(box), area(other)), 1e-30)
        anywhere, on_top = tl.maximum(anywhere, chance), tl.maximum(on_top, chance * shared)
    out, real = out + 2 * classes * n + label, (n < count) & (label < classes)
    tl.store(out, anywhere, real)
    tl.store(out + classes, on_top, real)


def best_neighbours(boxes: Tensor, chances: Tensor, labels: Tensor, firsts: Tensor, classes: int, most: int) -> Tensor:
    count = len(boxes)
    out, inputs = boxes.new_empty(count, 2 * classes), (t.contiguous() for t in (boxes, chances, labels, firsts))
    launch(_neighbours, (-(-count // BLOCK.value), -(-classes // CLASSES.value)), out, *inputs, count, classes, most)
    return out
