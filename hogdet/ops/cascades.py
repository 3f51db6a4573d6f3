"""Integral images, rectangle features and boosted cascades of them.

The grey levels of a batch lie one after another in flat uint8 `pixels`. Each row of a host table `levels` starts with
the (first pixel, height, width) of one. A position is the index in `pixels` of a window's corner.

Sampling, rounding and the choice of windows are OpenCV's, since its cascades were tuned to them, and the boxes of a
cascade depend on how many windows pass.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.ops.dispatch import primitive, some_number
from hogdet.ops.transfers import constant

LEAST_DEVIATION = 10  # grey levels; flatter windows are rejected unseen
STAGE_SLACK = 1e-5
LUMA, LUMA_BITS = (9798, 19235, 3735), 15  # the fixed-point weights of red, green and blue
_GATHERED = 2**24  # values at a time


def grey(image: Tensor) -> Tensor:
    """uint8 `[..., H, W]` brightness of `[..., 3, H, W]` pixels. The floats hold it exactly."""
    red, green, blue = image.unbind(-3)
    sums = (red * float(LUMA[0])).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])
    return sums.add_(2 ** (LUMA_BITS - 1)).div_(2**LUMA_BITS).to(torch.uint8)


def _sample_rows(image: Tensor, size: int) -> Tensor:
    old = len(image)
    places = ((torch.arange(size, device=image.device).double() + 0.5) * (1 / (size / old)) - 0.5).clamp(0, old - 1)
    first, share = places.long(), (places.frac() * 256).round().int()[:, None]
    return image[first] * (256 - share) + image[(first + 1).clamp(max=old - 1)] * share


@primitive("cpu", "cuda", mutates=("pixels",))
def sample_levels(pixels: Tensor, images: list[Tensor], levels: Tensor) -> None:
    """Fill levels from uint8 `[3, H, W]` images, by bilinear interpolation of their `grey` without smoothing.

    The fourth column of `levels` is the index of each one's image, in ascending order.
    """
    greys = list(map(grey, images))
    for start, height, width, image in levels.tolist():
        sums = _sample_rows(_sample_rows(greys[image], height).T, width).T
        pixels[start : start + height * width] = (sums.flatten() + 2**15) >> 16


def integral(images: Tensor) -> Tensor:
    """int64 `[..., H + 1, W + 1]` sums of all the whole numbers that lie above and to the left."""
    return F.pad(images.cumsum(-1, dtype=torch.int64).cumsum(-2), (1, 0, 1, 0))


def _down_diagonals(values: Tensor) -> Tensor:
    """Running sums of `[H, W]` values towards the lower left."""
    height, width = values.shape
    skewed = F.pad(values, (0, height)).flatten()[: height * (width + height - 1)].view(height, -1).cumsum(0)
    return F.pad(skewed.flatten(), (0, height)).view(height, -1)[:, :width]


def tilted_integral(image: Tensor) -> Tensor:
    """`[H + 1, W + 1]` values whose corner differences are the sums of rectangles turned by 45 degrees."""
    rows = F.pad(image.cumsum(1), (2, 0))
    return F.pad(_down_diagonals(rows[:, 1:]) - _down_diagonals(rows[:, :-1].flip(1)).flip(1), (0, 0, 1, 0))


def corners(rectangles: Tensor) -> Tensor:
    """`[..., 4, 2]` (x, y) corners of `[..., 5]` rows of (x, y, width, height, tilted). A sum is `a - b - c + d`."""
    x, y, width, height, tilted = rectangles.unbind(-1)
    xs = x, x + width, x - tilted * height, x + width - tilted * height
    ys = y, y + tilted * width, y + height, y + height + tilted * width
    return torch.stack([torch.stack(xs, -1), torch.stack(ys, -1)], -1)


def contrasts(sums: Tensor, squares: Tensor, area: int) -> Tensor:
    """What features are multiplied by, given the sums inside each window's border. It is zero for flat windows."""
    spread = area * squares - sums * sums
    return spread.double().rsqrt().float().where(spread > (LEAST_DEVIATION * area) ** 2, 0)


def _tables(image: Tensor) -> Tensor:
    """`[3, (H + 1) * (W + 1)]` the integral image, the tilted one, and that of the squares."""
    return torch.stack([integral(image), tilted_integral(image), integral(image.int().square())]).flatten(1)


def _windows(levels: Tensor, window: list[int], device: torch.device) -> Tensor:
    """`[4, N]` each window's position, its place in the joined `_tables`, their width there, and its column."""
    found, first = [], 0
    for start, height, width, stride in levels.tolist():
        rows = torch.arange(0, max(height - window[0] + 1, 0), stride, device=device)
        columns = torch.arange(0, max(width - window[1] + 1, 0), stride, device=device)
        y, x = torch.cartesian_prod(rows, columns).T
        found.append(
            torch.stack([start + y * width + x, first + y * (width + 1) + x, torch.full_like(x, width + 1), x])
        )
        first += (height + 1) * (width + 1)
    return torch.cat(found, 1)


def _rectangle_sums(tables: Tensor, rectangles: Tensor, windows: Tensor) -> Tensor:
    """`[..., N]` sums of `[..., 5]` rectangles in `_windows`. A tilted one is read from the second of the `tables`."""
    x, y = corners(rectangles).unbind(-1)
    offsets = rectangles[..., 4:] * tables.shape[1] + x
    a, b, c, d = tables.flatten()[offsets[..., None] + y[..., None] * windows[2] + windows[1]].unbind(-2)
    return a - b - c + d


def _tree_sums(values: Tensor, splits: Tensor, branches: Tensor) -> Tensor:
    """`[N]` sums of the leaves that one stage's `[nodes, N]` feature values lead to."""
    below = values < splits[:, :1]
    taken = outcomes = torch.stack([below, ~below], 1)
    roots = (branches < 0)[:, None]
    while not torch.equal(taken, deeper := outcomes & (roots | taken.flatten(0, 1)[branches.clamp(min=0)])[:, None]):
        taken = deeper
    return (taken * splits[:, 1:, None]).sum((0, 1))


def _skipped(failed: Tensor, columns: Tensor) -> Tensor:
    """Which windows come after one that `failed`, in the same row, and was not skipped itself."""
    index = torch.arange(len(failed), device=failed.device)
    failures = index - torch.where(failed.roll(1) & (columns > 0), 0, index).cummax(0).values
    return failures % 2 == 1


@primitive("cpu", "cuda", shapes=lambda pixels, *_: torch.empty_like(pixels, dtype=torch.float32))
def cascade_margins(pixels: Tensor, levels: Tensor, window: list[int], cascade: list[Tensor]) -> Tensor:
    """By how much the (height, width) window at each position passes the last stage, or -inf if it fails any.

    `cascade` is the six tensors of a `hogdet.models.viola_jones.BoostedCascade`, in order. The fourth column of
    `levels` is the stride of the windows, 1 or 2. The window after one that fails the first stage is skipped.
    """
    rectangles, weights, splits, branches, ends, thresholds = cascade
    everywhere = torch.full_like(pixels, -math.inf, dtype=torch.float32)
    if not len(levels):
        return everywhere
    images = [pixels[start : start + rows * columns].view(rows, columns) for start, rows, columns, _ in levels.tolist()]
    tables = torch.cat(list(map(_tables, images)), 1)
    windows = _windows(levels, window, pixels.device)
    inner = constant((1, 1, window[1] - 2, window[0] - 2, 0), pixels.device)
    sums, squares = (_rectangle_sums(table, inner, windows) for table in (tables, tables[2:]))
    factors = contrasts(sums, squares, (window[0] - 2) * (window[1] - 2))
    margins, first = torch.zeros_like(factors), 0
    for end, threshold in zip(ends.tolist(), thresholds, strict=True):
        nodes, size, found = slice(first, end), _GATHERED // (12 * (end - first)) + 1, []
        for some, theirs in zip(windows.split(size, 1), factors.split(size), strict=True):
            values = (_rectangle_sums(tables, rectangles[nodes], some) * weights[nodes, :, None]).sum(1) * theirs
            found.append(_tree_sums(values, splits[nodes], branches[nodes] - 2 * first))
        margins = torch.cat(found) - threshold
        passed = margins >= -STAGE_SLACK
        if first == 0:
            passed &= (factors > 0) & ~_skipped(~passed & (factors > 0), windows[3])
        left = passed.nonzero()[:, 0]
        windows, factors, margins, first = windows[:, left], factors[left], margins[left], end
    return everywhere.index_put_((windows[0],), margins.where(factors > 0, -math.inf))


def _passed_shapes(pixels: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return pixels.new_empty(count := some_number(), dtype=torch.int64), pixels.new_empty(count, dtype=torch.float32)


@primitive("cpu", shapes=_passed_shapes)
def run_cascade(pixels: Tensor, levels: Tensor, window: list[int], cascade: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The ascending positions of the windows that pass, and their `cascade_margins`. It waits for a GPU once."""
    margins = cascade_margins(pixels, levels, window, cascade)
    positions = (margins > -math.inf).nonzero()[:, 0]
    return positions, margins[positions]
