"""Sorting the rows of a table within groups, such as the windows of one class in one image."""

import math

import torch
from torch import Tensor

from hogdet.ops.dispatch import primitive


@primitive("cpu", "cuda")
def rank(scores: Tensor, groups: Tensor, count: int, least: float) -> tuple[Tensor, Tensor]:
    """The rows in the order of `[N]` groups under `count`, best first in each; and `[count + 1]` where groups start.

    Rows that do not score above `least` follow the last group. Ties keep their order, and so do those rows.
    """
    alive = scores > least
    order = scores.where(alive, 0).argsort(descending=True, stable=True)
    owners, regrouped = groups.where(alive, count)[order].sort(stable=True)
    return order[regrouped], torch.searchsorted(owners, torch.arange(count + 1, device=owners.device))


def topk_per_group(scores: Tensor, groups: Tensor, count: int, k: int) -> Tensor:
    """bool `[N]` the `k` highest scores in each of `count` groups. A score of `-inf` is never among them."""
    order, starts = rank(scores, groups, count, -math.inf)
    ends = (starts[:-1] + k).minimum(starts[1:]).index_select(0, groups)
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device)) < ends
