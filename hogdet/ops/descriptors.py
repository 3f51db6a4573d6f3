"""SIFT descriptors, their nearest visual words, and the votes of those words."""

import torch
from torch import Tensor

from hogdet.ops.dispatch import primitive

SIDE, BINS = 4, 8  # a descriptor is 4x4 cells, with 8 directions in each
LENGTH = SIDE * SIDE * BINS
NORM = 512  # a descriptor is whole numbers with this norm, or less in a nearly flat region
FLAT = 2 * SIDE**2  # gradients of two grey levels get half their weight


@primitive("cuda")
def root_sift(plane: Tensor, points: Tensor) -> Tensor:
    """float `[N, 128]` descriptors of a `[H, W, 8]` plane, whose first cells are at the flat positions `points`."""
    rows = points[:, None] + torch.arange(SIDE, device=points.device) * plane.shape[1]
    values = plane.flatten().unfold(0, SIDE * BINS, BINS).index_select(0, rows.flatten()).view(-1, LENGTH)
    return values.mul_(NORM**2 / (values.sum(1, keepdim=True) + FLAT)).sqrt_().round_().clamp_(max=255)


def closeness(descriptors: Tensor, words: Tensor) -> Tensor:
    """`[N, K]` exact values that fall as distances grow, given float `words`."""
    return torch.addmm(words.square().sum(1) / -2, descriptors, words.T)


@primitive("cpu", "cuda")
def nearest_words(descriptors: Tensor, words: Tensor, count: int) -> Tensor:
    """`[N, min(count, K)]` indices of the closest of uint8 `[K, 128]` words. The first of equals comes first."""
    return closeness(descriptors, words.float()).argsort(dim=1, descending=True, stable=True)[:, :count].contiguous()


@primitive("cpu", "cuda")
def cast_votes(starts: Tensor, words: Tensor, offsets: Tensor, amounts: Tensor, shape: list[int]) -> Tensor:
    """int32 `[*shape]` sums of the votes of N points, each of which matches `[N, C]` of K `words`.

    Args:
        starts: `[N, S]` each point's flat position at S scales, around its own. A point with -1 does not vote.
        offsets: int8 `[K, M, 3]` the (scale, y, x) from there to each of a word's votes, inside the plane.
        amounts: int32 `[K, M]`.
    """
    scale, down, across = offsets.long()[words].flatten(1, 2).unbind(2)
    cells = starts.gather(1, scale + starts.shape[1] // 2)
    targets, amounts = (cells + down * shape[1] + across) * (cells >= 0), amounts[words].flatten(1) * (cells >= 0)
    return amounts.new_zeros(shape[0] * shape[1]).index_add_(0, targets.flatten(), amounts.flatten()).view(shape)
