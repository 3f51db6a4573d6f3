"""The kinds of detector that `model=` names."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import torch

from hogdet.data import Sample
from hogdet.errors import HogdetError
from hogdet.features.options import choose
from hogdet.learning.engine.settings import Settings
from hogdet.learning.engine.stage import Stage
from hogdet.learning.held_out.verification import Verify
from hogdet.learning.hough import LearnVotes, LearnWords, init_hough
from hogdet.learning.latent_svm.shapes import init_detector
from hogdet.learning.latent_svm.stages.roots import Initialise
from hogdet.learning.recipes import Recipe
from hogdet.learning.viola_jones.cascades import BoostCascades, init_cascades
from hogdet.models import Model

_COMMON = "model", "classes", "seed", "device", "symmetry", "window_area", "max_scale", "copies", "score_thresh"


@dataclass(frozen=True)
class Family:
    """A kind of detector.

    Attributes:
        recipe: The name of its recipe.
        presets: The settings whose defaults it changes.
        blank: Makes an untrained model.
        takes: The settings that apply, if not all do.
        needs: The stages without which it would not be of this kind.
        stages: What it changes in any recipe.
    """

    recipe: str
    presets: dict[str, Any] = field(default_factory=dict)
    blank: Callable[[list[Sample], list[str], Settings], Model] = init_detector
    takes: tuple[str, ...] | None = None
    needs: tuple[type[Stage], ...] = (Initialise,)
    stages: Recipe = field(default_factory=dict)


FAMILIES = {
    "latent_svm": Family("default"),
    "haar_svm": Family("haar_svm", {"features": "haar", "parts": 0}, stages={"regress": None}),
    "two_stage": Family(
        "two_stage", {"features": "hog", "parts": 0, "J": 6.0}, needs=(Initialise, Verify), stages={"verify": Verify()}
    ),
    "viola_jones": Family(
        "viola_jones",
        {"measure": "iou", "overlap": 1.0},
        init_cascades,
        (*_COMMON, "negatives", "image_memory_gb"),
        (BoostCascades,),
    ),
    "hough": Family(
        "hough",
        {"interval": 5},
        init_hough,
        (*_COMMON, "interval", "measure", "overlap", "image_memory_gb"),
        (LearnWords, LearnVotes),
    ),
}


def settings_from(given: dict[str, Any]) -> Settings:
    """Settings with the defaults of the model that they name."""
    if unknown := given.keys() - Settings.__dataclass_fields__:
        raise HogdetError(f"unknown setting {min(unknown)!r}; choose from {', '.join(Settings.__dataclass_fields__)}")
    if isinstance(given.get("device"), torch.device):
        given = given | {"device": str(given["device"])}
    return Settings(**choose("model", given.get("model", Settings.model), FAMILIES).presets | given)


def family_of(settings: Settings) -> Family:
    """Raises `HogdetError` for a setting that would have no effect."""
    defaults = settings_from({"model": settings.model})
    family = FAMILIES[settings.model]
    for name in (each.name for each in fields(Settings)):
        if family.takes and name not in family.takes and getattr(settings, name) != getattr(defaults, name):
            raise HogdetError(f"{name}= does not apply to model={settings.model}")
    return family
