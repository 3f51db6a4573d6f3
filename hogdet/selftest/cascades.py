"""Cases for `ops/cascades.py`."""

from functools import partial

import torch
from torch import Tensor

from hogdet.ops.cascades import cascade_margins, sample_levels
from hogdet.selftest.calls import Call, Host
from hogdet.selftest.inputs import POISON, picture, random_bytes

WINDOW = [7, 9]


def _packed(levels: list[tuple[int, int, int]]) -> tuple[Tensor, int]:
    """The table of levels of these heights, widths and last columns, with gaps between them, and its end."""
    rows, end = [], 0
    for height, width, last in levels:
        rows.append((end, height, width, last))
        end += height * width + 3
    return torch.tensor(rows), end


def sampling(scale: int) -> Call:
    """Levels of their image's size, larger and smaller. Enlarging 129 columns to 256 has ties to round."""
    images = [picture(9 * scale, 129), random_bytes(3, 1, 1), picture(23, 31 * scale)]
    levels, end = _packed([(9 * scale, 129, 0), (10, 256, 0), (2, 3, 1), (21, 28 * scale, 2), (1, 1, 2)])
    return Call(sample_levels, (torch.full((end,), POISON, dtype=torch.uint8), images, Host(levels)))


def _cascade(stages: int, trees: bool) -> list[Tensor]:
    """Stages of three nodes, which pass ever more of their windows. Their sums are exact in any order."""
    count = 3 * stages
    rectangles = torch.randint(1, 4, (count, 3, 5))
    rectangles[..., 2:4] = torch.randint(1, 3, (count, 1, 2))
    rectangles[..., 0] += 1
    rectangles[..., 4] = torch.arange(count)[:, None] % 2 * trees
    weights = torch.tensor([[-1.0, 1, 0], [-2, 1, 1], [1, -1, 0]]).repeat(stages, 1)
    splits = torch.tensor([[0.001, -1, 1], [0.002, 0.5, -0.5], [-0.003, -0.25, 0.75]]).repeat(stages, 1)
    nodes = torch.arange(count)
    branches = torch.where((nodes % 3 > 0) & trees, 2 * (nodes - 1) + nodes % 2, -1)
    return [rectangles, weights, splits, branches, nodes[2::3] + 1, -0.5 * torch.arange(1, stages + 1)]


def scan(scale: int, stages: int, trees: bool = False) -> Call:
    """Levels of several tiles across or down, of one window, and of none. With `trees`, some nodes are tilted."""
    levels, end = _packed([(9 * scale, 141 * scale, 2), (10, 43, 1), (7, 9, 2), (6, 30, 1), (30, 8, 1)])
    pixels = random_bytes(end)
    for start, height, width, _ in levels[:2].tolist():
        pixels[start : start + height * width].view(height, width)[:, width // 4 : width // 2] //= 24
    return Call(cascade_margins, (pixels, Host(levels), WINDOW, _cascade(stages, trees)))


CASES = {
    "sampling": sampling,
    "stumps": partial(scan, stages=3),
    "tilted trees": partial(scan, stages=2, trees=True),
    "no stages": partial(scan, stages=0),
}
