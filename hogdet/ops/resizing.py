"""Fixed-point resizing inside one packed buffer of pixels.

`pixels` is flat uint8. It holds each level as `[3, height, width]` at its offset, and ends with `SLACK` spare
bytes so that kernels may read whole vectors. Tables such as `jobs` are int64 and stay on the host.
"""

import torch
from torch import Tensor

from hogdet.ops.dispatch import primitive

SLACK = 64
WEIGHT_BITS = 6
TAPS = 3


def level(pixels: Tensor, offset: int, height: int, width: int) -> Tensor:
    """A `[3, height, width]` view of one level."""
    return pixels[offset : offset + 3 * height * width].view(3, height, width)


def _resize_rows(image: Tensor, size: int) -> Tensor:
    """Average under a box as wide as one new row, or one old row when enlarging, which is bilinear."""
    old = image.shape[1]
    half = max(old, size)  # lengths are in units of 1 / (2 * size) old rows
    centres = (2 * torch.arange(size, device=image.device)[:, None] + 1) * old
    rows = (centres - half) // (2 * size) + torch.arange(TAPS + 1, device=image.device)
    edges = (2 * size * rows - centres).clamp(-half, half)
    rounded = edges.sign() * (((edges.abs() << WEIGHT_BITS) + half) // (2 * half))  # mirror-symmetric
    weights = rounded.diff().int()
    return (image[:, rows[:, :TAPS].clamp(0, old - 1)] * weights[..., None]).sum(2, dtype=torch.int32)


@primitive("cpu", "cuda", mutates=("pixels",))
def resize(pixels: Tensor, jobs: Tensor) -> None:
    """Fill levels from other levels that are at most twice their size.

    Each row of `jobs` is the (offset, height, width) of a source, then those of its target. No job reads what
    another writes.
    """
    for job in jobs.tolist():
        source, target = level(pixels, *job[:3]), level(pixels, *job[3:])
        sums = _resize_rows(_resize_rows(source, job[4]).mT, job[5]).mT
        target.copy_((sums + (1 << 2 * WEIGHT_BITS - 1)) >> 2 * WEIGHT_BITS)
