"""Precision-recall, recall-FPPI and DET plots."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from hogdet import evaluation
from hogdet.evaluation import Matches, Report
from hogdet.plotting.figures import Plot, colour, dashes, printable, save, shorten

_LEGEND_ROWS = 22
_DIGIT_SPACE = "\u2007"


def plot_precision_recall(report: Report, path: str | Path | None = None, title: str = "") -> Figure:
    """The precision-recall curve of every class that has objects, with its 11-point AP."""
    figure, axes = _chart(title, "Recall", "Precision")
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    for name, matches in _scored(report).items():
        precision, recall = evaluation.precision_recall(matches)
        start = precision[:1]  # the curve runs level from no recall to its first point
        _draw(axes, np.append(0 * start, recall), np.append(start, precision), name, evaluation.ap11(matches))
    return _finish(figure, axes, "AP, 11-point (%)", path)


def plot_recall_fppi(report: Report, path: str | Path | None = None, title: str = "") -> Figure:
    """Recall against false positives per image for every class that has objects."""
    figure, axes = _chart(title, "False positives per image", "Recall")
    axes.set(xscale="log", xlim=(1e-3, 10), ylim=(0, 1.02))
    axes.xaxis.set_major_formatter("{x:g}")
    for name, matches in _scored(report).items():
        fppi, recall = evaluation.fppi_recall(matches)
        # Recall rises from 0, and keeps its last value however many more false positives are allowed.
        fppi, recall = np.r_[0, fppi, fppi.max(initial=10)], np.r_[0, recall, recall.max(initial=0)]
        _draw(axes, fppi, recall, name, evaluation.log_average_miss_rate(matches), "steps-post")
    return _finish(figure, axes, "Log-average\nmiss rate (%)", path)


def plot_det(
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]], path: str | Path | None = None, title: str = ""
) -> Figure:
    """Named results of `det_curve` on log-log axes. Miss rates under 0.1% run along the bottom."""
    figure, axes = _chart(title, "False positives per window", "Miss rate")
    rates = np.concatenate([[1e-6, 1e-3], *(fppw[fppw > 0] for fppw, _ in curves.values())])
    axes.set(xscale="log", yscale="log", xlim=(rates.min(), rates.max()), ylim=(0.9e-3, 1.1))
    axes.set_yticks([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1])
    axes.xaxis.set_major_formatter(lambda rate, _: f"1e{math.log10(rate):.0f}")
    axes.yaxis.set_major_formatter("{x:g}")
    for name, (fppw, miss) in curves.items():
        summary = evaluation.miss_rate_at((fppw, miss), 1e-4)
        _draw(axes, fppw, miss.clip(min=1e-3), name, summary, "steps-post")
    return _finish(figure, axes, "Miss rate\nat 1e-4 (%)", path)


def _scored(report: Report) -> dict[str, Matches]:
    return {name: matches for name, matches in report.matches.items() if matches.objects}


def _chart(title: str, xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure = Plot(figsize=(6.4, 5.4))
    axes = figure.add_subplot(title=printable(title), xlabel=xlabel, ylabel=ylabel)
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _draw(axes: Axes, x: np.ndarray, y: np.ndarray, name: str, summary: float, style: str = "default") -> None:
    """Add a curve in the next colour, labelled with `summary` as a percentage and its name."""
    number = len(axes.lines)
    percent = "n/a" if math.isnan(summary) else f"{100 * summary:.1f}"
    label = f"{percent:{_DIGIT_SPACE}>5}  {shorten(name)}"
    axes.plot(x, y, color=colour(number), linestyle=dashes(number), drawstyle=style, label=label)


def _finish(figure: Figure, axes: Axes, heading: str, path: str | Path | None) -> Figure:
    """Put the legend beside the curves, where it hides none of them, and save."""
    if axes.lines:
        columns = math.ceil(len(axes.lines) / _LEGEND_ROWS)
        axes.legend(
            title=heading,
            loc="upper left",
            bbox_to_anchor=(1.02, 1),
            ncols=columns,
            frameon=False,
            fontsize=9,
            alignment="left",
        )
    else:
        axes.text(0.5, 0.5, "No objects to find", ha="center", color="0.4", transform=axes.transAxes)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_formatter(NullFormatter())
    return save(figure, path)
