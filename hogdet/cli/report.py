"""A run's pictures, and the page that holds them all."""

from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig, OmegaConf

from hogdet import evaluation, plotting
from hogdet.data import Sample, Splits
from hogdet.data.notes import some
from hogdet.models import Detector, Model
from hogdet.plotting.page import Page
from hogdet.runtime.workers import LARGE_PIXELS

MOST_CLASSES = 24  # whose weights are drawn
CAPTIONS = {
    "precision_recall": "Precision against recall",
    "recall_fppi": "Recall against false positives per image",
    "det": "Miss rate against false positives per window",
    "detections": "Detections above the model's threshold",
    "false_positives": "The highest-scoring false positives, in red. Some may be objects that lack a box",
    "misses": "The worst misses, in red, with the best score that each got",
}
COLUMNS = {
    "objects": ("objects", "d"),
    "ap11": ("11-point AP", ".1f"),
    "ap_area": ("area AP", ".1f"),
    "f1": ("F1", ".3f"),
    "best_f1": ("best F1", ".3f"),
    "log_average_miss_rate": ("log-average miss rate", ".3f"),
}
Figures = dict[str, Any]


def scored(metrics: Figures) -> list[tuple[str, Figures, Figures | None]]:
    """Each class that has objects, and then their mean: its name, its figures, and those without context."""
    plain = metrics.get("without_context")
    rows = [(name, own, plain and plain["classes"][name]) for name, own in metrics["classes"].items() if own["objects"]]
    return [*rows, ("mean", metrics, plain)] if len(rows) > 1 else rows


def overlap_text(overlap: Figures | None) -> str:
    """What there is to say about the images of a split that the model learned from, if anything."""
    if overlap is None:
        return "the model does not say which images it learned from, so any of these may be among them"
    clauses = []
    if overlap["images"]:
        outcome = "are scored and inflate AP" if overlap["scored"] else "are left out of the figures"
        names = some(overlap["names"])
        clauses.append(
            f"the model learned from {overlap['images']} of {overlap['of']} images ({names}), which {outcome}"
        )
    if not overlap["complete"]:
        clauses.append("a model that was merged into this one does not say which images it learned from")
    return "; ".join(clauses)


def plot_split(
    samples: list[Sample],
    detections: evaluation.Detections,
    scores: evaluation.Report,
    curves: dict[str, tuple[np.ndarray, np.ndarray]],
    title: str,
    folder: Path,
) -> None:
    classes = list(scores.matches)
    plotting.plot_precision_recall(scores, folder / "precision_recall.png", title)
    plotting.plot_recall_fppi(scores, folder / "recall_fppi.png", title)
    if curves:
        plotting.plot_det(curves, folder / "det.png", title)
    shown = sorted(range(len(samples)), key=lambda n: set(samples[n].labels).isdisjoint(classes))[:12]
    sheet = [samples[n] for n in shown], [detections[n] for n in shown], classes
    plotting.plot_detections(*sheet, folder / "detections.png", title, scores.thresholds)
    for find in (evaluation.false_positives, evaluation.misses):
        heading = f"{title}: {find.__name__.replace('_', ' ')}"
        plotting.plot_mistakes(find(samples, detections, scores), folder / f"{find.__name__}.png", heading)


def write(model: Model, splits: Splits, metrics: Figures, config: DictConfig, folder: Path) -> None:
    """Write report.html, once `plot_split` has drawn each split that is in `metrics`."""
    page = Page(f"hogdet on {splits.name}")
    timed = f"Trained in {metrics['train_seconds']:.0f} s. " if "train_seconds" in metrics else ""
    least = " to ".join(dict.fromkeys(f"{pick(model.thresholds):.2f}" for pick in (min, max)))
    page.add("p", f"{timed}Run on {metrics['device']}. Detections are those that score over {least}.")
    if held_out := metrics.get("held_out_ap11"):
        page.table(
            ["class", "11-point AP on held-out training images"], ([n, f"{ap:.1f}"] for n, ap in held_out.items())
        )
    for split, overlap in metrics["overlap"].items():
        if text := overlap_text(overlap):
            page.add("p", f"In the {split} split, {text}.")
    for split, heading in (("val", "Validation"), ("test", "Test")):
        if split in metrics:
            page.add("h2", f"{heading}: {metrics[split]['images']} images in {metrics[split]['detect_seconds']:.1f} s")
            _add_figures(page, metrics[split])
            for name, caption in CAPTIONS.items():
                if name != "det" or "det" in metrics[split]:
                    page.picture(folder / split / f"{name}.png", caption)
    page.add("h2", "The model")
    _add_model(page, model, splits.val or splits.test or splits.train, folder / "model")
    page.add("h2", "Configuration")
    page.add("pre", OmegaConf.to_yaml(config))
    page.save(folder / "report.html")


def _add_figures(page: Page, metrics: Figures) -> None:
    header = [
        "class",
        *(name for name, _ in COLUMNS.values()),
        *["AP without context"] * ("without_context" in metrics),
    ]
    rows = [
        [
            name,
            *(format(own[key], form) for key, (_, form) in COLUMNS.items()),
            *([f"{plain['ap11']:.1f}"] if plain else []),
        ]
        for name, own, plain in scored(metrics)
    ]
    page.table(header, rows)


def _add_model(page: Page, model: Model, samples: list[Sample], folder: Path) -> None:
    for label, name in enumerate(model.classes[:MOST_CLASSES]):
        plotting.plot_model(model, path := folder / f"class-{label}.png", label)
        page.picture(path, f"What speaks for {name}")
    small = (sample for sample in samples if model.scanned_pixels(sample.size) < LARGE_PIXELS)
    sample = next((sample for sample in small if model.classes[0] in sample.labels), None)
    if isinstance(model, Detector) and sample:
        plotting.plot_score_map(model, sample.image(), path := folder / "score_map.png")
        page.picture(path, f"The best linear margin at each place in {sample.name}")
