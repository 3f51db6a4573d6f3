"""Cases for `ops/margins.py`."""

from functools import partial

import torch

from hogdet.ops.margins import margin_gradients, margins
from hogdet.selftest.calls import Call
from hogdet.selftest.inputs import random_bytes


def batch(scale: int, widths: list[int], floats: int, models: int, count: int, gradients: bool) -> Call:
    """A third of the examples have no row, among them all of the last few chosen, and half the factors are zero."""
    problems, examples, size = len(widths), 11 * scale, max(widths) * scale + floats
    rows = [random_bytes(9 + place, width * scale) for place, width in enumerate(widths)]
    index, signs = torch.randint(9, (problems, examples)), torch.randint(-1, 2, (problems, examples)).float()
    chosen = torch.randint(examples, (problems, count * scale))
    signs[:, -1], chosen[0, 16:] = 0, examples - 1
    common = rows, index, signs, torch.rand(problems, size), torch.randn(problems, examples, floats), chosen
    if not gradients:
        return Call(margins, (*common, torch.randn(problems, models, size) / size**0.5), tolerance=2e-5)
    factors = torch.randn(problems, models, count * scale).relu() / (count * scale)
    projection = torch.randint(size, (problems, size)), torch.randint(-1, 2, (problems, size)) / 2
    return Call(margin_gradients, (*common, factors, *projection), tolerance=2e-5)


CASES = {
    "margins": partial(batch, widths=[544, 0, 512], floats=32, models=2, count=19, gradients=False),
    "gradients": partial(batch, widths=[544, 0, 480], floats=48, models=2, count=19, gradients=True),
    "gradients of many examples": partial(batch, widths=[32], floats=16, models=1, count=531, gradients=True),
}
