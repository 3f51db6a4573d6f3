"""Integral images, rectangle features and boosted cascades of them.

Levels of one grey image are stacked in a uint8 `plane`, the image itself first. Each row of the host table `levels`
is the (top, height, width) of one, and the stride of its windows. A position is the flat index of a window's corner.

Sampling, rounding and the choice of windows are OpenCV's, since its cascades were tuned to them, and the boxes of a
cascade depend on how many windows pass.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.ops.dispatch import primitive, some_number

LEAST_DEVIATION = 10  # grey levels; flatter windows are rejected unseen
STAGE_SLACK = 1e-5
_GATHERED = 2**24  # values at a time


def grey(image: Tensor) -> Tensor:
    """uint8 `[..., H, W]` brightness of `[..., 3, H, W]` pixels. The floats hold it exactly."""
    red, green, blue = image.unbind(-3)
    return (red * 9798.0).add_(green, alpha=19235).add_(blue, alpha=3735).add_(2**14).div_(2**15).to(torch.uint8)


def _sample_rows(image: Tensor, size: int) -> Tensor:
    old = len(image)
    places = ((torch.arange(size, device=image.device).double() + 0.5) * (1 / (size / old)) - 0.5).clamp(0, old - 1)
    first, share = places.long(), (places.frac() * 256).round().int()[:, None]
    return image[first] * (256 - share) + image[(first + 1).clamp(max=old - 1)] * share


@primitive("cpu", mutates=("plane",))
def sample_levels(plane: Tensor, levels: Tensor) -> None:
    """Fill every level but the first from the first, by bilinear interpolation without smoothing."""
    (_, rows, columns, _), *others = levels.tolist()
    for top, height, width, _ in others:
        sums = _sample_rows(_sample_rows(plane[:rows, :columns], height).T, width).T
        plane[top : top + height, :width] = (sums + 2**15) >> 16


def integral(images: Tensor) -> Tensor:
    """int64 `[..., H + 1, W + 1]` sums of all that lies above and to the left."""
    return F.pad(images.cumsum(-1).cumsum(-2), (1, 0, 1, 0))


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


def _rectangle_sums(table: Tensor, rectangles: Tensor, places: Tensor) -> Tensor:
    """`[..., N]` sums at flat `places` of a `[1 or 2, H + 1, W + 1]` table: an integral image, then a tilted one."""
    x, y = corners(rectangles).unbind(-1)
    offsets = (rectangles[..., 4:] * table.shape[1] + y) * table.shape[2] + x
    a, b, c, d = table.flatten()[offsets[..., None] + places].unbind(-2)
    return a - b - c + d


def _tree_sums(values: Tensor, splits: Tensor, branches: Tensor) -> Tensor:
    """`[N]` sums of the leaves that one stage's `[nodes, N]` feature values lead to."""
    below = values < splits[:, :1]
    taken = outcomes = torch.stack([below, ~below], 1)
    roots = (branches < 0)[:, None]
    while not torch.equal(taken, deeper := outcomes & (roots | taken.flatten(0, 1)[branches.clamp(min=0)])[:, None]):
        taken = deeper
    return (taken * splits[:, 1:, None]).sum((0, 1))


def _passed_shapes(plane: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return plane.new_empty(count := some_number(), dtype=torch.int64), plane.new_empty(count, dtype=torch.float32)


@primitive("cpu", shapes=_passed_shapes)
def run_cascade(
    plane: Tensor,
    levels: Tensor,
    window: list[int],
    rectangles: Tensor,
    weights: Tensor,
    splits: Tensor,
    branches: Tensor,
    ends: Tensor,
    thresholds: Tensor,
) -> tuple[Tensor, Tensor]:
    """The ascending positions of the (height, width) windows that pass every stage, and by how much they pass the last.

    `hogdet.models.viola_jones.BoostedCascade` describes the tensors. A level whose stride is 0 is not scanned, and
    nor is the window after one that fails the first stage.
    """
    (height, width), stride = window, plane.shape[1] + 1
    table = torch.stack([integral(plane), *([tilted_integral(plane)] if rectangles[..., 4].any() else [])])
    grids = [
        torch.arange(top * stride, (top + max(rows - height + 1, 0)) * stride, step * stride)[:, None]
        + torch.arange(0, max(columns - width + 1, 0), step)
        for top, rows, columns, step in levels.tolist()
        if step
    ]
    places = torch.cat([levels[:0, 0], *(grid.flatten() for grid in grids)]).to(plane.device)
    inner = places.new_tensor([1, 1, width - 2, height - 2, 0])
    sums, squares = (_rectangle_sums(t, inner, places) for t in (table, integral(plane.int().square())[None]))
    factors = contrasts(sums, squares, (height - 2) * (width - 2))
    margins, first = torch.zeros_like(factors), 0
    for end, threshold in zip(ends.tolist(), thresholds, strict=True):
        nodes, size, found = slice(first, end), _GATHERED // (12 * (end - first)) + 1, []
        for some, theirs in zip(places.split(size), factors.split(size), strict=True):
            values = (_rectangle_sums(table, rectangles[nodes], some) * weights[nodes, :, None]).sum(1) * theirs
            found.append(_tree_sums(values, splits[nodes], branches[nodes] - 2 * first))
        margins = torch.cat(found) - threshold
        passed = margins >= -STAGE_SLACK
        if first == 0:
            index, after_failure = torch.arange(len(places), device=plane.device), (~passed & (factors > 0)).roll(1)
            failures = index - torch.where(after_failure & (places % stride > 0), 0, index).cummax(0).values
            passed &= (factors > 0) & (failures % 2 == 0)
        places, factors, margins, first = places[passed], factors[passed], margins[passed], end
    return (places - places // stride)[factors > 0], margins[factors > 0]


@primitive("cpu", shapes=lambda boxes, _: boxes.new_empty(boxes.shape[0], dtype=torch.int64))
def connect_boxes(boxes: Tensor, tolerance: float) -> Tensor:
    """For each of `[N, 4]` boxes, the first box to which a chain of similar ones leads.

    Boxes are similar if no side differs by over `tolerance` of the mean of their least width and least height.
    """
    sizes, pairs = boxes[:, 2:] - boxes[:, :2], []
    index = groups = torch.arange(len(boxes), device=boxes.device)
    for some in index.split(_GATHERED // (4 * len(boxes) + 1) + 1):
        reach = torch.minimum(sizes[some, None], sizes).sum(2).double() * tolerance / 2
        first, second = ((boxes[some, None] - boxes).abs().amax(2) <= reach).nonzero().unbind(1)
        pairs.append(torch.stack([some[first], second]))
    first, second = torch.cat(pairs, 1)
    while not torch.equal(groups, lower := groups.scatter_reduce(0, first, groups[second], "amin")):
        groups = lower[lower]
    return groups
