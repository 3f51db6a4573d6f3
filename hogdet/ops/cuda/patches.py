"""RoIAlign straight from the bytes of many images: each program fills some pixels of one patch."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops.cuda.launch import launch, level_at
from hogdet.ops.transfers import upload

BLOCK = tl.constexpr(256)


@triton.jit
def _neighbours(place, size):
    """The pixels before and after a place along one axis, and their weights."""
    inside = (place >= -1) & (place <= size)
    place = tl.minimum(tl.maximum(place, 0.0), size - 1.0)
    before = place.to(tl.int32)
    share = place - before
    return before, tl.minimum(before + 1, size - 1), tl.where(inside, 1 - share, 0.0), tl.where(inside, share, 0.0)


@triton.jit(do_not_specialize=["rows", "columns"])
def _cut(out, pixels, sources, frames, rows, columns):
    patch, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    source, frame = sources + 5 * patch, frames + 4 * patch
    image, height, width = level_at(pixels, source)
    across, down = tl.load(source + 3).to(tl.int32), tl.load(source + 4).to(tl.int32)
    bin_width, bin_height = tl.load(frame + 2), tl.load(frame + 3)
    left, top = tl.load(frame) + n % columns * bin_width, tl.load(frame + 1) + n // columns * bin_height
    for channel in range(3):
        sums = tl.zeros((BLOCK,), tl.float32)
        for i in range(down):
            y0, y1, upper, lower = _neighbours(top + (i + 0.5) * bin_height / down, height)
            above, below = image + y0 * width, image + y1 * width
            for j in range(across):
                x0, x1, near, far = _neighbours(left + (j + 0.5) * bin_width / across, width)
                sums += upper * (near * tl.load(above + x0) + far * tl.load(above + x1))
                sums += lower * (near * tl.load(below + x0) + far * tl.load(below + x1))
        means = sums / tl.maximum(down * across, 1) + 0.5
        tl.store(out + (3 * patch + channel) * rows * columns + n, means.to(tl.uint8), n < rows * columns)
        image += height * width


def patches(images: list[Tensor], owners: Tensor, boxes: Tensor, size: list[int]) -> Tensor:
    out = images[0].new_empty(len(owners), 3, *size)
    lengths = np.array([image.numel() for image in images])
    levels = np.column_stack([lengths.cumsum() - lengths, [image.shape[1:] for image in images]])
    first, last = np.hsplit(boxes.numpy() - np.float32(0.5), 2)
    bins = (last - first) / np.array(size[::-1], np.float32)
    sources = np.column_stack([levels[owners.numpy()], np.ceil(bins).astype(np.int64)])
    tables = upload(sources, out.device), upload(np.column_stack([first, bins]), out.device)
    pixels = torch.cat([image.flatten() for image in images])
    launch(_cut, (len(out), triton.cdiv(size[0] * size[1], BLOCK.value)), out, pixels, *tables, *size)
    return out
