"""Cases for `ops/overlaps.py`."""

import torch

from hogdet.ops import overlaps
from hogdet.selftest.calls import Call
from hogdet.selftest.inputs import random_boxes


def largest(scale: int) -> Call:
    boxes, starts = random_boxes(131 * scale, 50) - 10, torch.tensor([0, 0, 7, 8, 8, 11, 11]) * scale
    truth = torch.column_stack([random_boxes(11 * scale, 40), torch.rand(11 * scale) < 0.3])
    groups = torch.randint(len(starts) - 1, (len(boxes),))
    return Call(overlaps.largest_overlaps, (boxes, boxes.clamp(0, 45), groups, truth, starts), tolerance=1e-5)


def neighbours(scale: int) -> Call:
    count = 131 * scale
    boxes, images = random_boxes(count, 50) + torch.tensor([0, 0, 1, 1]), torch.randint(9, (count,)).sort().values
    arguments = (
        boxes,
        torch.rand(count),
        torch.randint(11, (count,)),
        torch.searchsorted(images, images),
        11,
        14 * scale,
    )
    return Call(overlaps.best_neighbours, arguments, tolerance=1e-5)


CASES = {"crowds and empty groups": largest, "neighbours": neighbours}
