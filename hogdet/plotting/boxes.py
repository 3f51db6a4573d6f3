"""A sheet of images with their true boxes and detections."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from PIL import Image
from torch import Tensor

from hogdet.data.sample import Sample
from hogdet.evaluation import Detections
from hogdet.plotting.figures import DPI, colour, save, shorten

_MOST_IMAGES = 12
_MOST_DETECTIONS = 50  # in one image; more would hide it
_CELL_WIDTH = 3.4  # inches
_CAPTION_HEIGHT = 0.3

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
    path: str | Path,
    title: str = "",
    score_thresh: float = -math.inf,
) -> Figure:
    """Save the first 12 samples, each with the true boxes of `classes` and its detections.

    The best 50 detections that score at least `score_thresh` are drawn, coloured by class. If they
    have "parts", `[N, P, 4]` with NaN where a part is absent, those are drawn thinner.
    """
    shown = list(zip(samples, detections, strict=True))[:_MOST_IMAGES]
    figure, cells = _sheet([sample.size for sample, _ in shown], title)
    for axes, (sample, found) in zip(cells, shown, strict=True):
        _draw_sample(axes, sample, classes)
        _draw_detections(axes, found, classes, score_thresh)

    colours = [colour(0), "white", "white"]
    key = [Line2D([], [], color=c, **style) for c, style in zip(colours, _STYLES.values(), strict=True)]
    figure.legend(key, list(_STYLES), loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    save(figure, path)
    return figure


def _sheet(sizes: list[tuple[int, int]], title: str) -> tuple[Figure, list[Axes]]:
    """A figure with a cell for each image, shaped like the typical one."""
    rows = math.ceil(len(sizes) / 4) or 1
    columns = math.ceil(len(sizes) / rows) or 1
    aspect = median([height / width for height, width in sizes] or [1])
    height = _CELL_WIDTH * min(max(aspect, 0.3), 1.5)

    figure = Figure(figsize=(columns * _CELL_WIDTH, rows * (height + _CAPTION_HEIGHT)))
    caption = _CAPTION_HEIGHT / figure.get_figheight()
    grid = figure.add_gridspec(
        rows,
        columns,
        left=0,
        right=1,
        bottom=0,
        top=1 - caption,
        wspace=0.03,
        hspace=_CAPTION_HEIGHT / height,
    )
    figure.suptitle(title, y=1 + caption / 4, va="bottom", fontsize=13)
    return figure, [figure.add_subplot(grid[number], anchor="N") for number in range(len(sizes))]


def _draw_sample(axes: Axes, sample: Sample, classes: Sequence[str]) -> None:
    height, width = sample.size
    picture = Image.fromarray(sample.image().permute(1, 2, 0).numpy())
    picture.thumbnail((1.5 * _CELL_WIDTH * DPI,) * 2)  # matplotlib would hold a large photo as floats
    axes.imshow(picture, extent=(0, width, height, 0))
    axes.set_title(shorten(sample.name, 40), fontsize=8, color="0.3", pad=3)
    axes.set_axis_off()

    rows = [row for row, name in enumerate(sample.labels) if name in classes]
    boxes, difficult = sample.boxes[rows], sample.difficult[rows]
    _draw_boxes(axes, boxes[~difficult], "white", _STYLES["true box"])
    _draw_boxes(axes, boxes[difficult], "white", _STYLES["difficult or crowd"])


def _draw_detections(axes: Axes, found: Mapping[str, Tensor], classes: Sequence[str], score_thresh: float) -> None:
    best = found["scores"].argsort(descending=True, stable=True)[:_MOST_DETECTIONS]
    (_, width), (height, _) = axes.get_xlim(), axes.get_ylim()
    for row in reversed(best[found["scores"][best] >= score_thresh].tolist()):  # the best ends up on top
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
