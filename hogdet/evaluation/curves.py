"""Curves and summary figures of a detector, from the matches of one class.

Every figure is a fraction in 0..1, and NaN for a class with no objects. A curve has one point for
each distinct score: no threshold can part equal scores, so their order never changes a result.
"""

import math

import numpy as np

from hogdet.evaluation.matching import Matches

_REFERENCE_FPPI = np.logspace(-2, 0, 9)
_SMALLEST_MISS_RATE = 1e-10  # keeps the logarithm finite


def precision_recall(matches: Matches) -> tuple[np.ndarray, np.ndarray]:
    """Precision and recall as the threshold falls."""
    _, hits, false = _operating_points(matches)
    return hits / (hits + false), hits / _objects(matches)


def fppi_recall(matches: Matches) -> tuple[np.ndarray, np.ndarray]:
    """False positives per image and recall as the threshold falls."""
    _, hits, false = _operating_points(matches)
    return false / matches.images, hits / _objects(matches)


def ap11(matches: Matches) -> float:
    """VOC2007 average precision: the precision envelope's mean at recalls 0, 0.1, ..., 1."""
    if not matches.objects:
        return math.nan
    precision, recall = precision_recall(matches)
    tenths = np.arange(11) / 10  # multiples of 0.1 would overshoot 0.3, 0.6 and 0.7
    return float(np.append(_envelope(precision), 0)[np.searchsorted(recall, tenths)].mean())


def ap_area(matches: Matches) -> float:
    """VOC2010 average precision: the area under the precision envelope."""
    _, hits, false = _operating_points(matches)
    return float((np.diff(hits, prepend=0) * _envelope(hits / (hits + false))).sum() / _objects(matches))


def log_average_miss_rate(matches: Matches) -> float:
    """The geometric mean of the miss rate at nine rates from 0.01 to 1 false positives per image."""
    if not matches.objects:
        return math.nan
    fppi, recall = fppi_recall(matches)
    miss = np.append(1, 1 - recall)[points_within(fppi, _REFERENCE_FPPI)]
    return float(np.exp(np.log(miss.clip(min=_SMALLEST_MISS_RATE)).mean()))


def f1_at(matches: Matches, threshold: float) -> float:
    """F1 of the detections that score at least `threshold`."""
    kept = matches.hit[matches.scores >= threshold]
    return float(2 * kept.sum() / (len(kept) + _objects(matches)))


def best_f1(matches: Matches) -> tuple[float, float]:
    """The highest F1 at any threshold, and a threshold that gives it (NaN if nothing was hit).

    The threshold lies halfway between the last score kept and the first one dropped, which leaves
    a margin on both sides. If none is dropped it is the lowest score.
    """
    if not matches.hit.any():
        return f1_at(matches, math.inf), math.nan
    scores, hits, false = _operating_points(matches)
    f1 = 2 * hits / (hits + false + matches.objects)
    best = int(f1.argmax())
    return float(f1[best]), float(scores[best : best + 2].mean())


def points_within(rates: np.ndarray, limits: np.ndarray | float) -> np.ndarray:
    """How many of the ascending `rates` are at most each limit, forgiving rounding in either."""
    return np.searchsorted(rates, np.asarray(limits) * (1 + 1e-12), side="right")


def _operating_points(matches: Matches) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct scores, descending, with the hits and false positives that score at least each."""
    last = np.flatnonzero(np.diff(matches.scores, append=-np.inf))
    hits = matches.hit.cumsum()[last]
    return matches.scores[last], hits, last + 1 - hits


def _envelope(precision: np.ndarray) -> np.ndarray:
    """The best precision at each point or any later one."""
    return np.maximum.accumulate(precision[::-1])[::-1]


def _objects(matches: Matches) -> float:
    """The denominator of recall, which is undefined when there is nothing to find."""
    return matches.objects or math.nan
