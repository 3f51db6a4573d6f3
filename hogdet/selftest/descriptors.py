"""Cases for `ops/descriptors.py`."""

from functools import partial

import torch

from hogdet.ops import descriptors
from hogdet.ops.descriptors import BINS, LENGTH, SIDE
from hogdet.selftest.calls import Call
from hogdet.selftest.inputs import random_bytes


def described(scale: int) -> Call:
    """Some regions are flat, and some so peaked that they are capped."""
    height, width = 13 * scale, 9 * scale
    plane = 100 * torch.rand(height, width, BINS) ** 40
    plane[:5] = 0
    points = torch.arange(height - SIDE + 1)[:, None] * width + torch.arange(width - SIDE + 1)
    return Call(descriptors.root_sift, (plane, points.flatten()), tolerance=1)


def matched(scale: int, vocabulary: int, count: int) -> Call:
    """Every word but the last has a twin."""
    words = random_bytes(vocabulary // 2 + 1, LENGTH).repeat(2, 1)[:vocabulary]
    return Call(descriptors.nearest_words, (random_bytes(37 * scale, LENGTH).float(), words, count))


def voted(scale: int) -> Call:
    """Many votes fall on each cell."""
    count, width = 41 * scale, 7 * scale
    starts = torch.randint(2, 4, (count, 3)) * width + torch.randint(2, width - 2, (count, 3))
    starts[::5] = -1
    offsets = torch.cat([torch.randint(-1, 2, (9, 7, 1)), torch.randint(-2, 3, (9, 7, 2))], 2).to(torch.int8)
    amounts = torch.randint(2**20, (9, 7), dtype=torch.int32)
    return Call(descriptors.cast_votes, (starts, torch.randint(9, (count, 3)), offsets, amounts, [6, width]))


CASES = {
    "descriptors": described,
    "three of many words": partial(matched, vocabulary=151, count=3),
    "too few words": partial(matched, vocabulary=2, count=3),
    "votes": voted,
}
