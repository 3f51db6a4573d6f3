"""Saving the training state, so that a run can stop anywhere and still end with the same model.

A cache is saved as its keys, and its features are extracted again.
"""

import hashlib
import json
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hogdet.data import Sample
from hogdet.errors import HogdetError
from hogdet.learning.examples import revisit
from hogdet.learning.settings import Settings
from hogdet.learning.state import Stage, State
from hogdet.models import files
from hogdet.ops import ranks

Identity = dict[str, Any]

_KEY = "hogdet_state"
_COUNTERS = "C", "stage", "round", "mined", "cursor", "notes"
_COLUMNS = "keys", "signs", "duals"
_FREE_TO_CHANGE = "device", "image_memory_gb"


def identity_of(samples: list[Sample], settings: Settings, stages: Sequence[Stage]) -> Identity:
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
    if changed := [name for name in identity if name not in (saved or {}) or (saved or {})[name] != identity[name]]:
        raise HogdetError(
            f"{path} belongs to a run with other {', '.join(changed[:5]) if saved else 'origins'}; "
            "use another folder (hydra.run.dir=), or delete this one to start again"
        )


def save_state(state: State, path: Path, identity: Identity) -> None:
    if not ranks.is_first():
        return
    tensors = {f"model/{name}": tensor for name, tensor in state.model.state_dict().items()}
    for place, component in enumerate(state.model.components):
        tensors |= {f"{place}/{name}": getattr(state.caches[component], name) for name in _COLUMNS}
    counters = {name: getattr(state, name) for name in _COUNTERS}
    files.write_safetensors(path, tensors, _KEY, {"run": identity, "model": files.describe(state.model), **counters})


def read_state(path: Path, identity: Identity) -> tuple[dict[str, Any], dict[str, Any]]:
    with files.explained(path):
        saved, tensors = files.read_safetensors(path, _KEY)
    check_identity(path, saved["run"], identity)
    return saved, tensors


def restore_state(state: State, path: Path, identity: Identity, stages: Sequence[Stage]) -> None:
    saved, tensors = read_state(path, identity)
    weights = {name.removeprefix("model/"): tensor for name, tensor in tensors.items() if name.startswith("model/")}
    state.model = files.build(saved["model"], weights).to(state.model.device)
    for name in _COUNTERS:
        setattr(state, name, saved[name])
    for place, component in enumerate(state.model.components):
        cache = state.new_cache(component)
        for name in _COLUMNS:
            getattr(cache, name).copy_(tensors[f"{place}/{name}"])
    for stage in stages[: state.stage]:
        stage.install(state)
    revisit(state, state.model.components)
