"""Cases for `ops/windows.py`."""

from functools import partial

import torch

from hogdet.features.pyramid.layout import Layout
from hogdet.ops import windows
from hogdet.ops.filters import SPAN
from hogdet.selftest.calls import Call, Host
from hogdet.selftest.inputs import grid_layout, some_windows


def listed(scale: int, share: float | None) -> Call:
    layout = grid_layout(3 * scale, (1, 2))
    areas = torch.from_numpy(layout.areas)
    passed = (torch.rand(3, len(areas)) < 0.7).repeat_interleave(areas, 1)
    passed &= torch.rand(passed.shape) < (1 if share is None else share)
    counts = torch.stack([some.sum(1) for some in passed.split(areas.tolist(), 1)], 1)
    out = torch.zeros(3, int(counts.sum()), dtype=torch.int64)
    flags = None if share is None else passed
    return Call(windows.list_windows, (out, flags, Host(layout.grids), Host(counts), layout.shape[1]))


def covered(scale: int) -> Call:
    layout = grid_layout(3 * scale, (1, 2))
    sizes = torch.tensor([[3, 2, 1, 1], [0, 0, 0, 0], [2, 19, 1, 9], [5, 1, 4, 0]])
    mask, places = torch.rand(layout.shape) < 0.1, some_windows(layout, len(sizes), 37 * scale**2)
    return Call(windows.cover, (mask, Host(layout.grids), Host(sizes), *places))


def interiors(scale: int) -> Call:
    layout = Layout([(0, 19 * scale, 131 * scale), (0, 2, 5), (0, 3, 3), (0, 4, 1)], 1, (1, 2), torch.device("cpu"))
    return Call(windows.cover_grids, (torch.rand(layout.shape) < 0.1, Host(layout.grids)))


def boxes(scale: int, parts: int | None, shifted: bool) -> Call:
    layout, count = grid_layout(scale, (1, 2)), 67 * scale
    view, grid, centre = some_windows(layout, 3, count)
    frames = torch.cat([layout.grids[:, 6:].flip(1), torch.rand(4, 2) + 1, torch.rand(4, 2) * 20 * scale], 1)
    deltas = torch.randn(count, 4) / 4 if shifted else None
    regressors = None if parts is None else torch.randn(3, 4, 2 * parts + 1) / 16
    moves = torch.randint(SPAN**2, (count, parts or 0))
    arguments = 5 * torch.rand(3, 4), frames, layout.shape[1], view, grid, centre, deltas, regressors, moves
    return Call(windows.window_boxes, arguments, tolerance=1e-3)


CASES = {
    "some listed": partial(listed, share=0.1),
    "none listed": partial(listed, share=0),
    "all listed": partial(listed, share=None),
    "covered": covered,
    "interiors": interiors,
    "plain boxes": partial(boxes, parts=None, shifted=False),
    "boxes from features": partial(boxes, parts=0, shifted=True),
    "boxes from parts": partial(boxes, parts=3, shifted=False),
}
