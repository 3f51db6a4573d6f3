"""Everything that training can be told. These are `hogdet.fit`'s keywords and Hydra's top-level keys."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Settings:
    """`None` means "choose from the training data". docs/configuration.md describes each."""

    classes: list[str] | None = None
    seed: int = 0
    device: str | None = None

    features: str = "lbp_ltp_hog"
    part_features: str | None = None
    cell: int = 8
    patterns: dict[str, Any] = field(default_factory=dict)

    components: int | None = 1
    symmetry: str | None = None
    parts: int | None = 0
    window_area: float | None = None
    context: float = 1.0
    max_scale: float | None = None
    interval: int = 10

    C: float | None = 0.005
    J: float = 3.0
    negatives: str = "around"
    held_out: float = 0.12

    measure: str | None = None
    overlap: float | None = None
    score_thresh: float | None = None

    cache_size: int = 24_000
    image_memory_gb: float = 1.5
