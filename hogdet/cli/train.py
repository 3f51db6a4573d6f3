"""`hogdet-train`, which is `python train.py`."""

import logging
import time
from dataclasses import fields
from pathlib import Path

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from hogdet import plotting
from hogdet.cli import jobs, results
from hogdet.cli.config import register
from hogdet.learning import Settings
from hogdet.learning.planning import Plan, plan
from hogdet.learning.training import train
from hogdet.ops import ranks
from hogdet.ops.devices import peak_memory

log = logging.getLogger(__name__)
register()


def run(config: DictConfig) -> float | None:
    """Train and evaluate. Returns the 11-point AP on the validation split, or else on held-out training images."""
    with jobs.job(config) as (device, folder):
        began, names = time.perf_counter(), [field.name for field in fields(Settings)]
        values = OmegaConf.to_container(OmegaConf.masked_copy(config, names), resolve=True)
        settings = Settings(**values)  # type: ignore[arg-type]
        settings.device = str(device)
        stages = [hydra.utils.instantiate(node, _convert_="all") for node in config.stages.values() if node]
        splits = jobs.read_splits(config, seed=config.seed)
        planned = plan(splits.train, settings)
        for line in planned.report():
            log.info("%s", line)
        if config.dry_run:
            _show_samples(planned, folder / "samples.png", splits.name)
            return None
        results.check(planned.model, config)
        overrides = [text for text in HydraConfig.get().overrides.task if not text.startswith("dataset.root")]
        model = train(planned, stages, folder, dataset=splits.name, overrides=overrides, seed=config.seed)
        seconds, held_out = time.perf_counter() - began, model.info.get("held_out_ap11", {})
        log.info("trained in %.0f s", seconds)
        known = {"train_seconds": seconds, "peak_memory_gb": peak_memory(device) / 1e9, "held_out_ap11": held_out}
        return results.objective(results.evaluate(model, splits, config, folder, **known))


def _show_samples(planned: Plan, path: Path, title: str) -> None:
    samples = [sample for sample in planned.samples if not set(sample.labels).isdisjoint(planned.model.classes)]
    samples = samples[:: max(len(samples) // 12, 1)]
    nothing = {"boxes": torch.zeros(0, 4), "scores": torch.zeros(0), "labels": torch.zeros(0, dtype=torch.int64)}
    if ranks.is_first():
        plotting.plot_detections(samples, [nothing] * len(samples), planned.model.classes, path, f"{title} train")
        log.info("dry run: labelled samples are in %s", path)


@hydra.main(config_path="pkg://hogdet.conf", config_name="train", version_base="1.3")
def main(config: DictConfig) -> float | None:
    return run(config)
