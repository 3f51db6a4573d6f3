"""Cases for `ops/tallies.py`."""

from functools import partial

import torch

from hogdet.ops.tallies import LEVELS, TOTAL_WEIGHT, best_stumps, feature_levels
from hogdet.selftest.calls import Call
from hogdet.selftest.inputs import random_bytes


def levels(scale: int) -> Call:
    """Whole sums, of which some are off each end of the range. None is near the edge of a level."""
    table, features = torch.randint(-30, 31, (11, 1031 * scale)).float(), 5 * scale
    rows, factors = torch.randint(11, (features, 12)), torch.randint(-2, 3, (features, 12)).float()
    lows, steps = torch.randint(-90, -50, (features,)) + 0.5, torch.randint(1, 4, (features,)).float()
    return Call(feature_levels, (table, rows, factors, lows, steps))


def stumps(scale: int, positives: int, negatives: int) -> Call:
    """Among the features are two that never vary, and one with so few values that many levels tie."""
    values = random_bytes(6 * scale, (positives + negatives) * scale) % LEVELS
    values[0], values[1] = 0, LEVELS - 1
    values[2] &= 24
    weights = (3 * torch.randn(values.shape[1])).softmax(0) * TOTAL_WEIGHT
    return Call(best_stumps, (values, weights.int(), positives * scale), relative=1e-6)


CASES = {
    "levels": levels,
    "stumps": partial(stumps, positives=131, negatives=300),
    "one positive": partial(stumps, positives=1, negatives=2),
}
