"""Cases for `ops/ranking.py`."""

import math
from functools import partial

import torch

from hogdet.ops import ranking
from hogdet.selftest.calls import Call


def ranked(scale: int, count: int, least: float) -> Call:
    values = torch.tensor([-math.inf, -3e38, -1.5, -1e-30, -0.0, 0.0, 1e-30, 0.25, 7, math.inf])
    scores = values[torch.randint(len(values), (count * scale,))]
    return Call(ranking.rank, (scores, 2 * torch.randint(5, scores.shape), 11, least))


CASES = {
    "ties and extremes": partial(ranked, count=1031, least=-math.inf),
    "above a threshold": partial(ranked, count=50, least=-1.5),
    "no rows": partial(ranked, count=0, least=0.0),
}
