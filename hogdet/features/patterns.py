"""Local binary and ternary patterns (thesis 4.2)."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.errors import HogdetError
from hogdet.features.base import Feature
from hogdet.features.images import as_image_list
from hogdet.features.layout import Layout
from hogdet.features.sampling import COLOURS, Comparison, compare, mirrored_order, ring, tap_table
from hogdet.ops import patterns as ops

MAX_BINS = 256


class Digit(NamedTuple):
    """How a difference becomes one digit of a code: `above` over `high`, `below` under `low`, and else 0."""

    base: int
    high: int
    above: int
    low: int
    below: int


def digit_rules(coding: str, threshold: float = 0) -> list[Digit]:
    """One rule for each code of a pixel."""
    if not 0 <= threshold <= 255:
        raise HogdetError(f"a pattern's threshold is in grey levels from 0 to 255, not {threshold}")
    high = max(math.ceil(threshold * ops.ONE) - 1, 0)  # so a difference of exactly the threshold counts
    rules = {
        "binary": [Digit(2, 0, 1, 0, 0)],
        "split": [Digit(2, high, 1, 0, 0), Digit(2, 0, 0, -high, 1)],
        "ternary": [Digit(3, high, 1, -high, 2)],
        "absolute": [Digit(2, high, 1, -high, 1)],
    }
    return _choose("coding", coding, rules)


def _choose(what: str, name: str, choices: dict[str, Any]) -> Any:
    if name not in choices:
        raise HogdetError(f"unknown {what} {name!r}; choose from {', '.join(choices)}")
    return choices[name]


def uniform_table(samples: int) -> Tensor:
    """A bin for each code with at most one run of ones around the ring, and a last bin for all others."""
    if samples > 16:
        raise HogdetError(f"uniform patterns take at most 16 samples, not {samples}")
    bits = torch.arange(2**samples)[:, None] >> torch.arange(samples) & 1
    uniform = (bits != bits.roll(1, 1)).sum(1) <= 2
    return torch.where(uniform, uniform.cumsum(0) - 1, uniform.sum())


def mirror_codes(codes: Tensor, comparisons: list[Comparison], rule: Digit) -> Tensor:
    """The codes that the same pixels have in a mirrored image."""
    mirrored, last = torch.zeros_like(codes), len(comparisons) - 1
    for k, (partner, sign) in enumerate(mirrored_order(comparisons)):
        digit = codes // rule.base ** (last - k) % rule.base
        if sign < 0:  # above and below trade places
            digit = torch.where(digit > 0, rule.above + rule.below - digit, 0)
        mirrored += digit * rule.base ** (last - partner)
    return mirrored


class LocalPattern(Feature):
    """Histograms of codes that compare grey levels around each pixel.

    All local patterns take these options:
        colour: `rgb` or `opponent`, whose three channels share a histogram, or one channel: `grey`, `red`,
            `green`, `blue`, `red_green`, `yellow_blue` or `intensity`.
        norm: `l1_sqrt`, `l1`, `l2` or `log2`.
        bilinear: Whether a pixel's vote is spread over four cells, or all goes to its own.
        cell: The side of a cell in pixels.
    """

    tables: Tensor

    def __init__(
        self,
        comparisons: list[Comparison],
        rules: list[Digit],
        tables: Tensor,
        bin_mirror: Tensor,
        own_options: dict[str, Any],
        /,
        colour: str = "rgb",
        norm: str = "l1_sqrt",
        bilinear: bool = True,
        cell: int = 8,
    ) -> None:
        self.bins = len(bin_mirror)
        if self.bins > MAX_BINS:
            raise HogdetError(f"a histogram has at most {MAX_BINS} bins, not {self.bins}")
        mirror = torch.cat([bin_mirror + self.bins * m for m in range(len(rules))])
        super().__init__(mirror, cell, **own_options, colour=colour, norm=norm, bilinear=bilinear)
        self.norm, self.bilinear = _choose("norm", norm, {name: name for name in ops.NORMS}), bilinear
        self.colours = torch.tensor(_choose("colour", colour, COLOURS))
        self.taps, self.digits = tap_table(comparisons), torch.tensor(rules)
        self.register_buffer("tables", tables.byte().expand(len(rules), -1).contiguous(), persistent=False)

    def _pattern(self, device: torch.device) -> tuple[Tensor, Tensor, Tensor, Tensor, int, bool]:
        return self.colours, self.taps, self.digits, self.tables.to(device), self.bins, self.bilinear

    def values(self, pixels: Tensor, layout: Layout) -> Tensor:
        counts = ops.pattern_histograms(pixels, layout.grids, list(layout.shape), *self._pattern(pixels.device))
        return ops.normalise_patterns(counts, self.bins, self.norm)

    def write(self, plane: Tensor, first: int, wanted: Tensor, pixels: Tensor, layout: Layout) -> None:
        ops.pattern_features(plane, first, wanted, pixels, layout.grids, *self._pattern(pixels.device), self.norm)

    def codes(self, images: Tensor) -> Tensor:
        """Every pixel's codes, before any table: int32 `[N, codes, colours, H, W]` of `[N, C, H, W]` images.

        The first sample is the most significant digit, and `self.tables[m, code]` is a code's bin.
        """
        margin = ops.margin_of(self.taps)
        padded = F.pad(torch.stack(as_image_list(images)), (margin,) * 4, mode="replicate")
        return ops.pattern_codes(padded.int(), self.colours, self.taps, self.digits)


class _Tabled(LocalPattern):
    """A pattern with few enough codes to list them all."""

    def __init__(
        self,
        comparisons: list[Comparison],
        rules: list[Digit],
        table: Tensor,
        own: dict[str, Any],
        /,
        **options: Any,
    ) -> None:
        mirrored = table[mirror_codes(torch.arange(len(table)), comparisons, rules[0])]
        bin_mirror = torch.zeros(int(table.max()) + 1, dtype=torch.int64).scatter_(0, table, mirrored)
        super().__init__(comparisons, rules, table, bin_mirror, own, **options)


class LBP(_Tabled):
    """Uniform local binary patterns: which samples on a ring are brighter than its centre.

    >>> LBP()(torch.rand(2, 3, 64, 48)).shape
    torch.Size([2, 59, 6, 4])
    """

    def __init__(self, samples: int = 8, radius: float = 1, square: bool = False, **options: Any) -> None:
        comparisons = [compare(point) for point in ring(samples, radius, square)]
        own = {"samples": samples, "radius": radius, "square": square}
        super().__init__(comparisons, digit_rules("binary"), uniform_table(samples), own, **options)


class LTP(_Tabled):
    """Split local ternary patterns: uniform codes of the samples `threshold` brighter, and of those darker.

    >>> LTP()(torch.rand(2, 3, 64, 48)).shape
    torch.Size([2, 118, 6, 4])
    """

    def __init__(
        self, threshold: float = 5, samples: int = 8, radius: float = 1, square: bool = False, **options: Any
    ) -> None:
        comparisons = [compare(point) for point in ring(samples, radius, square)]
        own = {"threshold": threshold, "samples": samples, "radius": radius, "square": square}
        super().__init__(comparisons, digit_rules("split", threshold), uniform_table(samples), own, **options)
