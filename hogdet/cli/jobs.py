"""What the two Hydra commands have in common."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, MissingMandatoryValue

from hogdet.cli import overrides, records
from hogdet.cli.commands import import_modules
from hogdet.cli.scalars import to_tensorboard
from hogdet.data import Splits, read_dataset
from hogdet.errors import HogdetError
from hogdet.learning.engine.settings import given_keys
from hogdet.runtime import ranks
from hogdet.runtime.devices import choose_device, least_busy
from hogdet.storage import exclusive

log = logging.getLogger(__name__)

_SPLITS = "train", "val", "test"


@contextmanager
def job(config: DictConfig, schema: type) -> Iterator[tuple[torch.device, Path]]:
    """Yields the device and the output folder, which no other job may use meanwhile.

    What the user can put right ends the job in one line.
    """
    try:
        with ExitStack() as stack:
            overrides.check_keys(config, schema)
            hydra = HydraConfig.get()
            import_modules(config.imports, hydra.runtime.cwd)
            device = choose_device(config.device)
            if hydra.mode == RunMode.MULTIRUN:
                device = stack.enter_context(least_busy(device, Path(hydra.sweep.dir), hydra.job.num))
            device = stack.enter_context(ranks.joined(device))
            if ranks.count() > 1 and ":" in (config.device or ""):
                raise HogdetError(f"device={config.device}, but each process takes its own; set CUDA_VISIBLE_DEVICES")
            logging.getLogger("hogdet").setLevel(logging.NOTSET if ranks.is_first() else logging.WARNING)
            folder = ranks.broadcast(Path(hydra.runtime.output_dir))
            if ranks.is_first():
                stack.enter_context(exclusive(folder))
                stack.enter_context(records.recorded(config, folder))
                if config.tensorboard:
                    stack.enter_context(to_tensorboard(folder / "tensorboard"))
            yield device, folder
    except MissingMandatoryValue as error:
        raise SystemExit(f"error: {error.full_key}= is required") from None
    except (HogdetError, OSError) as error:
        raise SystemExit(f"error: {error}") from None


def read_splits(config: DictConfig, **changes: Any) -> Splits:
    splits = read_dataset(**_dataset(config) | changes)
    log.info(
        "%s: %d training, %d validation and %d test images",
        splits.name,
        *map(len, (splits.train, splits.val, splits.test)),
    )
    for note in splits.notes:
        log.info("  %s", note)
    return splits


def _dataset(config: DictConfig) -> dict[str, Any]:
    """`read_dataset`'s arguments. The scenes that are there by default give way to a `dataset.root`."""
    arguments = {str(key): value for key, value in config.dataset.items()}
    given = given_keys(overrides.typed())
    if arguments["format"] != "synthetic" or arguments["root"] is None or "dataset" in given:
        return arguments
    kept = {key: value for key, value in arguments.items() if key in _SPLITS or f"dataset.{key}" in given}
    return {"root": arguments["root"]} | kept
