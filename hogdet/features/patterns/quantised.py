"""Local quantised patterns (thesis chapter 7)."""

from typing import Any

import torch
from torch import Tensor

from hogdet.errors import HogdetError
from hogdet.features.options import check_number, choose
from hogdet.features.patterns.coding import digit_rules
from hogdet.features.patterns.geometries import comparisons_of, parse_layout
from hogdet.features.patterns.patterns import MAX_BINS, LocalPattern
from hogdet.features.patterns.words import STEPS, CodeSpace, mirror_pairs
from hogdet.features.registry import register

MAX_DIGITS = {"binary": 24, "split": 24, "ternary": 16}
SOURCES = {"positives": ("positives",), "negatives": ("negatives",), "both": ("positives", "negatives")}


@register("lqp")
class LQP(LocalPattern):
    """Codes of a large neighbourhood, each replaced by the nearest word of a learned codebook.

    Args:
        geometry: The strips `h`, `v`, `d` and `a`; the crosses `hv`, `da` and `hvda`; `circle`, `disk`, `square`
            or `haar`.
        diameter: An odd number of pixels.
        centre_symmetric: Whether samples are compared with their opposites, and not with the centre.
        layout: Those three in one name, which overrides them: `disk5`, `hvda9cs` or `haar`, for example.
        coding: `binary`, `ternary` or `split`. By default ternary for up to 16 comparisons, and split for more.
        threshold: In grey levels, for ternary and split codes.
        words: In a codebook. A split code has one codebook for each half.
        learn_on: Where training takes codes from: `positives`, `negatives` or `both`.
        codebook: `[halves][words][comparisons]` whole numbers, as `hogdet.features.patterns.words` describes. Training
            supplies it. Until then the feature has its `dim`, but describes nothing.

    >>> LQP().dim, LQP(layout="hv7", words=50).dim
    (200, 50)
    """

    def __init__(
        self,
        geometry: str = "disk",
        diameter: int = 5,
        centre_symmetric: bool = False,
        layout: str | None = None,
        coding: str | None = None,
        threshold: float = 5,
        words: int = 100,
        learn_on: str = "positives",
        codebook: list[list[list[int]]] | None = None,
        **options: Any,
    ) -> None:
        if layout is not None:
            geometry, diameter, centre_symmetric = parse_layout(layout)
        comparisons = comparisons_of(geometry, diameter, centre_symmetric)
        if coding is None:
            coding = "ternary" if len(comparisons) <= MAX_DIGITS["ternary"] else "split"
        if len(comparisons) > (most := choose("coding", coding, MAX_DIGITS)):
            raise HogdetError(
                f"{geometry}{diameter} has {len(comparisons)} comparisons, and {coding} codes take {most}"
            )
        check_number("words", words, 2, MAX_BINS, whole=True)
        choose("learn_on", learn_on, SOURCES)
        rules = digit_rules(coding, threshold)
        space = CodeSpace(comparisons, rules[0])
        tables = torch.zeros(0)
        mirrors = torch.arange(words)
        if codebook is not None:
            stored = _checked(codebook, (len(rules), words, len(comparisons)), -STEPS if coding == "ternary" else 0)
            codebook = stored.tolist()
            mirrors = torch.stack([mirror_pairs(half, space.reflect(half)) for half in stored])
            tables = space.tables(stored, mirrors)
        own = {"geometry": geometry, "diameter": diameter, "centre_symmetric": centre_symmetric, "coding": coding}
        own |= {"threshold": threshold, "words": words, "learn_on": learn_on, "codebook": codebook}
        super().__init__(comparisons, rules, tables, mirrors, own, **options)
        self.space = space
        self.can_mirror = space.can_mirror
        self.learned = codebook is not None

    def with_words(self, words: Tensor) -> "LQP":
        """This feature with a codebook of float `[halves, words, comparisons]` words."""
        options: dict[str, Any] = {**self.options, "codebook": (words * STEPS).round().int().tolist()}
        return LQP(**options)

    def _pattern(self, device: torch.device) -> tuple[Tensor, Tensor, Tensor, Tensor, int, bool]:
        if not self.learned:
            raise HogdetError("this LQP has no codebook; use hogdet.fit or hogdet.learning.codebook.learn_codebooks")
        return super()._pattern(device)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.options.items() if name != "codebook")


def _checked(codebook: Any, shape: tuple[int, ...], least: int) -> Tensor:
    def fits(value: Any, sizes: tuple[int, ...]) -> bool:
        if not sizes:
            return type(value) is int and least <= value <= STEPS
        return isinstance(value, list) and len(value) == sizes[0] and all(fits(item, sizes[1:]) for item in value)

    if not fits(codebook, shape):
        raise HogdetError(f"this codebook must be lists of {list(shape)} whole numbers from {least} to {STEPS}")
    return torch.tensor(codebook)
