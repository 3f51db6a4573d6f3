"""Histograms of oriented gradients (thesis 4.1)."""

import torch
from torch import Tensor

from hogdet.features.base import Feature
from hogdet.features.images import as_image_list, wants_gradients
from hogdet.features.options import choose
from hogdet.features.pyramid.layout import Layout, cell_count
from hogdet.features.registry import register
from hogdet.ops.gradients import float_histograms, gradient_features, normalise_gradients, orientation_histograms

BLOCK_MIRROR = torch.tensor([2, 3, 0, 1], device="cpu")


def mirror_in_blocks(mirror: Tensor) -> Tensor:
    """The permutation of channels that are repeated for each of a cell's four blocks."""
    return (len(mirror) * BLOCK_MIRROR[:, None] + mirror).flatten()


@register("hog36", dim=36)
@register("hog13", dim=13)
@register("hog")
class HOG(Feature):
    """Gradient directions, normalised by each of the four 2x2 blocks of cells around a cell.

    | `dim` | channels |
    |---|---|
    | 31 | 18 signed and 9 unsigned directions summed over blocks, then 4 blocks summed over directions |
    | 13 | the same without signed directions |
    | 36 | 9 unsigned directions for each block |

    >>> HOG()(torch.rand(2, 3, 64, 48)).shape
    torch.Size([2, 31, 6, 4])
    """

    def __init__(self, dim: int = 31, cell: int = 8) -> None:
        signed, unsigned, blocks = (9 - torch.arange(18)) % 18, -torch.arange(9) % 9, BLOCK_MIRROR
        mirrors = {
            13: torch.cat([unsigned, 9 + blocks]),
            31: torch.cat([signed, 18 + unsigned, 27 + blocks]),
            36: mirror_in_blocks(unsigned),
        }
        super().__init__(choose("HOG dim", dim, mirrors), cell, dim=dim)

    def forward(self, images: Tensor) -> Tensor:
        """A batch that requires gradients is not rounded to bytes, and the result is differentiable in it."""
        if not wants_gradients(images):
            return super().forward(images)
        as_image_list(images)
        grid = [max(cell_count(side, self.cell), 1) for side in images.shape[2:]]
        levels = 255 * images.to(torch.promote_types(images.dtype, torch.float32))
        with torch.autocast(images.device.type, enabled=False):
            histograms = float_histograms(levels, self.cell, grid)
            features = normalise_gradients(histograms.flatten(0, 1), self.dim).unflatten(0, (len(images), -1))
        return features[:, 1:-1, 1:-1].permute(0, 3, 1, 2)

    def values(self, pixels: Tensor, layout: Layout) -> Tensor:
        return normalise_gradients(orientation_histograms(pixels, layout.grids, list(layout.shape)), self.dim)

    def write(self, plane: Tensor, first: int, wanted: Tensor, pixels: Tensor, layout: Layout) -> None:
        gradient_features(plane, first, wanted, pixels, layout.grids, self.dim)
