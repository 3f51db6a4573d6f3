"""What a job's folder says about how it was made. A job that is refused, or has nothing to train, leaves it true."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from hogdet.runtime import ranks
from hogdet.runtime.devices import peak_memory
from hogdet.storage import write_whole

_TRAINED = "model.safetensors", "state.safetensors", "group-1.safetensors"


def holds_training(folder: Path) -> bool:
    return any((folder / name).exists() for name in _TRAINED)


@contextmanager
def recorded(config: DictConfig, folder: Path) -> Iterator[None]:
    """Write `.hydra` before a job, as Hydra would, or after it if the folder has results that it may leave alone."""
    is_fresh = not (holds_training(folder) or (folder / "metrics.json").exists())
    if is_fresh:
        _write_config(config, folder)
    yield
    if not is_fresh and not config.get("dry_run"):
        _write_config(config, folder)


def _write_config(config: DictConfig, folder: Path) -> None:
    hydra = HydraConfig.get()
    for name, node in {"config": config, "hydra": {"hydra": hydra}, "overrides": hydra.overrides.task}.items():
        write_whole(folder / ".hydra" / f"{name}.yaml", OmegaConf.to_yaml(node).encode())


class Cost:
    """The time and memory that training has taken, over all the commands that have saved progress in a folder.

    Attributes:
        figures: `train_seconds` and `peak_memory_gb`, as of the last `update`.
    """

    def __init__(self, folder: Path, device: torch.device) -> None:
        self._path = folder / ".cost.json"
        self._device = device
        self._began = time.perf_counter()
        kept = [path for path in (self._path, folder / "metrics.json") if path.exists() and holds_training(folder)]
        saved = json.loads(kept[0].read_text()) if kept else {}
        self._earlier = {name: saved[name] for name in ("train_seconds", "peak_memory_gb") if name in saved}
        self.figures: dict[str, float] = self._earlier

    def update(self) -> None:
        self.figures = {
            "train_seconds": self._earlier.get("train_seconds", 0) + time.perf_counter() - self._began,
            "peak_memory_gb": max(self._earlier.get("peak_memory_gb", 0), peak_memory(self._device) / 1e9),
        }
        if ranks.is_first():
            write_whole(self._path, json.dumps(self.figures).encode())
