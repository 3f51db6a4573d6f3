import numpy as np
import pytest
from sklearn import metrics as sklearn

from hogdet.evaluation import (
    Matches,
    ap11,
    ap_area,
    best_f1,
    f1_at,
    fppi_recall,
    log_average_miss_rate,
    precision_recall,
)


def ranked(outcomes, objects, scores=None, images=1):
    """Matches from a string with + for a hit and - for a false positive, best first."""
    index = np.arange(len(outcomes))
    scores = np.array(-index if scores is None else scores, dtype=float)
    return Matches(scores, np.array([c == "+" for c in outcomes], dtype=bool), 0 * index, index, objects, images)


def test_average_precision_of_a_worked_example():
    matches = ranked("+--++", objects=4)
    assert ap_area(matches) == pytest.approx((1 + 0.6 + 0.6) / 4)
    assert ap11(matches) == pytest.approx((3 * 1 + 5 * 0.6) / 11)


@pytest.mark.parametrize("tenths", range(1, 11))
def test_a_recall_of_exactly_some_tenths_counts(tenths):
    assert ap11(ranked("+" * tenths, objects=10)) == pytest.approx((tenths + 1) / 11)


@pytest.mark.parametrize("outcomes", ["++--", "--++", "+-+-"])
def test_tied_scores_are_kept_or_dropped_together(outcomes):
    matches = ranked(outcomes, objects=2, scores=[1, 1, 1, 1])
    assert ap11(matches) == ap_area(matches) == 0.5
    assert best_f1(matches) == (2 / 3, 1)
    assert (f1_at(matches, 1), f1_at(matches, 1.01)) == (2 / 3, 0)


def test_the_best_threshold_leaves_a_margin():
    assert best_f1(ranked("++-", objects=2, scores=[3, 1, -2])) == (1, -0.5)


def test_log_average_miss_rate_of_a_worked_example():
    matches = ranked("--+" + "-" * 8 + "+" + "-" * 91 + "+", objects=4, images=100)
    fppi, recall = fppi_recall(matches)
    assert (fppi[-1], recall[-1]) == (1.01, 0.75)
    # The second hit comes at exactly 0.1 false positives per image; the third comes too late.
    assert log_average_miss_rate(matches) == pytest.approx((1**2 * 0.75**2 * 0.5**5) ** (1 / 9))
    assert log_average_miss_rate(ranked("++", objects=2)) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    scores = np.sort(rng.normal(size=200).round(1))[::-1]
    hit = scores + rng.normal(size=200) > 0.5
    matches = ranked(np.where(hit, "+", "-"), hit.sum(), scores)

    precision, recall, _ = sklearn.precision_recall_curve(hit, scores)
    np.testing.assert_allclose(precision_recall(matches), [precision[-2::-1], recall[-2::-1]])
    assert ap_area(matches) >= sklearn.average_precision_score(hit, scores)

    f1, threshold = best_f1(matches)
    assert f1 == f1_at(matches, threshold) == max(f1_at(matches, score) for score in scores)
    assert f1 == pytest.approx(sklearn.f1_score(hit, scores >= threshold))
