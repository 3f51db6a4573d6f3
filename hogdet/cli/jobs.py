"""What the two commands have in common."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.errors import InstantiationException
from omegaconf import DictConfig, MissingMandatoryValue

from hogdet import evaluation, plotting
from hogdet.data import Sample, Splits, read_dataset
from hogdet.errors import HogdetError
from hogdet.evaluation.running import detect, window_curves
from hogdet.models import Detector
from hogdet.ops import ranks
from hogdet.ops.devices import choose_device

log = logging.getLogger(__name__)


@contextmanager
def job(config: DictConfig) -> Iterator[tuple[torch.device, Path]]:
    """Yields the device and the output folder. What the user can put right ends the job in one line."""
    try:
        with ranks.joined(choose_device(config.device)) as device:
            logging.getLogger("hogdet").setLevel(logging.NOTSET if ranks.is_first() else logging.WARNING)
            yield device, ranks.from_first(Path(HydraConfig.get().runtime.output_dir))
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


def evaluate(model: Detector, splits: Splits, config: DictConfig, folder: Path, **known: Any) -> dict[str, Any]:
    """Score the validation and test splits, and write metrics.json, with what is `known` already, and the plots."""
    metrics = {"dataset": splits.name, "device": str(model.device), **known}
    for name, samples in {"val": splits.val, "test": splits.test}.items():
        if samples:
            metrics[name] = _evaluate_split(model, splits, name, samples, config, folder / name)
    if ranks.is_first():
        (folder / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
        log.info("results are in %s", folder)
    return metrics


def _evaluate_split(
    model: Detector, splits: Splits, name: str, samples: list[Sample], config: DictConfig, folder: Path
) -> dict[str, Any]:
    began, title = time.perf_counter(), f"{splits.name} {name}"
    found = samples, detect(model, samples), model.classes
    seconds, curves = time.perf_counter() - began, window_curves(model, samples) if config.det else {}
    report = evaluation.score(*found, model.score_thresh)
    metrics = {**report.metrics(), "detect_seconds": seconds}
    if not ranks.is_first():
        return metrics
    scored = {label: figures for label, figures in metrics["classes"].items() if figures["objects"]}
    if not scored:
        log.warning("%s has no box of %s, so there is no AP", title, ", ".join(model.classes))
    for label, figures in [*scored.items(), *[("mean", metrics)] * (len(scored) > 1)]:
        log.info("%s, %s: 11-point AP %.1f, area AP %.1f", title, label, figures["ap11"], figures["ap_area"])
    if config.coco:
        metrics["coco"] = evaluation.coco_metrics(*found)
    if curves:
        metrics["det"] = {label: evaluation.det_metrics(curve) for label, curve in curves.items()}
        plotting.plot_det(curves, folder / "det.png", title)
    plotting.plot_precision_recall(report, folder / "precision_recall.png", title)
    plotting.plot_recall_fppi(report, folder / "recall_fppi.png", title)
    shown = sorted(range(len(samples)), key=lambda n: set(samples[n].labels).isdisjoint(model.classes))[:12]
    sheet = [samples[n] for n in shown], [found[1][n] for n in shown], model.classes
    plotting.plot_detections(*sheet, folder / "detections.png", title, model.score_thresh)
    log.info("a picture of detections is in %s", folder / "detections.png")
    evaluation.write_voc(folder, *found, split=name)
    evaluation.write_coco(folder / "coco_results.json", *found, splits.category_ids)
    return metrics
