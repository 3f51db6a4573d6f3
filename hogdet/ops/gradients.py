"""Histograms of oriented gradients. See `cells` for the tables and planes."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.ops.cells import far_shares, write_features
from hogdet.ops.dispatch import primitive
from hogdet.ops.voting import vote

DIRECTIONS = 18
SLOPE_BITS = 12
SLOPES = tuple(round(math.tan(math.radians(angle)) * 2**SLOPE_BITS) for angle in (10, 30, 50, 70))
MAGNITUDE_STEPS = 8  # per grey level
FINE_LEVELS = 256  # to a grey level, at which the direction of a float gradient is decided
CAP = 0.2
ENERGY_FLOOR = 1e-4 * (2 * MAGNITUDE_STEPS * 16**2) ** 2  # 1e-4 in the integer votes of an 8-pixel cell


def _differences(image: Tensor) -> tuple[Tensor, Tensor]:
    return image[..., 1:-1, 2:] - image[..., 1:-1, :-2], image[..., 2:, 1:-1] - image[..., :-2, 1:-1]


def strongest_gradient(image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Centred differences (dx, dy) and fixed-point magnitude in each pixel's first strongest channel."""
    dx, dy = _differences(image)
    squared, channel = (dx * dx + dy * dy).max(0, keepdim=True)
    root = squared.double().sqrt().float()  # correctly rounded, which torch's float root is not
    magnitude = (root * MAGNITUDE_STEPS + 0.5).int()
    return dx.gather(0, channel), dy.gather(0, channel), magnitude


def _ballots(image: Tensor) -> tuple[Tensor, Tensor]:
    """Two ballots a pixel. They differ only for vertical gradients, which lie between two directions."""
    dx, dy, magnitude = strongest_gradient(image)
    steep = torch.stack([dy.abs() << SLOPE_BITS > dx.abs() * slope for slope in SLOPES]).sum(0)
    upper = torch.where(torch.cat([dx < 0, dx <= 0]), DIRECTIONS // 2 - steep, steep)
    return torch.where(dy < 0, -upper % DIRECTIONS, upper), magnitude


def float_histograms(images: Tensor, cell: int, grid: list[int]) -> Tensor:
    """`[N, *grid, 18]` `orientation_histograms` of float `[N, C, H, W]` grey levels, differentiable in them.

    A direction is a choice, which has no derivative, so gradients flow through the magnitudes.
    """
    before = cell - cell // 2 + 1
    bottom, right = ((cells + 1) * cell + 2 - before - side for cells, side in zip(grid, images.shape[2:], strict=True))
    pixels = F.pad(images, (before, right, before, bottom), mode="replicate").transpose(0, 1)
    directions, _ = _ballots((pixels.detach() * FINE_LEVELS).round().long())
    squared = torch.stack(_differences(pixels)).square().sum(0).amax(0)
    edges = squared > FINE_LEVELS**-2  # normalisation would make features of rounding errors
    magnitude = squared.where(edges, 1).sqrt() * edges * MAGNITUDE_STEPS
    votes = F.one_hot(directions, DIRECTIONS).sum(0) * magnitude[..., None]
    far = images.new_tensor(far_shares(cell, bilinear=True))
    shares = torch.cat([far, 2 * cell - far])
    return votes.unfold(1, 2 * cell, cell).matmul(shares).unfold(2, 2 * cell, cell).matmul(shares)


@primitive("cpu", "cuda", shapes=lambda pixels, _, shape: pixels.new_empty(*shape, DIRECTIONS, dtype=torch.int32))
def orientation_histograms(pixels: Tensor, grids: Tensor, shape: list[int]) -> Tensor:
    """int32 `[*shape, 18]` sums of gradient magnitude, for directions centred on 0, 20, ... degrees."""
    return vote(pixels, grids, shape, _ballots, DIRECTIONS, margin=1, bilinear=True)


def capped_by_block(values: Tensor, energy: Tensor) -> Tensor:
    """Normalise `[H, W, D]` by each 2x2 block around a cell, giving `[H, W, 4, D]`.

    The blocks lie down-right, up-right, down-left and up-left.
    """
    energy = F.pad(energy, (1, 1, 1, 1))
    across = energy[:, 1:] + energy[:, :-1]
    scale = (across[1:] + across[:-1] + ENERGY_FLOOR).rsqrt()
    scales = torch.stack([scale[1:, 1:], scale[:-1, 1:], scale[1:, :-1], scale[:-1, :-1]], -1)
    return (values[:, :, None] * scales[..., None]).clamp(max=CAP)


def normalise_gradients(histograms: Tensor, dim: int) -> Tensor:
    """`[H, W, 18]` histograms to HOG13, HOG31 or HOG36 features `[H, W, dim]`."""
    signed = histograms.to(torch.promote_types(histograms.dtype, torch.float32))
    unsigned = signed[..., :9] + signed[..., 9:]
    values = torch.cat([signed, unsigned], -1) if dim == 31 else unsigned
    capped = capped_by_block(values, unsigned.square().sum(-1))
    if dim == 36:
        return capped.flatten(2)
    textured = capped[..., :DIRECTIONS]
    return torch.cat([capped.sum(2) / 2, textured.sum(3) / math.sqrt(textured.shape[3])], -1)


@primitive("cpu", "cuda", mutates=("plane",))
def gradient_features(plane: Tensor, first: int, wanted: Tensor, pixels: Tensor, grids: Tensor, dim: int) -> None:
    """Write HOG features of `dim` channels into the `wanted` cells, which exclude each grid's outer ring."""
    histograms = orientation_histograms(pixels, grids, list(wanted.shape))
    write_features(plane, first, wanted, normalise_gradients(histograms, dim))
