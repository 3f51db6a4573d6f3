"""The settings that would have no effect on a detector of roots and parts."""

from collections.abc import Iterator
from typing import Any

from hogdet.learning.engine import Fact, Settings, Stages
from hogdet.learning.engine.settings import Idle
from hogdet.learning.latent_svm.shapes import BOXES_FOR_PARTS, is_cheap, may_have_parts
from hogdet.learning.latent_svm.stages.parts import ReviewParts
from hogdet.learning.latent_svm.stages.roots import ChooseC
from hogdet.models import Detector

_LAYOUT = "geometry", "diameter", "centre_symmetric"


def idle_in_detector(model: Detector, settings: Settings, stages: Stages, boxes: int) -> Iterator[Idle]:
    """`boxes` is how many the largest class has."""
    given = {fact for stage in stages.values() for fact in stage.gives}
    absent: dict[str, Idle] = {}
    has_parts = Fact.PARTS in given and may_have_parts(settings, min(boxes, settings.cache_size // 2))
    if not has_parts:
        reason = f"there are no parts; they need parts=N, or by default a class of {BOXES_FOR_PARTS} boxes"
        absent[Fact.PARTS] = Idle("part_features", reason, ("parts", "classes", "recipe", "model"))
        yield absent[Fact.PARTS]
        yield from (absent[Fact.PARTS]._replace(key=f"stages.{name}.part_share") for name in stages)
    if is_cheap(model) or not settings.cascade or Fact.SCREENS not in given:
        reason = "these features are too cheap to screen" if is_cheap(model) else "there are no screens"
        absent[Fact.SCREENS] = Idle("cascade", reason, ("features", "cascade", "model"))
        if settings.cascade and not has_parts:
            yield absent[Fact.SCREENS]
    for name, stage in stages.items():
        yield from (absent[f]._replace(key=f"stages.{name}") for f in absent.keys() & {*stage.needs, *stage.gives})
        if settings.parts and isinstance(stage, ReviewParts):
            yield Idle(f"stages.{name}", "parts that are asked for are always kept", ("parts",))
        if settings.C and isinstance(stage, ChooseC):
            yield Idle(f"stages.{name}", "C is given", ("C",))
    if not any(Fact.RELABELLED in stage.gives and absent.keys().isdisjoint(stage.needs) for stage in stages.values()):
        yield Idle("latent_overlap", "no stage of this recipe moves the positives", ("recipe",))
    in_use = ["features", "part_features"] if has_parts else ["features"]
    specs = [getattr(model, name).spec() for name in in_use if isinstance(getattr(settings, name), str)]
    for option in settings.patterns:
        if not any(_reads(one, option, settings.patterns) for spec in specs for one in spec.get("members", [spec])):
            reason = f"no feature in features={settings.features} uses it, given the other options"
            yield Idle(f"patterns.{option}", reason, ("features", "part_features", "patterns", "model"))


def _reads(spec: dict[str, Any], option: str, options: dict[str, Any]) -> bool:
    """Whether the feature that `spec` describes depends on one of the pattern `options`."""
    if option == "layout":
        return "geometry" in spec
    overridden = (
        (option in (*_LAYOUT, "weighted") and spec.get(option) != options[option])
        or (option in _LAYOUT[1:] and spec.get("geometry") == "haar")
        or (option == "norm" and spec.get("weighted"))
        or (option == "threshold" and spec.get("coding") == "binary")
    )
    return option in spec and not overridden
