"""Cutting boxes out of images."""

from torch import Tensor

from hogdet.ops.dispatch import primitive
from hogdet.ops.transfers import upload


def _shapes(images: list[Tensor], owners: Tensor, _: Tensor, size: list[int]) -> Tensor:
    return images[0].new_empty(owners.shape[0], 3, *size)


@primitive("cuda", shapes=_shapes)
def patches(images: list[Tensor], owners: Tensor, boxes: Tensor, size: list[int]) -> Tensor:
    """uint8 `[N, 3, *size]` averages under boxes of uint8 `[3, H, W]` images, which are black beyond their edges.

    The float32 `[N, 4]` `boxes`, and the `[N]` indices of the images that are their `owners`, stay on the host.
    """
    from torchvision.ops import roi_align  # slow to import

    out = _shapes(images, owners, boxes, size)
    for owner in owners.unique().tolist():
        rows = (owners == owner).nonzero()[:, 0]
        means = roi_align(images[owner][None].float(), [upload(boxes[rows], out.device)], size, aligned=True)
        out.index_copy_(0, upload(rows, out.device), means.round_().byte())
    return out
