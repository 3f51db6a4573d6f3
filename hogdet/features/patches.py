"""Cutting boxes out of an image."""

import torch
from torch import Tensor

from hogdet.ops.transfers import upload


def patches(image: Tensor, boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """uint8 `[N, C, *size]` averages under `[N, 4]` boxes of a `[C, H, W]` image, which is black beyond its edges."""
    from torchvision.ops import roi_align  # slow to import

    return roi_align(image[None].float(), [upload(boxes, image.device)], size, aligned=True).round_().to(torch.uint8)
