"""The geometry of windows: listing them, the cells under them, and their boxes.

A window is a row of three int64 `[N]` columns: its view, its grid, and its centre in the plane. See `cells` for
the table of `grids`, and `filters` for views and centres.
"""

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.boxes import around
from hogdet.ops.dispatch import primitive
from hogdet.ops.filters import displacements
from hogdet.ops.tables import values_of
from hogdet.ops.transfers import upload


@primitive("cpu", "cuda", mutates=("out",))
def list_windows(out: Tensor, passed: Tensor | None, grids: Tensor, counts: Tensor, width: int) -> None:
    """Fill `[3, N]` with the windows that `screen_windows` has `passed`, in its order, in a plane of this `width`.

    `counts` is its other result, as a host table. Without `passed`, every grid with a count is listed whole.
    """
    rows, columns, top, left = values_of(grids)[:, 4:].T
    grid = np.arange(len(rows)).repeat(rows * columns)
    y, x = np.divmod(np.arange(len(grid)) - grid.searchsorted(grid), columns[grid])
    cells = upload(np.stack([grid, (top[grid] + y) * width + left[grid] + x]), out.device)
    if passed is None:
        view, cell = upload(np.stack(values_of(counts)[:, grid].nonzero()), out.device)
    else:
        view, cell = passed.nonzero().T
    out.copy_(torch.cat([view[None], cells[:, cell]]))


@primitive("cpu", "cuda", mutates=("mask",))
def cover(mask: Tensor, grids: Tensor, sizes: Tensor, view: Tensor, grid: Tensor, centre: Tensor) -> None:
    """Set the cells of a bool `[H, W]` mask that lie under windows, but for their grids' outer rings and beyond.

    `sizes` is a host table of (h, w, above, beside) for each view: its rectangle, and how far that reaches above
    and to the left of the centre. A view of -1 covers nothing.
    """
    size, before = upload(values_of(sizes), mask.device)[view].chunk(2, 1)
    extent, origin = upload(values_of(grids)[:, 4:], mask.device)[grid].chunk(2, 1)
    corner = torch.stack([centre // mask.shape[1], centre % mask.shape[1]], 1) - before
    first, end = corner.maximum(origin + 1), (corner + size).minimum(origin + extent - 1)
    real = (first < end).all(1) & (view >= 0)
    edges = mask.new_zeros(mask.shape[0] + 1, mask.shape[1] + 1, dtype=torch.int64)
    for y, x, sign in ((first, first, 1), (first, end, -1), (end, first, -1), (end, end, 1)):
        edges.index_put_((y[:, 0] * real, x[:, 1] * real), sign * real.long(), accumulate=True)
    mask |= edges.cumsum(0).cumsum(1)[:-1, :-1] > 0


@primitive("cpu", "cuda", mutates=("mask",))
def cover_grids(mask: Tensor, grids: Tensor) -> None:
    """Set all that `cover` ever could."""
    cells = np.zeros(mask.shape, bool)
    for rows, columns, top, left in values_of(grids)[:, 4:].tolist():
        cells[top + 1 : top + rows - 1, left + 1 : left + columns - 1] = True
    mask |= upload(cells, mask.device)


@primitive("cpu", "cuda")
def window_boxes(
    objects: Tensor, frames: Tensor, width: int, view: Tensor, grid: Tensor, centre: Tensor,
    deltas: Tensor | None, regressors: Tensor | None, moves: Tensor,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`[N, 4]` the object in each window in its image's pixels, whole and then clipped. A view of -1 gives zeros.

    Args:
        objects: `[V, 4]` the (x, y) of each view's object from its centre cell's corner, and its (w, h), in cells.
        frames: `[G, 6]` each grid's (x, y) in the plane, then the (w, h) in pixels of a cell and of the image.
        deltas: `[N, 4]` shifts of the four sides, in units of the box's width and height.
        regressors: `[V, 4, 2 * P + 1]` further shifts: weights of the (dy, dx) of `[N, P]` `moves`, and of a one.
    """
    offset, size = objects[view].chunk(2, 1)
    origin, scale, limit = frames[grid].chunk(3, 1)
    cell = torch.stack([centre % width, centre // width], 1)
    boxes = around((cell - origin + offset) * scale, size * scale)
    shifts = torch.zeros_like(boxes) if deltas is None else deltas
    if regressors is not None:
        inputs = torch.cat([torch.stack(displacements(moves), 2).flatten(1), torch.ones_like(view[:, None])], 1)
        shifts = shifts + (regressors[view] * inputs[:, None]).sum(2)
    boxes = boxes + shifts * (size * scale).repeat(1, 2)
    boxes = boxes.masked_fill(view[:, None] < 0, 0)
    return boxes, boxes.clamp(min=0).minimum(limit.repeat(1, 2))
