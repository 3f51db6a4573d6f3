"""Fixed-point resizing inside one packed buffer of pixels.

`pixels` is flat uint8. It holds each level as `[3, height, width]` at its offset, and ends with `SLACK` spare
bytes so that kernels may read whole vectors. Tables such as `jobs` are int64 and stay on the host.
"""

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.dispatch import primitive
from hogdet.ops.tables import values_of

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
    centres = (2 * np.arange(size)[:, None] + 1) * old
    rows = (centres - half) // (2 * size) + np.arange(TAPS + 1)
    edges = (2 * size * rows - centres).clip(-half, half)
    rounded = np.sign(edges) * ((abs(edges) * 2**WEIGHT_BITS + half) // (2 * half))  # mirror-symmetric
    rows, weights = rows[:, :TAPS].clip(0, old - 1).ravel(), np.diff(rounded).astype(np.int32)[..., None]
    taps = image.index_select(1, torch.from_numpy(rows).to(image.device)).unflatten(1, (size, TAPS))
    return (taps.int() * torch.from_numpy(weights).to(image.device)).sum(2, dtype=torch.int32)


@primitive("cpu", "cuda", mutates=("pixels",))
def resize(pixels: Tensor, jobs: Tensor, rounds: list[int]) -> None:
    """Fill levels from other levels that are at most twice their size.

    Each row of `jobs` is the (offset, height, width) of a source, then those of its target. `rounds` has the
    row at which each round ends. A job reads nothing that its own round or a later one writes.
    """
    for job in values_of(jobs).tolist():
        source, target = level(pixels, *job[:3]), level(pixels, *job[3:])
        sums = _resize_rows(_resize_rows(source, job[4]).mT, job[5]).mT
        target.copy_((sums + (1 << 2 * WEIGHT_BITS - 1)) >> 2 * WEIGHT_BITS)
