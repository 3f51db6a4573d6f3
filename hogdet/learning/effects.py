"""Making sure that every setting takes effect."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from hogdet.errors import HogdetError
from hogdet.features import Feature
from hogdet.learning.engine.augmentation import copies_for
from hogdet.learning.engine.settings import Settings, check_types
from hogdet.learning.engine.shapes import box_sizes
from hogdet.learning.engine.stage import Stage
from hogdet.learning.families import FAMILIES
from hogdet.learning.latent_svm.shapes import BOXES_FOR_PARTS, may_have_parts
from hogdet.learning.latent_svm.stages.parts import AddParts, ReviewParts, TrainParts
from hogdet.learning.latent_svm.stages.roots import ChooseC, Relabel
from hogdet.learning.latent_svm.stages.screens import AddScreens, Cascade, MineAgain
from hogdet.learning.planning import Plan
from hogdet.models import Detector
from hogdet.models.hough import Hough

Stages = Mapping[str, Stage]

_ROUNDING = 1.3  # how much a small window's area may grow when its sides become whole pixels
_LAYOUT = "geometry", "diameter", "centre_symmetric"


class Idle(NamedTuple):
    """A setting, or a stage's options, that nothing in a run would read, and the settings that make it so."""

    key: str
    reason: str
    because_of: tuple[str, ...] = ()

    def covers(self, key: str) -> bool:
        return f"{key}.".startswith(f"{self.key}.")


def given_keys(values: Mapping[str, Any]) -> list[str]:
    """The dotted keys of nested values, without those that are None."""
    keys = []
    for key, value in values.items():
        if isinstance(value, Mapping):
            keys += [f"{key}.{inner}" for inner in given_keys(value)]
        elif value is not None:
            keys.append(key)
    return keys


def check_recipe(planned: Plan, stages: Stages) -> None:
    """Refuse a run that would not end with the model that its settings describe."""
    settings = planned.settings
    for stage in stages.values():
        if not isinstance(stage, Stage):
            raise HogdetError(f"stages holds {stage!r}, which is no stage; for a recipe, pass its values()")
        if not isinstance(planned.model, stage.trains):
            raise HogdetError(f"the stage {type(stage).__name__} does not apply to model={settings.model}")
        if _is_ours(stage):
            check_types(stage, f"{type(stage).__name__}: ")
    for kind in FAMILIES[settings.model].needs:
        if not _may_do(stages, kind):
            raise HogdetError(f"model={settings.model} needs the stage {kind.__name__}, which this recipe lacks")
    if settings.parts and not _may_do(stages, AddParts):
        raise HogdetError(f"parts={settings.parts}, but this recipe has no AddParts; set parts=0, or recipe=default")
    _check_shapes(planned)


def _check_shapes(planned: Plan) -> None:
    model, settings = planned.model, planned.settings
    if settings.model == "haar_svm" and "haar" not in settings.features.split("_"):
        raise HogdetError(f"model=haar_svm needs haar among its features, but features={settings.features}")
    if isinstance(model, Hough) and model.interval != settings.interval:
        raise HogdetError(f"interval is at least {model.interval} for model={settings.model}")
    if isinstance(model, Detector) and settings.symmetry in ("folded", "pair") and not model.can_mirror:
        raise HogdetError(f"symmetry={settings.symmetry}, but these features have no mirror image; set symmetry=none")
    for label, name in enumerate(model.classes):
        areas = [height * width for height, width in model.windows(label)]
        if settings.window_area and max(areas) > _ROUNDING * settings.window_area:
            raise HogdetError(f"window_area={settings.window_area:g} is too small: {name!r} needs {max(areas):.0f}")
        if settings.components and (boxes := len(box_sizes(planned.samples, name))) < settings.components:
            raise HogdetError(f"components={settings.components} is more than the {boxes} boxes of {name!r}")


def idle_settings(planned: Plan, stages: Stages, keys: Collection[str]) -> list[Idle]:
    """Those of the dotted `keys` that would have no effect. A stage's options are `stages.NAME.OPTION`."""
    every = list(_idle(planned, stages))
    return [idle._replace(key=key) for key in keys for idle in every if idle.covers(key)]


def _idle(planned: Plan, stages: Stages) -> Iterator[Idle]:
    model, settings = planned.model, planned.settings
    takes = FAMILIES[settings.model].takes
    for name in (field.name for field in fields(Settings)):
        if takes and name not in takes:
            yield Idle(name, f"it does not apply to model={settings.model}", ("model",))
    counts = [len(box_sizes(planned.samples, name)) for name in model.classes]
    if settings.copies and not any(copies_for(boxes, settings) for boxes in counts):
        yield Idle("copies", "every class has enough boxes, or all that cache_size has room for", ("classes",))
    if isinstance(model, Detector):
        has_parts = any(may_have_parts(settings, min(boxes, settings.cache_size // 2)) for boxes in counts)
        yield from _idle_in_detector(model, settings, stages, has_parts and _may_do(stages, AddParts))


def _idle_in_detector(model: Detector, settings: Settings, stages: Stages, has_parts: bool) -> Iterator[Idle]:
    def stages_of(*kinds: type[Stage]) -> list[str]:
        return [f"stages.{name}" for name, stage in stages.items() if isinstance(stage, kinds)]

    if not has_parts:
        reason = f"there are no parts; they need parts=N, or by default a class of {BOXES_FOR_PARTS} boxes"
        shares = [f"stages.{name}.part_share" for name in stages]
        for key in ("part_features", *stages_of(AddParts, TrainParts, ReviewParts), *shares):
            yield Idle(key, reason, ("parts", "classes", "recipe", "model"))
    elif settings.parts:
        for key in stages_of(ReviewParts):
            yield Idle(key, "parts that are asked for are always kept", ("parts",))
    is_cheap = model.features.depth <= 2 * model.coarse_features.depth
    if is_cheap or not settings.cascade or not _may_do(stages, AddScreens):
        reason = "these features are too cheap to screen" if is_cheap else "there are no screens"
        unserved = ["cascade"] if settings.cascade and not has_parts else []
        for key in (*unserved, *stages_of(AddScreens, Cascade, MineAgain)):
            yield Idle(key, reason, ("features", "cascade", "model"))
    if settings.C:
        for key in stages_of(ChooseC):
            yield Idle(key, "C is given", ("C",))
    if not (_may_do(stages, Relabel) or (has_parts and _may_do(stages, TrainParts))):
        yield Idle("latent_overlap", "no stage of this recipe moves the positives", ("recipe",))
    specs = _specs(model.features) + (_specs(model.part_features) if has_parts else [])
    for option in settings.patterns:
        if not any(_reads(spec, option, settings.patterns) for spec in specs):
            reason = f"no feature in features={settings.features} uses it, given the other options"
            yield Idle(f"patterns.{option}", reason, ("features", "part_features", "patterns", "model"))


def _specs(features: Feature) -> list[dict[str, Any]]:
    spec = features.spec()
    return spec.get("members", [spec])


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


def _may_do(stages: Stages, kind: type[Stage]) -> bool:
    """A stage of the user's own may do the work of any of ours."""
    return any(isinstance(stage, kind) or not _is_ours(stage) for stage in stages.values())


def _is_ours(stage: Stage) -> bool:
    return type(stage).__module__.startswith("hogdet.")
