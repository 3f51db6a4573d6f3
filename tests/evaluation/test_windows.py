import math

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_curve

from hogdet.errors import HogdetError
from hogdet.evaluation import det_curve, det_metrics, miss_rate_at


def test_a_worked_example():
    curve = det_curve(torch.tensor([5, 3, 2.5, -math.inf]), torch.tensor([1.0, 3, 2]), 100_000)
    np.testing.assert_allclose(curve, [[0, 1e-5, 2e-5, 3e-5], [0.75, 0.25, 0.25, 0.25]])
    assert det_metrics(curve) == {"miss_rate_at_1e-4": None, "miss_rate_at_1e-5": 0.25}


def test_an_object_that_no_window_fits_is_always_missed():
    assert miss_rate_at(det_curve([-9, -math.inf], [0], 1), 1) == 0.5


@pytest.mark.parametrize(("positives", "negatives", "windows"), [([], [1], 5), ([1], [], 5), ([], [], 0)])
def test_a_curve_needs_both_kinds_of_window(positives, negatives, windows):
    assert set(det_metrics(det_curve(positives, negatives, windows)).values()) == {None}


@pytest.mark.parametrize("seed", range(10))
def test_the_top_scores_give_what_scikit_learn_gets_from_all(seed):
    rng = np.random.default_rng(seed)
    positives, negatives = rng.normal(2, 1, 50).round(1), rng.normal(0, 1, 1000).round(1)
    false, recall, _ = roc_curve([1] * 50 + [0] * 1000, [*positives, *negatives], drop_intermediate=False)
    for kept in (40, 1000):
        curve = det_curve(positives, np.sort(negatives)[-kept:], 1000)
        for fppw in np.arange(40) / 1000:
            assert miss_rate_at(curve, fppw) == pytest.approx(1 - recall[false <= fppw].max())


def test_impossible_scores_are_refused():
    with pytest.raises(HogdetError, match="2 background scores"):
        det_curve([1], [0, 0], 1)
    with pytest.raises(HogdetError, match="NaN"):
        det_curve([math.nan], [0], 1)
