"""Gentle AdaBoost over decision stumps."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from hogdet.ops.tallies import tally

SHORTLIST = 500  # features
_WHOLE = 2**30  # weights are whole numbers, so that the order of their sum does not matter


class Stump(NamedTuple):
    """One `feature`'s values under `level` add the first of the two `leaves` to a score, and others the second."""

    feature: int
    level: int
    leaves: Tensor

    def scores(self, values: Tensor) -> Tensor:
        return self.leaves[(values[self.feature] >= self.level).long()]


def boost(values: Tensor, positives: int, reuse: int = 1, repeats: bool = True) -> Iterator[tuple[Stump, Tensor]]:
    """Yield each round's stump and the `[N]` scores so far.

    Args:
        values: uint8 `[F, N]` features under `LEVELS`. The first `positives` examples weigh as much as the rest.
        reuse: Rounds between looks at all the features. Those in between choose from the last look's best.
        repeats: Whether a feature may be chosen again.
    """
    count = values.shape[1]
    signs = torch.where(torch.arange(count, device=values.device) < positives, 1.0, -1.0)
    priors = -torch.where(signs > 0, positives, count - positives).log()
    scores, free = torch.zeros_like(signs), torch.ones_like(values[:, 0], dtype=torch.bool)

    def splits(rows: Tensor) -> tuple[Tensor, Tensor]:
        """`[F, LEVELS - 1]` how far a stump at each level lowers the squared error, and its `[F, 2, ...]` leaves."""
        weights = ((priors - signs * scores).softmax(0) * _WHOLE).int()
        good, bad = (tally(rows, weights, positives) / _WHOLE).cumsum(2).unbind(1)
        sums, masses = (torch.stack([v[:, :-1], v[:, -1:] - v[:, :-1]], 1) for v in (good - bad, good + bad))
        leaves = sums / (masses + 1e-5)
        return (sums * leaves).sum(1), leaves

    while free.any():
        best = splits(values)[0].amax(1).where(free, -1).topk(min(SHORTLIST, int(free.sum()))).indices
        rows = values[best]
        for _ in range(min(reuse, len(best))):
            gains, leaves = splits(rows)
            row, level = divmod(int(gains.where(free[best, None], -1).argmax()), gains.shape[1])
            stump = Stump(int(best[row]), level + 1, leaves[row, :, level])
            scores = scores + stump.scores(values)
            free[stump.feature] = repeats
            yield stump, scores
