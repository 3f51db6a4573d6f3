"""Sheets of images with their true boxes and detections, and of mistakes."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from torch import Tensor

from hogdet.data.sample import Sample
from hogdet.evaluation import Detections
from hogdet.evaluation.mistakes import Mistake
from hogdet.ops.boxes import centres_and_sizes
from hogdet.plotting.figures import colour, panels, save, shorten, show_image

_MOST_IMAGES = 12
_MOST_DETECTIONS = 50  # in one image; more would hide it

_OUTLINED = {"linewidth": 1.0, "path_effects": [withStroke(linewidth=2.2, foreground="black")]}
_STYLES: dict[str, dict[str, Any]] = {
    "detection": {"linewidth": 1.8},
    "true box": _OUTLINED,
    "difficult or crowd": {**_OUTLINED, "linestyle": (0, (3, 3))},
}


def plot_detections(
    samples: Sequence[Sample],
    detections: Detections,
    classes: Sequence[str],
    path: str | Path | None = None,
    title: str = "",
    score_thresh: float | Sequence[float] = -math.inf,
) -> Figure:
    """The first 12 samples, each with the true boxes of `classes` and its detections.

    The best 50 detections that score at least `score_thresh`, or their class's, are drawn, coloured by class. If
    they have "parts", `[N, P, 4]` with NaN where a part is absent, those are drawn thinner.
    """
    shown = list(zip(samples, detections, strict=True))[:_MOST_IMAGES]
    rows = math.ceil(len(shown) / 4) or 1
    aspect = min(median([sample.size[0] / sample.size[1] for sample, _ in shown] or [1]), 1.5)
    figure, cells = panels(rows, math.ceil(len(shown) / rows) or 1, aspect, 3.4, title)
    for axes, (sample, found) in zip(cells, shown, strict=False):
        show_image(axes, sample.image())
        axes.set_title(shorten(sample.name, 40), fontsize=8, color="0.3", pad=3)
        _draw_truth(axes, sample, classes)
        _draw_detections(axes, found, classes, torch.tensor(score_thresh, device="cpu").expand(len(classes)))

    colours = [colour(0), "white", "white"]
    key = [Line2D([], [], color=c, **style) for c, style in zip(colours, _STYLES.values(), strict=True)]
    figure.legend(key, list(_STYLES), loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    return save(figure, path)


def plot_mistakes(mistakes: Sequence[Mistake], path: str | Path | None = None, title: str = "") -> Figure:
    """Each false positive or miss in its surroundings, with the true boxes of its class."""
    figure, cells = panels(math.ceil(len(mistakes) / 6) or 1, 6, 1.08, 2.2, title)
    for axes, (sample, name, box, score) in zip(cells, mistakes, strict=False):
        (x, y), size = (pair.tolist() for pair in centres_and_sizes(box))
        half = 0.75 * max(*size, 2)
        height, width = sample.size
        left, top = int(min(max(x - half, 0), width - 1)), int(min(max(y - half, 0), height - 1))
        show_image(
            axes, sample.image()[:, top : max(int(y + half), top) + 1, left : max(int(x + half), left) + 1], left, top
        )
        verdict = f"{score:.2f}" if score > -math.inf else "not found"
        axes.set_title(f"{shorten(name, 18)} {verdict}\n{shorten(sample.name, 30)}", fontsize=7, color="0.3", pad=2)
        _draw_truth(axes, sample, [name])
        _draw_boxes(axes, box[None], colour(3), _STYLES["detection"])
    if not mistakes:
        cells[0].set_title("None", color="0.4")
    return save(figure, path)


def _draw_truth(axes: Axes, sample: Sample, classes: Sequence[str]) -> None:
    rows = [row for row, name in enumerate(sample.labels) if name in classes]
    boxes, difficult = sample.boxes[rows], sample.difficult[rows]
    _draw_boxes(axes, boxes[~difficult], "white", _STYLES["true box"])
    _draw_boxes(axes, boxes[difficult], "white", _STYLES["difficult or crowd"])


def _draw_detections(axes: Axes, found: Mapping[str, Tensor], classes: Sequence[str], thresholds: Tensor) -> None:
    best = found["scores"].argsort(descending=True, stable=True)[:_MOST_DETECTIONS]
    (_, width), (height, _) = axes.get_xlim(), axes.get_ylim()
    best = best[found["scores"][best] >= thresholds[found["labels"][best]]]
    for row in reversed(best.tolist()):  # the best ends up on top
        box, label, score = found["boxes"][row], int(found["labels"][row]), float(found["scores"][row])
        if "parts" in found:
            _draw_boxes(axes, found["parts"][row], colour(label), {"linewidth": 0.7})
        _draw_boxes(axes, box[None], colour(label), _STYLES["detection"])

        # The tag sits on the box's top edge, and turns inwards where it would leave the image.
        left, top, right, _ = box.tolist()
        near_right, near_top = left > 0.6 * width, top < 0.06 * height
        axes.text(
            min(right, width) if near_right else max(left, 0),
            max(top, 0),
            f"{shorten(classes[label], 14)} {score:.2f}" if len(classes) > 1 else f"{score:.2f}",
            ha="right" if near_right else "left",
            va="top" if near_top else "bottom",
            color="white",
            fontsize=7,
            bbox={"facecolor": colour(label), "edgecolor": "none", "pad": 0.8},
            clip_on=True,
        )


def _draw_boxes(axes: Axes, boxes: Tensor, edge: str, style: Mapping[str, Any]) -> None:
    corners = boxes[boxes.isfinite().all(1)][:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    outlines = PolyCollection(corners.tolist(), facecolor="none", edgecolor=edge, **style)
    axes.add_collection(outlines, autolim=False)
