"""Gentle AdaBoost over decision stumps. Nothing here waits for the device."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from hogdet.ops.tallies import TOTAL_WEIGHT, best_stumps

SHORTLIST = 500  # features


class Stumps(NamedTuple):
    """A value of one of `[K]` `features` adds the first of its `[K, 2]` `leaves` to a score if it is under its level.

    Otherwise it adds the second.
    """

    features: Tensor
    levels: Tensor
    leaves: Tensor

    @staticmethod
    def joined(pieces: Iterable["Stumps"]) -> "Stumps":
        return Stumps(*map(torch.cat, zip(*pieces, strict=True)))

    def votes(self, values: Tensor) -> Tensor:
        """`[K, N]` what each stump adds to the scores of examples with `[F, N]` features."""
        below = values.index_select(0, self.features) < self.levels[:, None]
        return torch.where(below, self.leaves[:, :1], self.leaves[:, 1:])


def boost(values: Tensor, positives: int, reuse: int = 1, repeats: bool = True) -> Iterator[Stumps]:
    """Yield each round's one stump, for as long as there is a feature to choose.

    Args:
        values: uint8 `[F, N]` features under `LEVELS`. The first `positives` examples weigh as much as the rest.
        reuse: Rounds between looks at all the features. Those in between choose from the last look's best.
        repeats: Whether a feature may be chosen again.
    """
    count = values.shape[1]
    signs = torch.where(torch.arange(count, device=values.device) < positives, 1.0, -1.0)
    log_weights = -torch.where(signs > 0, positives, count - positives).log()
    used = values.new_zeros(len(values), dtype=torch.bool)
    unused = len(values)

    def fit(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return best_stumps(rows, (log_weights.softmax(0) * TOTAL_WEIGHT).int(), positives)

    while unused:
        ranking = fit(values)[0].masked_fill(used, -1).argsort(descending=True, stable=True)
        shortlist = ranking[: min(SHORTLIST, unused)]
        rows = values.index_select(0, shortlist)
        for _ in range(min(reuse, len(shortlist))):
            gains, levels, leaves = fit(rows)
            best = gains.masked_fill(used[shortlist], -1).argmax(0, keepdim=True)
            stump = Stumps(shortlist[best], levels[best], leaves[best])
            log_weights -= signs * stump.votes(values)[0]
            if not repeats:
                used.index_fill_(0, stump.features, True)
                unused -= 1
            yield stump


def select_features(values: Tensor, positives: int, count: int, reuse: int = 1) -> Tensor:
    """int64 `[min(count, F)]` distinct features, in the order in which `boost` chooses them."""
    stumps = itertools.islice(boost(values, positives, reuse, repeats=False), count)
    return torch.cat([values.new_empty(0, dtype=torch.int64), *(stump.features for stump in stumps)])
