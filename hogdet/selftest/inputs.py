"""Random inputs that the cases of several ops share."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from hogdet.features.pyramid.layout import Layout
from hogdet.ops import resizing
from hogdet.selftest.calls import Call, Host

Sizes = Sequence[tuple[int, int, int]]  # the height, width and cell of each level

POISON = 171
EVERY_CELL = [(cell + 1, 2 * cell + 3, cell) for cell in range(2, 17)]
SEVERAL_TILES = [(21, 35, 2), (9, 83, 5), (1, 1, 2), (3, 40, 8)]


def random_bytes(*shape: int) -> Tensor:
    """uint8 noise from the global generator."""
    return torch.randint(256, shape, dtype=torch.uint8)


def picture(height: int, width: int) -> Tensor:
    """Noise beside faint noise, over a flat patch and the steepest gradients there are."""
    image = random_bytes(3, height, width)
    image[:, :, width // 2 :] //= 24
    image[:, height // 2 :, : width // 3] = 77
    y, x = torch.arange(height)[:, None], torch.arange(width)
    image[:, height // 2 :, 2 * width // 3 :] = ((y + x) // 2 % 2 * 255)[height // 2 :, 2 * width // 3 :]
    return image


def pack(images: list[Tensor]) -> tuple[Tensor, list[tuple[int, ...]]]:
    """`[3, H, W]` images in one buffer of pixels, and the (offset, height, width) of each."""
    levels, end = [], 0
    for image in images:
        levels.append((end, *image.shape[1:]))
        end += image.numel()
    return torch.cat([*(image.flatten() for image in images), random_bytes(resizing.SLACK)]), levels


def scene(sizes: Sizes, scale: int) -> tuple[Tensor, Layout]:
    """The pixels and layout of levels of these sizes."""
    pixels, levels = pack([picture(height * scale, width * scale) for height, width, _ in sizes])
    return pixels, Layout(levels, [cell for *_, cell in sizes], (1, 2), pixels.device)


def features(scale: int, op: Callable[..., None], options: tuple[Any, ...], dim: int) -> Call:
    """Wanted cells lie beside the edges of tiles that hold none. Other channels must stay as they were."""
    pixels, layout = scene([(23, 38, 2), (13, 12, 3)], scale)
    height, width, top, left = layout.grids[0, 4:].tolist()
    wanted, first = layout.inside.clone(), 3
    grid = wanted[top : top + height, left : left + width]
    grid[8:32] = grid[:, 15:60] = False
    plane = torch.full((*layout.shape, dim + 8), POISON, dtype=torch.uint8)
    plane[~wanted] = 0
    return Call(op, (plane, first, wanted, pixels, Host(layout.grids), *options), tolerance=1)


def grid_layout(scale: int, gap: tuple[int, int]) -> Layout:
    """Grids of which one has several tiles, and others a single row or column."""
    sizes = (11, 13), (1, 7), (5, 1), (3, 3)
    return Layout([(0, rows * scale, columns * scale) for rows, columns in sizes], 1, gap, torch.device("cpu"))


def some_windows(layout: Layout, views: int, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Random views from -1 up, grids and centres. The first two are the first and the last in the plane."""
    centres, grids = layout.cells
    rows = torch.cat([centres.argsort()[[0, -1]], torch.randint(len(centres), (count,))])[:count]
    return torch.randint(-1, views, (count,)).masked_fill(torch.arange(count) < 2, 0), grids[rows], centres[rows]


def random_boxes(count: int, span: int) -> Tensor:
    """Whole-numbered boxes, some of which have no area."""
    corners = torch.randint(span, (count, 2))
    return torch.cat([corners, corners + torch.randint(30, (count, 2))], 1).float()
