"""Everything that training can be told. These are `hogdet.fit`'s keywords and Hydra's top-level keys."""

import math
from dataclasses import dataclass, field
from typing import Any

from hogdet.errors import HogdetError
from hogdet.models.checks import MAX_INTERVAL, MAX_PARTS, MAX_SCALE, MIN_SCALE
from hogdet.models.components import SYMMETRIES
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
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise HogdetError(f"{name}={value} is not one of {', '.join(choices)}")
        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise HogdetError(f"{name}={value} is outside {low:g}..{high:g}")
        if self.parts and (self.cell % 2 or self.cell < 4):
            raise HogdetError(f"parts use half cells, so cell must be even and at least 4, not {self.cell}")
