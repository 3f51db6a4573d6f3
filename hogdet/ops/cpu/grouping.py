"""Grouping boxes by union-find, in one sweep from left to right for each owner."""

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.cpu.launch import Array, as_array, helper, kernel


@helper
def _first(groups: Array, n: int) -> int:
    while groups[n] != n:
        groups[n] = groups[groups[n]]
        n = groups[n]
    return n


@helper
def _sweep(boxes: Array, order: Array, tolerance: float, groups: Array) -> None:
    for place, n in enumerate(order):
        a = boxes[n]
        for m in order[place + 1 :]:
            b = boxes[m]
            if b[0] - a[0] > (a[2] - a[0] + a[3] - a[1]) * tolerance / 2:
                break
            reach = (min(a[2] - a[0], b[2] - b[0]) + min(a[3] - a[1], b[3] - b[1])) * tolerance / 2
            if max(b[0] - a[0], abs(a[1] - b[1]), abs(a[2] - b[2]), abs(a[3] - b[3])) <= reach:
                first, second = _first(groups, n), _first(groups, m)
                groups[max(first, second)] = min(first, second)


@kernel
def _connect(boxes: Array, owners: Array, tolerance: float) -> Array:
    groups, start = np.arange(len(boxes)), 0
    for end in range(1, len(boxes) + 1):
        if end == len(boxes) or owners[end] != owners[start]:
            _sweep(boxes, start + boxes[start:end, 0].argsort(), tolerance, groups)
            start = end
    return np.array([_first(groups, n) for n in range(len(boxes))])


def connect_boxes(boxes: Tensor, owners: Tensor, tolerance: float) -> Tensor:
    return torch.from_numpy(_connect(as_array(boxes), as_array(owners), tolerance))


@kernel
def _enclose(boxes: Array, surrounds: Array, counts: Array, owners: Array, least: int) -> Array:
    enclosed, start = np.zeros(len(boxes), np.bool_), 0
    for n, outer in enumerate(surrounds):
        if owners[n] != owners[start]:
            start = n
        for m in range(start, len(boxes) if counts[n] >= least else 0):
            if owners[m] != owners[n]:
                break
            box = boxes[m]
            inside = box[0] >= outer[0] and box[1] >= outer[1] and box[2] <= outer[2] and box[3] <= outer[3]
            enclosed[m] |= inside and counts[n] > counts[m]
    return enclosed


def enclosed_boxes(boxes: Tensor, surrounds: Tensor, counts: Tensor, owners: Tensor, least: int) -> Tensor:
    return torch.from_numpy(_enclose(*map(as_array, (boxes, surrounds, counts, owners)), least))
