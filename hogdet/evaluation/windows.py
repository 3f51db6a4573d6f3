"""The detection error trade-off (DET) of the window classifier, before any suppression."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hogdet.errors import HogdetError
from hogdet.evaluation.curves import points_within
from hogdet.evaluation.report import without_nan


def det_curve(
    positive_scores: ArrayLike, negative_scores: ArrayLike, negative_windows: int
) -> tuple[np.ndarray, np.ndarray]:
    """False positives per window, ascending from 0, and the lowest miss rate known within each.

    Args:
        positive_scores: One score an object; `-inf` for an object that no window fits.
        negative_scores: The highest scores among the background windows, in any order.
        negative_windows: How many background windows were scanned.

    The curve stops at `len(negative_scores) / negative_windows`. It is empty if either list is.
    """
    positives = np.sort(np.asarray(positive_scores, dtype=float), axis=None)
    negatives = np.sort(np.asarray(negative_scores, dtype=float), axis=None)
    if len(negatives) > negative_windows:
        raise HogdetError(f"{len(negatives)} background scores cannot come from {negative_windows} windows.")
    if np.isnan(positives).any() or np.isnan(negatives).any():
        raise HogdetError("A window's score is NaN.")
    if not len(positives) or not len(negatives):
        return np.empty(0), np.empty(0)

    # A window passes by beating the threshold, so scores that were not kept never count.
    thresholds = np.unique(negatives)[::-1]
    false = len(negatives) - np.searchsorted(negatives, thresholds, side="right")
    # Allowing for every kept score lowers the threshold further only if no unknown score is below.
    floor = -np.inf if len(negatives) == negative_windows else negatives[0]
    missed = np.searchsorted(positives, np.append(thresholds, floor), side="right")
    return np.append(false, len(negatives)) / negative_windows, missed / len(positives)


def miss_rate_at(curve: tuple[np.ndarray, np.ndarray], fppw: float) -> float:
    """The miss rate of a `det_curve` at `fppw` false positives per window; NaN beyond its ends."""
    rates, miss = curve
    if not len(rates) or not 0 <= fppw <= rates[-1]:
        return math.nan
    return float(miss[points_within(rates, fppw) - 1])


def det_metrics(curve: tuple[np.ndarray, np.ndarray]) -> dict[str, float | None]:
    """The miss rates at the two customary points of a `det_curve`, ready for JSON."""
    return without_nan({f"miss_rate_at_{at}": miss_rate_at(curve, float(at)) for at in ("1e-4", "1e-5")})
