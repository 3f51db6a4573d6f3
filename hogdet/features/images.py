"""The image convention: whatever users pass becomes uint8 RGB."""

import torch
from torch import Tensor

from hogdet.errors import HogdetError

MAX_PIXELS = 150_000_000
_OVERSHOOT = 0.25  # bicubic resizing and added noise leave float images a little outside 0..1


def as_bytes(image: Tensor) -> Tensor:
    """Check a grey or RGB `[C, H, W]` image, uint8 or float in 0..1, and return it as uint8 `[3, H, W]`."""
    return as_image_list([image])[0]


def as_image_list(images: Tensor | list[Tensor] | tuple[Tensor, ...]) -> list[Tensor]:
    """The same for a list of images or an `[N, C, H, W]` batch. Floats cost one wait for their device in all."""
    if isinstance(images, Tensor) and images.ndim != 4:
        raise HogdetError(
            f"expected a list of [C, H, W] images or an [N, C, H, W] batch, not a tensor of "
            f"{list(images.shape)}; pass one image as [image]"
        )
    checked = [_checked(image) for image in images]
    if all(image.dtype == torch.uint8 for image in checked):
        return checked
    if isinstance(images, Tensor):
        checked = [_plain(images)]
    if not torch.compiler.is_exporting():
        _check_range([image for image in checked if image.is_floating_point()])
    converted = [_rounded(image) if image.is_floating_point() else image for image in checked]
    return list(converted[0]) if isinstance(images, Tensor) else converted


def wants_gradients(images: object) -> bool:
    """Whether autograd is following a batch of images."""
    return isinstance(images, Tensor) and images.requires_grad and torch.is_grad_enabled()


def _checked(image: Tensor) -> Tensor:
    if not isinstance(image, Tensor):
        raise HogdetError(f"an image must be a [C, H, W] tensor, not {type(image).__name__}; see hogdet.read_image")
    shape, dtype = image.shape, image.dtype
    if len(shape) != 3 or shape[0] not in (1, 3) or 0 in shape:
        hint = "; use image.permute(2, 0, 1)" if len(shape) == 3 and shape[2] in (1, 3) else ""
        raise HogdetError(f"an image must be [C, H, W] with 1 or 3 channels, not {list(shape)}{hint}")
    if shape[1] * shape[2] > MAX_PIXELS:
        raise HogdetError(f"an image of {list(shape)} is over the limit of {MAX_PIXELS:,} pixels")
    if dtype != torch.uint8 and not dtype.is_floating_point:
        raise HogdetError(f"an image must be uint8 or float, not {dtype}")
    return image if type(image) is Tensor and dtype == torch.uint8 and shape[0] == 3 else _plain(image)


def _plain(images: Tensor) -> Tensor:
    """`[..., 3, H, W]`, with no gradient and of no subclass."""
    images = images.detach() if torch.compiler.is_exporting() else images.detach().as_subclass(Tensor)
    return images.expand(*images.shape[:-3], 3, -1, -1)


def _check_range(images: list[Tensor]) -> None:
    for device in {image.device for image in images}:
        ends = torch.stack([end.float() for image in images if image.device == device for end in torch.aminmax(image)])
        for low, high in ends.view(-1, 2).tolist():
            if not (low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT):
                raise HogdetError(f"a float image must lie in 0..1, unnormalised; this one spans {low:.3g}..{high:.3g}")


def _rounded(images: Tensor) -> Tensor:
    return (images.float() * 255).round_().clamp_(0, 255).to(torch.uint8)
