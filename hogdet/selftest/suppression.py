"""Cases for `ops/suppression.py`. Boxes, margins and weights are exact on any device, and so is every choice."""

import math
from functools import partial

import torch

from hogdet.ops import suppression
from hogdet.ops.ranking import rank
from hogdet.ops.suppression import IOU, KEPT, OWN, Rule
from hogdet.selftest.calls import Call
from hogdet.selftest.inputs import random_boxes

RULES = [
    Rule(OWN, 0.5, averaging=0, floor=-1, demotion=0.75, twins=0.49993, gain=2, offset=0.5, least=0),
    Rule(KEPT, 0.25, averaging=0, floor=math.inf, demotion=math.inf, twins=0.49993, gain=1, offset=0, least=0),
    Rule(IOU, 0.375, averaging=0.125, floor=0, demotion=0, twins=1.5, gain=0.5, offset=-1, least=0),
]


def suppressed(scale: int, count: int, images: int, least: float, limit: int) -> Call:
    boxes, margins = random_boxes(count * scale, 12 * scale), torch.randint(-9, 9, (count * scale,)) / 4
    groups = torch.randint(3 * images, margins.shape) // (1 if images > 1 else 3)
    ranking = rank(margins, groups, 3 * images + 3, -2.0)
    rules = torch.tensor([rule._replace(least=least) for rule in RULES])
    return Call(suppression.suppress, (boxes, margins, *ranking, rules, limit), tolerance=1e-3)


CASES = {
    "every rule": partial(suppressed, count=70, images=2, least=-math.inf, limit=2**31),
    "a threshold": partial(suppressed, count=60, images=2, least=0.5, limit=3),
    "a large group": partial(suppressed, count=700, images=1, least=-math.inf, limit=6),
    "no boxes": partial(suppressed, count=0, images=1, least=0.0, limit=5),
}
