"""What Hydra is told about the settings and recipes, whose defaults are all written in Python."""

from dataclasses import asdict, dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from hogdet.learning import Settings, recipes
from hogdet.learning.families import FAMILIES


@dataclass
class Reports:
    """The optional parts of a run's results."""

    coco: bool = True
    det: bool = False
    tensorboard: bool = False
    score_learned: bool = False


@dataclass
class TrainConfig(Settings, Reports):
    dataset: Any = MISSING
    stages: dict[str, Any] = field(default_factory=dict)
    dry_run: bool = False


@dataclass
class EvalConfig(Reports):
    checkpoint: str = MISSING
    dataset: Any = MISSING
    seed: int | None = None
    device: str | None = None
    max_scale: float | None = None
    cascade: bool | None = None
    verifier: bool | None = None


def _nodes(recipe: recipes.Recipe) -> dict[str, Any]:
    return {
        name: stage and {"_target_": f"{type(stage).__module__}.{type(stage).__name__}", **asdict(stage)}  # type: ignore[call-overload]
        for name, stage in recipe.items()
    }


def register() -> None:
    store = ConfigStore.instance()
    store.store("train_schema", TrainConfig)
    store.store("eval_schema", EvalConfig)
    made = {name: make() for name, make in recipes.RECIPES.items()}
    for group, choices in {"recipe": made, "method": recipes.METHODS, "rescore": recipes.RESCORERS}.items():
        for name, recipe in choices.items():
            store.store(name, _nodes(recipe), group=group, package="stages")
    for name, family in FAMILIES.items():
        node = {"defaults": [{"override /recipe": family.recipe}], "model": name, **family.presets}
        node["stages"] = _nodes(family.stages)
        store.store(name, node, group="model", package="_global_")
