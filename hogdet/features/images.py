"""The image convention: whatever users pass becomes uint8 RGB."""

import torch
from torch import Tensor

from hogdet.errors import HogdetError

MAX_PIXELS = 150_000_000
_OVERSHOOT = 0.25  # bicubic resizing and added noise leave float images a little outside 0..1


def as_bytes(image: Tensor) -> Tensor:
    """Check a grey or RGB `[C, H, W]` image, uint8 or float in 0..1, and return it as uint8 `[3, H, W]`."""
    if not isinstance(image, Tensor):
        raise HogdetError(f"an image must be a [C, H, W] tensor, not {type(image).__name__}; see hogdet.read_image")
    if image.ndim != 3 or image.shape[0] not in (1, 3) or image.numel() == 0:
        hint = "; use image.permute(2, 0, 1)" if image.ndim == 3 and image.shape[2] in (1, 3) else ""
        raise HogdetError(f"an image must be [C, H, W] with 1 or 3 channels, not {list(image.shape)}{hint}")
    if image.shape[1] * image.shape[2] > MAX_PIXELS:
        raise HogdetError(f"an image of {list(image.shape)} is over the limit of {MAX_PIXELS:,} pixels")
    image = image.detach()
    if not torch.compiler.is_exporting():
        image = image.as_subclass(Tensor)
        if image.is_floating_point():
            _check_range(*(float(value) for value in torch.aminmax(image)))
    if image.is_floating_point():
        image = (image.float() * 255).round_().clamp_(0, 255).to(torch.uint8)
    elif image.dtype != torch.uint8:
        raise HogdetError(f"an image must be uint8 or float, not {image.dtype}")
    return image.expand(3, -1, -1)


def _check_range(low: float, high: float) -> None:
    if not (low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT):
        raise HogdetError(f"a float image must lie in 0..1, unnormalised; this one spans {low:.3g}..{high:.3g}")


def as_image_list(images: Tensor | list[Tensor] | tuple[Tensor, ...]) -> list[Tensor]:
    """Apply `as_bytes` to a list of images or an `[N, C, H, W]` batch."""
    if isinstance(images, Tensor) and images.ndim != 4:
        raise HogdetError(
            f"expected a list of [C, H, W] images or an [N, C, H, W] batch, not a tensor of "
            f"{list(images.shape)}; pass one image as [image]"
        )
    return [as_bytes(image) for image in images]
