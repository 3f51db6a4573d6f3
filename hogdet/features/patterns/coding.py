"""How differences between grey levels become a code, and what a mirror does to it."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hogdet.features.options import check_number, choose
from hogdet.features.patterns.sampling import Comparison, mirrored_order
from hogdet.ops.patterns import ONE


class Digit(NamedTuple):
    """How a difference becomes one digit of a code: `above` over `high`, `below` under `low`, and else 0."""

    base: int
    high: int
    above: int
    low: int
    below: int


def digit_rules(coding: str, threshold: float = 0) -> list[Digit]:
    """One rule for each code of a pixel."""
    check_number("threshold", threshold, 0, 255)
    high = max(math.ceil(threshold * ONE) - 1, 0)  # so a difference of exactly the threshold counts
    rules = {
        "binary": [Digit(2, 0, 1, 0, 0)],
        "split": [Digit(2, high, 1, 0, 0), Digit(2, 0, 0, -high, 1)],
        "ternary": [Digit(3, high, 1, -high, 2)],
        "absolute": [Digit(2, high, 1, -high, 1)],
    }
    return choose("coding", coding, rules)


def digits_of(codes: Tensor, base: int, length: int) -> Tensor:
    """`[N, length]` digits of `[N]` codes, the most significant first."""
    return codes[:, None] // base ** torch.arange(length - 1, -1, -1, device=codes.device) % base


def mirror_order(comparisons: list[Comparison], rule: Digit) -> list[tuple[int, int]] | None:
    """`mirrored_order`, or None if it negates a difference of which the rule sees only one sign."""
    order = mirrored_order(comparisons)
    return order if order and ((rule.above and rule.below) or all(sign > 0 for _, sign in order)) else None


def mirror_codes(codes: Tensor, comparisons: list[Comparison], rule: Digit) -> Tensor:
    """The codes that the same pixels have in a mirrored image. Without a `mirror_order`, the codes themselves."""
    order = mirror_order(comparisons, rule)
    last = len(comparisons) - 1
    if order is None:
        return codes
    mirrored = torch.zeros_like(codes)
    for k, (partner, sign) in enumerate(order):
        digit = codes // rule.base ** (last - k) % rule.base
        if sign < 0:  # above and below trade places
            digit = torch.where(digit > 0, rule.above + rule.below - digit, 0)
        mirrored += digit * rule.base ** (last - partner)
    return mirrored
