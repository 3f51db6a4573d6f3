"""Everything that training can be told. These are `hogdet.fit`'s keywords and Hydra's top-level keys."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from hogdet.errors import HogdetError
from hogdet.models.checks import MAX_INTERVAL, MAX_PARTS, MAX_SCALE, MIN_SCALE
from hogdet.models.linear.components import SYMMETRIES
from hogdet.ops.suppression import MEASURES

_CHOICES = {"symmetry": SYMMETRIES, "negatives": ("around", "touching", "elsewhere"), "measure": MEASURES}
_RANGES = {
    "components": (1, 12),
    "parts": (0, MAX_PARTS),
    "window_area": (64, 65536),
    "context": (0, 8),
    "max_scale": (MIN_SCALE, MAX_SCALE),
    "interval": (1, MAX_INTERVAL),
    "C": (1e-8, 1e4),
    "J": (1e-2, 1e3),
    "overlap": (0, 1),
    "latent_overlap": (0.5, 1),
    "score_thresh": (-math.inf, math.inf),
    "copies": (0, 16),
    "cache_size": (200, math.inf),
    "cache_memory_gb": (0, math.inf),
    "image_memory_gb": (0, math.inf),
}


@dataclass
class Settings:
    """`None` means "choose from the training data". docs/configuration.md describes each."""

    model: str = "latent_svm"
    classes: list[str] | None = None
    seed: int = 0
    device: str | None = None

    features: str = "lbp_ltp_hog"
    part_features: str = "hog"
    cell: int = 8
    patterns: dict[str, Any] = field(default_factory=dict)

    components: int | None = None
    symmetry: str | None = None
    parts: int | None = None
    window_area: float | None = None
    context: float | None = None
    max_scale: float | None = None
    interval: int = 10
    cascade: bool = True

    C: float | None = None
    J: float = 3.0
    latent_overlap: float = 0.7
    negatives: str = "around"
    copies: int = 0

    measure: str | None = None
    overlap: float | None = None
    score_thresh: float | None = None

    cache_size: int = 24_000
    cache_memory_gb: float = 4.0
    image_memory_gb: float = 1.5

    def check(self) -> None:
        check_types(self)
        if self.classes is not None and not len(self.classes):
            raise HogdetError("classes is empty; leave it out to train every class")
        if "cell" in self.patterns:
            raise HogdetError("patterns.cell cannot differ from the other features'; set cell=")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise HogdetError(f"{name}={value} is not one of {', '.join(choices)}")
        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise HogdetError(f"{name}={value} is outside {low:g}..{high:g}")
        if self.parts and (self.cell % 2 or self.cell < 4):
            raise HogdetError(f"parts use half cells, so cell must be even and at least 4, not {self.cell}")


def check_types(options: object, prefix: str = "") -> None:
    """Refuse a field of a dataclass that does not fit its annotation, as `cascade="false"` does not."""
    for name, hint in get_type_hints(type(options)).items():
        if name in vars(options) and not _fits(value := getattr(options, name), hint):
            expected = hint.__name__ if isinstance(hint, type) else str(hint).replace("typing.", "")
            raise HogdetError(f"{prefix}{name}={value!r} is not {expected}")


def _fits(value: object, hint: Any) -> bool:
    origin = get_origin(hint) or hint
    if origin in (Union, UnionType):
        return any(_fits(value, choice) for choice in get_args(hint))
    if origin is Literal:
        return value in get_args(hint)
    if origin in (int, float) and isinstance(value, bool):
        return False
    alike = {int: Integral, float: Real, list: Collection, tuple: Collection, dict: Mapping}
    return isinstance(value, alike.get(origin, origin))
