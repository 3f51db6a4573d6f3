"""Chi-square distances as `a + b - 4 / (1/a + 1/b)`, with one division for four bins."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.cpu.launch import Array, as_array, kernel, take, team
from hogdet.ops.cpu.simd import cast, load, splat, store, total
from hogdet.ops.distances import EMPTY

PIECE = 16  # rows of `b` that stay in cache while all of `a` goes by
LANES = 16  # on every processor, so that the sums are the same
STEP = 4 * LANES


@kernel
def _invert(rows: Array, scales: Array) -> tuple[Array, Array]:
    """The reciprocals of the scaled bins, padded with empty ones to whole steps, and each row's sum."""
    count, width = rows.shape
    inverses, sums = np.empty((count, -(-width // STEP) * STEP), np.float32), np.empty(count, np.float32)
    whole, one = width // LANES * LANES, splat(np.float32(1), LANES)
    for n in range(count):
        running = one * 0
        for i in range(0, whole, LANES):
            values = cast(load(rows[n], i, LANES), np.float32) * load(scales, i, LANES) + EMPTY
            store(inverses[n], i, one / values)
            running = running + values
        sums[n] = total(running)
        for i in range(whole, inverses.shape[1]):
            value = rows[n, i] * scales[i] + EMPTY if i < width else EMPTY
            inverses[n, i], sums[n] = 1 / value, sums[n] + value
    return inverses, sums


@team
def _distances(queue: Array, arguments: tuple[Any, ...], _last: Any) -> None:
    a, a_sums, rows, scales, out = arguments
    width = a.shape[1]
    while True:
        first = take(queue) * PIECE
        if first >= len(rows):
            break
        b, b_sums = _invert(rows[first : first + PIECE], scales)
        for n in range(len(a)):
            for m in range(len(b)):
                shared = splat(np.float32(0), LANES)
                for i in range(n * width, (n + 1) * width, STEP):
                    j = i + (m - n) * width
                    p = load(a, i, LANES) + load(b, j, LANES)
                    q = load(a, i + LANES, LANES) + load(b, j + LANES, LANES)
                    r = load(a, i + 2 * LANES, LANES) + load(b, j + 2 * LANES, LANES)
                    s = load(a, i + 3 * LANES, LANES) + load(b, j + 3 * LANES, LANES)
                    shared = shared + ((p + q) * (r * s) + (r + s) * (p * q)) / (p * q * (r * s))
                out[n, first + m] = max(a_sums[n] + b_sums[m] - 4 * total(shared), 0)


def chi_square(a: Tensor, b: Tensor, scales: Tensor) -> Tensor:
    out = torch.empty(len(a), len(b))
    _distances(*_invert(as_array(a), as_array(scales)), b, scales, out)
    return out
