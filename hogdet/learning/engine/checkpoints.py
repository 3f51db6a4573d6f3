"""Saving the training state, so that a run can stop anywhere and still end with the same model.

A cache is saved as its keys, and its features are extracted again.
"""

import hashlib
import json
import logging
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from hogdet.data import Sample
from hogdet.errors import HogdetError
from hogdet.learning.engine.run import Run
from hogdet.learning.engine.settings import Settings
from hogdet.learning.engine.stage import Stage
from hogdet.learning.latent_svm.examples import reextract
from hogdet.learning.latent_svm.state import State
from hogdet.models import Model
from hogdet.models.io import files
from hogdet.runtime import ranks

log = logging.getLogger(__name__)

Identity = dict[str, Any]

_KEY = "hogdet_state"
_COUNTERS = "stage", "round", "mined", "cursor", "notes"
_COLUMNS = "keys", "signs", "duals"
_FREE_TO_CHANGE = "device", "image_memory_gb"


def fingerprint(samples: list[Sample], settings: Settings, stages: Sequence[Stage]) -> Identity:
    """Everything that decides what a run ends with."""

    def checksum(sample: Sample) -> bytes:
        pixels = sample.path.read_bytes() if sample.path else sample.image().contiguous().numpy().tobytes()
        labels = sample.name, sample.labels, sample.boxes.tolist(), sample.difficult.tolist(), sample.crowd.tolist()
        return repr((zlib.crc32(pixels), labels)).encode()

    with ThreadPoolExecutor(8) as pool:
        data = hashlib.sha256(b"".join(pool.map(checksum, samples))).hexdigest()[:16]
    chosen = {name: value for name, value in asdict(settings).items() if name not in _FREE_TO_CHANGE}
    return json.loads(json.dumps({**chosen, "stages": list(map(repr, stages)), "training data": data}))


def check_identity(path: Path, saved: Identity | None, identity: Identity) -> None:
    known = asdict(Settings()) | saved if saved else {}
    if changed := [name for name in identity if name not in known or known[name] != identity[name]]:
        raise HogdetError(
            f"{path} belongs to a run with other {', '.join(changed[:5]) if saved else 'origins'}; "
            "use another folder (hydra.run.dir=), or delete this one to start again"
        )


def save_state(state: Run, path: Path, identity: Identity) -> None:
    if not ranks.is_first():
        return
    tensors = {f"model/{name}": tensor for name, tensor in state.model.tensors().items()}
    tensors |= {f"kept/{name}": tensor for name, tensor in state.kept.items()}
    counters = {name: getattr(state, name) for name in _COUNTERS}
    if isinstance(state, State):
        counters["C"] = state.C
        tensors |= {f"folds/{name}": tensor for name, tensor in state.fold_tensors.items()}
        for place, component in enumerate(state.model.components):
            tensors |= {f"{place}/{name}": getattr(state.caches[component], name) for name in _COLUMNS}
    files.write_safetensors(path, tensors, _KEY, {"run": identity, "model": files.describe(state.model), **counters})


def read_state(path: Path, identity: Identity) -> tuple[dict[str, Any], dict[str, Any]]:
    with files.explained(path):
        saved, tensors = files.read_safetensors(path, _KEY)
    check_identity(path, saved["run"], identity)
    return saved, tensors


def restore_state(state: Run, path: Path, identity: Identity, stages: Sequence[Stage]) -> None:
    saved, tensors = read_state(path, identity)

    def under(prefix: str) -> dict[str, Any]:
        return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

    state.model, state.kept = files.build(saved["model"], under("model/")).to(state.model.device), under("kept/")
    for name in _COUNTERS:
        setattr(state, name, saved[name])
    for stage in stages[: state.stage]:
        stage.setup(state)
    if isinstance(state, State):
        state.C, state.fold_tensors = saved["C"], under("folds/")
        for place, component in enumerate(state.model.components):
            cache = state.new_cache(component)
            for name, column in under(f"{place}/").items():
                getattr(cache, name).copy_(column)
        reextract(state, state.model.components)


class Checkpointer:
    """A run's files, if it has any. `on_save` is called whenever progress has been written."""

    def __init__(self, folder: Path | None, identity: Identity, on_save: Callable[[], None] = lambda: None) -> None:
        self.folder, self.identity, self._on_save = folder, identity, on_save
        if folder and self.path("state").exists():
            read_state(self.path("state"), identity)
        elif folder:
            folder.mkdir(parents=True, exist_ok=True)

    def path(self, name: str) -> Path:
        assert self.folder is not None
        return self.folder / f"{name}.safetensors"

    def finished(self, name: str) -> Model | None:
        if self.folder is None or not ranks.broadcast(self.path(name).exists()):
            return None
        model = files.load(self.path(name))
        check_identity(self.path(name), model.info.get("run"), self.identity)
        return model

    def kept(self, name: str) -> dict[str, Tensor]:
        """What was kept with a finished model."""
        path = self.path(f"{name}.kept")
        return read_state(path, self.identity)[1] if path.exists() else {}

    def finish(self, name: str, model: Model, kept: dict[str, Tensor] | None = None) -> None:
        if self.folder is None:
            return
        model.info["run"] = self.identity
        self.finished(name)  # another run may have finished here meanwhile
        if ranks.is_first():
            if kept:
                files.write_safetensors(self.path(f"{name}.kept"), kept, _KEY, {"run": self.identity})
            files.save(model, self.path(name))
            self.path("state").unlink(missing_ok=True)
        self._on_save()

    def _save(self, state: Run) -> None:
        save_state(state, self.path("state"), self.identity)
        self._on_save()

    def resume(self, state: Run, stages: Sequence[Stage]) -> None:
        """Restore the state, if there is one of these classes, and have it save itself from now on."""
        if self.folder is None:
            return
        path = self.path("state")
        state.save = lambda: self._save(state)
        if ranks.broadcast(path.exists()):
            saved, _ = read_state(path, self.identity)
            if [category["name"] for category in saved["model"]["categories"]] == state.model.classes:
                log.info("resuming at stage %d of %d", saved["stage"] + 1, len(stages))
                restore_state(state, path, self.identity, stages)
