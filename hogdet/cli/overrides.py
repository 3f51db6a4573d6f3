"""What the user typed, and refusing whatever of it Hydra would let pass without effect."""

import json
import logging
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path, PureWindowsPath
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig

from hogdet.errors import HogdetError
from hogdet.learning import recipes
from hogdet.learning.engine.settings import Idle, given_keys

log = logging.getLogger(__name__)

_SWEPT = ".swept.json"
_ONE_CHOICE = "dataset", "experiment", "model", "recipe"


def typed() -> dict[str, Any]:
    """The values on this job's command line, by dotted key. A key that was deleted has None."""
    return {
        override.key_or_group: None if override.is_delete() else _unquoted(override.value())
        for override in _parsed(HydraConfig.get().overrides.task)
    }


def check_keys(config: DictConfig, schema: type) -> None:
    """With `+`, Hydra adds any key, and with `~` it deletes one."""
    known, present = {field.name for field in fields(schema)}, set(map(str, config)) - {"hydra"}
    if unknown := present - known:
        raise HogdetError(f"unknown setting {min(unknown)!r}; choose from {', '.join(sorted(known))}")
    if missing := known - present:
        raise HogdetError(f"{min(missing)} cannot be deleted; leave it out for its default")
    if "seed" in config.dataset:
        raise HogdetError("dataset.seed has no effect; seed= also decides which images are held out")
    for group, choice in typed().items():
        if group in _ONE_CHOICE and isinstance(choice, list) and len(choice) > 1:
            raise HogdetError(f"{group}= takes one name; to try several, sweep with -m")


def check_places(config: DictConfig) -> None:
    """Each `method=` and `rescore=` fills a place in the recipe, which nothing else may fill or empty."""
    folders = [source.path for source in HydraConfig.get().runtime.config_sources if source.schema == "file"]
    files = {group: recipes.choices(group, *folders) for group in ("recipe", "method", "rescore", "experiment")}
    for group in ("method", "rescore"):
        chosen = typed().get(group)
        names = [name for name in (chosen if isinstance(chosen, list) else [chosen]) if name in files[group]]
        for place, name in recipes.filled(group, names, files[group]).items():
            if place != "defaults" and not config.stages.get(place):
                raise HogdetError(f"{group}={name} has no effect, since stages.{place} is dropped")
    known = {place for group in files.values() for file in group.values() for place in file.get("stages", file)}
    if unknown := [str(place) for place, node in config.stages.items() if node is None and place not in known]:
        raise HogdetError(f"stages.{unknown[0]} cannot be dropped, since no recipe has such a stage")


def refuse_idle(idle: Collection[Idle]) -> None:
    """An experiment's own settings may be left idle, and so may those that other jobs of a sweep will use."""
    given = given_keys(typed())
    swept = _swept()
    for key, reason, because_of in idle:
        if key in given and swept.isdisjoint((*because_of, "experiment")):
            raise HogdetError(f"{key}= has no effect: {reason}")
        log.warning("%s has no effect in this job: %s", key, reason)


def note_swept(config: DictConfig) -> None:
    """Tell a sweep's jobs which top-level keys vary between them."""
    listed = [f"{key}={values}" for key, values in (config.hydra.sweeper.get("params") or {}).items()]
    swept = [one.key_or_group for one in _parsed([*config.hydra.overrides.task, *listed]) if one.is_sweep_override()]
    folder = Path(config.hydra.sweep.dir)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _SWEPT).write_text(json.dumps([key.partition(".")[0] for key in swept]))


def shareable() -> list[str]:
    """The overrides for a model's file: without the dataset's root, and with files by their names alone."""
    texts = []
    for override in _parsed(HydraConfig.get().overrides.task):
        key, value = override.key_or_group, _unquoted(override.value())
        if key.startswith("dataset.root") or (key == "dataset" and isinstance(value, dict)):
            continue
        text = str(override.input_line)
        if key in ("dataset.train", "dataset.val", "dataset.test") and isinstance(value, str):
            path = PureWindowsPath(value)  # which knows both separators
            text = f"{key}={path.name}" if len(path.parts) > 1 else text
        texts.append(text)
    return texts


def _swept() -> set[str]:
    hydra = HydraConfig.get()
    if hydra.mode != RunMode.MULTIRUN:
        return set()
    path = Path(hydra.runtime.cwd, hydra.sweep.dir, _SWEPT)
    return set(json.loads(path.read_text())) if path.exists() else set()


def _parsed(texts: list[str]) -> list[Override]:
    return OverridesParser.create().parse_overrides(list(texts))


def _unquoted(value: Any) -> Any:
    return value.text if isinstance(value, QuotedString) else value
