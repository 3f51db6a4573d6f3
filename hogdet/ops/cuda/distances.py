"""Chi-square distances: each program owns a tile of pairs, and walks along their bins."""

import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import distances
from hogdet.ops.cuda.launch import launch

EMPTY = tl.constexpr(distances.EMPTY)
TILE, BINS = tl.constexpr(16), tl.constexpr(32)


@triton.jit(do_not_specialize=["a_count", "b_count", "width"], do_not_specialize_on_alignment=["a", "b", "scales"])
def _distances(out, a, b, scales, a_count, b_count, width):
    tile, across = tl.program_id(0).to(tl.int64), tl.cdiv(b_count, TILE)
    n = tile // across * TILE + tl.arange(0, TILE)[:, None]
    m = tile % across * TILE + tl.arange(0, TILE)[None, :]
    sums = tl.zeros((TILE, TILE, BINS), tl.float32)
    for first in range(0, width, BINS):
        bins = first + tl.arange(0, BINS)[None, None, :]
        real = bins < width
        scale = tl.load(scales + bins, real, other=0.0)
        p = tl.load(a + n[:, :, None] * width + bins, real & (n < a_count)[:, :, None], other=0) * scale + EMPTY
        q = tl.load(b + m[:, :, None] * width + bins, real & (m < b_count)[:, :, None], other=0) * scale + EMPTY
        sums += (p - q) * (p - q) / (p + q)
    tl.store(out + n * b_count + m, tl.sum(sums, 2), (n < a_count) & (m < b_count))


def chi_square(a: Tensor, b: Tensor, scales: Tensor) -> Tensor:
    out = scales.new_empty(len(a), len(b))
    tiles = triton.cdiv(len(a), TILE.value) * triton.cdiv(len(b), TILE.value)
    inputs = (tensor.contiguous() for tensor in (a, b, scales))
    launch(_distances, (tiles,), out, *inputs, len(a), len(b), len(scales), num_warps=8)
    return out
