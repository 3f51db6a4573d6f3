"""Scoring a model on a dataset, and the files that this leaves."""

import json
import logging
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from omegaconf import DictConfig

from hogdet import evaluation
from hogdet.cli import report
from hogdet.data import Sample, Splits
from hogdet.errors import HogdetError
from hogdet.evaluation.running import detect, window_curves
from hogdet.models import Detector, Model
from hogdet.ops import ranks
from hogdet.storage import write_whole

log = logging.getLogger(__name__)


def check(model: Model, config: DictConfig) -> None:
    """Refuse before any long work what `evaluate` could not do."""
    if config.det and not isinstance(model, Detector):
        raise HogdetError("det=true needs a score for every window, which only linear detectors have")


def objective(metrics: dict[str, Any]) -> float | None:
    """The 11-point AP on the validation split, or else on held-out training images."""
    if "val" in metrics:
        return metrics["val"]["ap11"]
    return fmean(metrics["held_out_ap11"].values()) if metrics.get("held_out_ap11") else None


def evaluate(model: Model, splits: Splits, config: DictConfig, folder: Path, **known: Any) -> dict[str, Any]:
    """Score the validation and test splits. Write the report, and metrics.json with what is `known` already."""
    check(model, config)
    metrics = {"dataset": splits.name, "device": str(model.device), **known}
    for name, samples in {"val": splits.val, "test": splits.test}.items():
        if samples:
            metrics[name] = _evaluate_split(model, splits, name, samples, config, folder / name)
    if ranks.is_first():
        write_whole(folder / "metrics.json", json.dumps(metrics, indent=2).encode() + b"\n")
        report.write(model, splits, metrics, config, folder)
        log.info("the report, with pictures, is %s", folder / "report.html")
    return metrics


def _evaluate_split(
    model: Model, splits: Splits, name: str, samples: list[Sample], config: DictConfig, folder: Path
) -> dict[str, Any]:
    began, title, extra = time.perf_counter(), f"{splits.name} {name}", {}
    context, model.context = model.context, None
    detections, model.context = detect(model, samples), context
    if context:
        extra["without_context"] = evaluation.score(samples, detections, model.classes, model.score_thresh).metrics()
        detections = [context(one, sample.size) for one, sample in zip(detections, samples, strict=True)]
    seconds, found = time.perf_counter() - began, (samples, detections, model.classes)
    curves = window_curves(model, samples) if config.det and isinstance(model, Detector) else {}
    scores = evaluation.score(*found, model.score_thresh)
    metrics = {**scores.metrics(), **extra, "detect_seconds": seconds}
    if ranks.is_first():
        _log(title, name, metrics)
        if config.coco:
            metrics["coco"] = evaluation.coco_metrics(*found)
        if curves:
            metrics["det"] = {label: evaluation.det_metrics(curve) for label, curve in curves.items()}
        report.plot_split(samples, detections, scores, curves, title, folder)
        evaluation.write_voc(folder, *found, split=name)
        evaluation.write_coco(folder / "coco_results.json", *found, splits.category_ids)
    return metrics


def _log(title: str, split: str, metrics: dict[str, Any]) -> None:
    if not (rows := report.scored(metrics)):
        log.warning("%s has no box of %s, so there is no AP", title, ", ".join(metrics["classes"]))
    for name, figures, plain in rows:
        scalars = {f"{split}/{key}/{name}": figures[key] for key in ("ap11", "ap_area", "f1")}
        before = f"; without context, {plain['ap11']:.1f} and {plain['ap_area']:.1f}" if plain else ""
        message = "%s, %s: 11-point AP %.1f, area AP %.1f%s"
        log.info(message, title, name, figures["ap11"], figures["ap_area"], before, extra={"scalars": scalars})
