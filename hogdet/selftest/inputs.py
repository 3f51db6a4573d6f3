"""Random inputs that the cases of several ops share."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from hogdet.features.layout import Layout
from hogdet.features.pyramid import Level
from hogdet.ops import resizing
from hogdet.selftest.calls import Call, Host

Sizes = Sequence[tuple[int, int, int]]  # the height, width and cell of each level

POISON = 171
EVERY_CELL = [(cell + 1, 2 * cell + 3, cell) for cell in range(2, 17)]
SEVERAL_TILES = [(21, 35, 2), (9, 83, 5), (1, 1, 2), (3, 40, 8)]


def random_bytes(*shape: int) -> Tensor:
    return torch.randint(256, shape, dtype=torch.uint8)


def picture(height: int, width: int) -> Tensor:
    """Noise beside faint noise, over a flat patch and the steepest gradients there are."""
    image = random_bytes(3, height, width)
    image[:, :, width // 2 :] //= 24
    image[:, height // 2 :, : width // 3] = 77
    y, x = torch.arange(height)[:, None], torch.arange(width)
    image[:, height // 2 :, 2 * width // 3 :] = ((y + x) // 2 % 2 * 255)[height // 2 :, 2 * width // 3 :]
    return image


def pack(images: list[Tensor]) -> tuple[Tensor, list[Level]]:
    levels, end = [], 0
    for image in images:
        levels.append(Level(end, *image.shape[1:]))
        end += image.numel()
    return torch.cat([*(image.flatten() for image in images), random_bytes(resizing.SLACK)]), levels


def scene(sizes: Sizes, scale: int) -> tuple[Tensor, Layout]:
    """The pixels and layout of levels of these sizes."""
    pixels, levels = pack([picture(height * scale, width * scale) for height, width, _ in sizes])
    return pixels, Layout([(level, s[2]) for level, s in zip(levels, sizes, strict=True)], (1, 2), pixels.device)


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
