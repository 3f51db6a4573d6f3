"""What the two Hydra commands have in common."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.errors import InstantiationException
from hydra.types import RunMode
from omegaconf import DictConfig, MissingMandatoryValue

from hogdet.cli.scalars import to_tensorboard
from hogdet.data import Splits, read_dataset
from hogdet.errors import HogdetError
from hogdet.ops import ranks
from hogdet.ops.devices import choose_device, least_busy

log = logging.getLogger(__name__)


@contextmanager
def job(config: DictConfig) -> Iterator[tuple[torch.device, Path]]:
    """Yields the device and the output folder. What the user can put right ends the job in one line."""
    try:
        with ExitStack() as stack:
            hydra, device = HydraConfig.get(), choose_device(config.device)
            if hydra.mode == RunMode.MULTIRUN:
                device = stack.enter_context(least_busy(device, Path(hydra.sweep.dir), hydra.job.num))
            device = stack.enter_context(ranks.joined(device))
            logging.getLogger("hogdet").setLevel(logging.NOTSET if ranks.is_first() else logging.WARNING)
            folder = ranks.from_first(Path(hydra.runtime.output_dir))
            if config.tensorboard and ranks.is_first():
                stack.enter_context(to_tensorboard(folder / "tensorboard"))
            yield device, folder
    except MissingMandatoryValue as error:
        raise SystemExit(f"error: {error.full_key}= is required") from None
    except InstantiationException as error:
        raise SystemExit(f"error: {error.__cause__ or error}") from None
    except (HogdetError, OSError) as error:
        raise SystemExit(f"error: {error}") from None


def read_splits(config: DictConfig, **changes: Any) -> Splits:
    splits = read_dataset(**{**config.dataset, **changes})
    log.info(
        "%s: %d training, %d validation and %d test images",
        splits.name,
        *map(len, (splits.train, splits.val, splits.test)),
    )
    for note in splits.notes:
        log.info("  %s", note)
    return splits
