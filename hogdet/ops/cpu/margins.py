"""A batch's problems in turn, each with its rows shared between the threads."""

import numpy as np
import torch
from torch import Tensor

from hogdet.ops.cpu.descent import LANES, dot
from hogdet.ops.cpu.launch import Array, as_array, kernel
from hogdet.ops.cpu.rows import products_of, quantised, sums_of
from hogdet.ops.cpu.simd import load, store


@kernel
def _finish_margins(products: Array, signs: Array, dense: Array, chosen: Array, others: Array, out: Array) -> None:
    """Given the centred products of those chosen examples that have rows, sign them, and add the floats' part."""
    for k in range(len(products)):
        place = 0
        for m, n in enumerate(chosen):
            out[k, m] = dot(dense[n], others[k])
            if signs[n]:
                out[k, m] += signs[n] * products[k, place]
                place += 1


@kernel
def _centre(products: Array, mean: Array, words: Array, units: Array) -> None:
    """Take off the mean's product with the same rounded weights, which cancels most of the rounding's error."""
    for k in range(len(products)):
        products[k] -= np.float32(dot(mean, words[k]) * units[k] * 255)


def margins(
    rows: list[Tensor], index: Tensor, signs: Tensor, mean: Tensor, dense: Tensor, chosen: Tensor, parameters: Tensor
) -> Tensor:
    out = np.empty((*parameters.shape[:2], chosen.shape[1]), np.float32)
    problems = zip(map(as_array, rows), *map(as_array, (index, signs, mean, dense, chosen, parameters)), strict=True)
    for p, (matrix, places, labels, centre, floats, some, vectors) in enumerate(problems):
        width = matrix.shape[1]
        weights = quantised(vectors[:, :width])
        products = products_of(matrix, places[some[labels[some] != 0]], *weights)
        _centre(products, centre[:width], *weights)
        _finish_margins(products, labels, floats, some, vectors[:, width : width + floats.shape[1]].copy(), out[p])
    return torch.from_numpy(out)


@kernel
def _finish_gradients(
    sums: Array, signs: Array, mean: Array, dense: Array, chosen: Array, factors: Array, out: Array
) -> None:
    """Given the signed sums of the rows, centre them, and put the sums of the floats after them."""
    width = sums.shape[1]
    for k in range(len(factors)):
        others, total = out[k, width:], 0.0
        for m, n in enumerate(chosen):
            if factors[k, m]:
                total += factors[k, m] * signs[n]
                for i in range(0, dense.shape[1], LANES):
                    store(others, i, load(others, i, LANES) + load(dense[n], i, LANES) * factors[k, m])
        for i in range(0, width, LANES):
            store(out[k], i, load(sums[k], i, LANES) - load(mean, i, LANES) * total)


@kernel
def _project(sums: Array, partners: Array, shares: Array) -> Array:
    out = np.empty_like(sums)
    for p, k in np.ndindex(sums.shape[:2]):
        given, projected = sums[p, k], out[p, k]
        for i in range(len(given)):
            projected[i] = abs(shares[p, i]) * given[i] + shares[p, i] * given[np.uint64(partners[p, i])]
    return out


def margin_gradients(
    rows: list[Tensor], index: Tensor, signs: Tensor, mean: Tensor, dense: Tensor,
    chosen: Tensor, factors: Tensor, partners: Tensor, shares: Tensor,
) -> Tensor:  # fmt: skip
    out = np.zeros((*factors.shape[:2], mean.shape[1]), np.float32)
    problems = zip(map(as_array, rows), *map(as_array, (index, signs, mean, dense, chosen, factors)), strict=True)
    for p, (matrix, places, labels, centre, floats, some, theirs) in enumerate(problems):
        sums = sums_of(matrix, places[some], theirs * labels[some])
        _finish_gradients(sums, labels, centre, floats, some, theirs, out[p])
    return torch.from_numpy(_project(out, as_array(partners), as_array(shares)))
