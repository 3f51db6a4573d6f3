"""A step's direction in two launches and its length in one, for a whole batch.

The direction is a sum of the history's vectors and the gradient. So L-BFGS's two loops run on the coefficients of
that sum, given the vectors' products with each other, and the long vectors are read twice, by many programs.
"""

import triton
import triton.language as tl
from torch import Tensor

from hogdet.ops import descent
from hogdet.ops.cuda.launch import launch

HISTORY, NEWTON_STEPS = tl.constexpr(descent.HISTORY), tl.constexpr(descent.NEWTON_STEPS)
MAX_LENGTH, TINY = tl.constexpr(descent.MAX_LENGTH), tl.constexpr(descent.TINY)
BASIS = tl.constexpr(16)  # places for each step, each change and the gradient
PIECES = tl.constexpr(32)  # partial sums of each product
NARROW, WIDE, BLOCK = tl.constexpr(64), tl.constexpr(512), tl.constexpr(2048)  # values read at a time


@triton.jit
def _basis(history, gradient, columns, size):
    """`[BASIS, len(columns)]` of this program's problem: its steps and changes in turn, its gradient, and zeros."""
    problem, vector = tl.program_id(0).to(tl.int64), tl.arange(0, BASIS)[:, None]
    starts = (vector * tl.num_programs(0) + problem) * size
    values = tl.load(history + starts + columns[None, :], (vector < 2 * HISTORY) & (columns < size)[None, :], other=0.0)
    last = tl.load(gradient + problem * size + columns, columns < size, other=0.0)
    return tl.where(vector == 2 * HISTORY, last[None, :], values)


@triton.jit
def _tile(grams, piece):
    vector = tl.arange(0, BASIS)
    return grams + ((tl.program_id(0) * PIECES + piece) * BASIS + vector[:, None]) * BASIS + vector[None, :]


@triton.jit
def _gram(grams, history, gradient, size):
    gram = tl.zeros((BASIS, BASIS), tl.float32)
    for start in range(tl.program_id(1) * NARROW, size, PIECES * NARROW):
        basis = _basis(history, gradient, start + tl.arange(0, NARROW), size)
        gram += tl.dot(basis, tl.trans(basis), input_precision="ieee")
    tl.store(_tile(grams, tl.program_id(1)), gram)


@triton.jit
def _unit(place):
    return (tl.arange(0, BASIS) == place).to(tl.float32)


@triton.jit
def _product(gram, a, b):
    """The product of two vectors, given as coefficients."""
    return tl.sum(gram * a[:, None] * b[None, :])


@triton.jit
def _pair(gram, newest, age):
    """A step and its change of gradient as coefficients, and one over their product."""
    place = 2 * ((newest + HISTORY - age) % HISTORY)
    step, change = _unit(place), _unit(place + 1)
    curvature = _product(gram, step, change)
    return step, change, tl.where(curvature > TINY, 1 / tl.maximum(curvature, TINY), 0.0)


@triton.jit(do_not_specialize=["newest"])
def _direction(out, grams, history, gradient, newest, size):
    gram = tl.zeros((BASIS, BASIS), tl.float32)
    for piece in range(PIECES):
        gram += tl.load(_tile(grams, piece))
    direction, factors = -_unit(2 * HISTORY), tl.zeros((BASIS,), tl.float32)
    for age in range(HISTORY):
        step, change, inverse = _pair(gram, newest, age)
        factor = inverse * _product(gram, step, direction)
        direction -= factor * change
        factors += factor * step
    step, change, inverse = _pair(gram, newest, 0)
    direction /= tl.maximum(inverse * _product(gram, change, change), 1.0)
    for youth in range(HISTORY):
        step, change, inverse = _pair(gram, newest, HISTORY - 1 - youth)
        direction += (factors - inverse * _product(gram, change, direction)) * step
    columns = tl.program_id(1) * WIDE + tl.arange(0, WIDE)
    values = tl.sum(_basis(history, gradient, columns, size) * direction[:, None], 0)
    tl.store(out + tl.program_id(0).to(tl.int64) * size + columns, values, columns < size)


def lbfgs_direction(history: Tensor, newest: int, gradient: Tensor) -> Tensor:
    problems, size = gradient.shape[:-1].numel(), gradient.shape[-1]
    inputs = history.contiguous(), gradient.contiguous()
    grams, out = gradient.new_empty(problems, PIECES.value, BASIS.value**2), gradient.new_empty(gradient.shape)
    launch(_gram, (problems, PIECES.value), grams, *inputs, size)
    launch(_direction, (problems, triton.cdiv(size, WIDE.value)), out, grams, *inputs, newest % HISTORY.value, size)
    return out


@triton.jit
def _block(values, start, count):
    """`BLOCK` values of this program's row of `count`, with zeros beyond its end."""
    places = start + tl.arange(0, BLOCK)
    return tl.load(values + tl.program_id(0).to(tl.int64) * count + places, places < count, other=0.0)


@triton.jit
def _multipliers(forces, costs):
    return tl.minimum(tl.maximum(forces, 0.0), costs)


@triton.jit(do_not_specialize=["count"])
def _search(lengths, after, lowered, forces, costs, penalty, rates, weights, direction, decay, count, size):
    slopes, bends = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, size, BLOCK):
        way = _block(direction, start, size)
        decayed = _block(decay, start, size) * way
        slopes += decayed * _block(weights, start, size)
        bends += decayed * way
    first_slope, bend = tl.sum(slopes), tl.sum(bends)
    low = tl.zeros_like(bend)
    length, high = low + 1, low + MAX_LENGTH
    for _ in range(NEWTON_STEPS):
        slopes, bends = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
        for start in range(0, count, BLOCK):
            rate, cost = _block(rates, start, count), _block(costs, start, count)
            fall = _block(penalty, start, count) * rate
            multiplier = _multipliers(_block(forces, start, count) - length * fall, cost)
            slopes += multiplier * rate
            bends += tl.where((multiplier > 0) & (multiplier < cost), fall * rate, 0.0)
        slope = first_slope + length * bend - tl.sum(slopes)
        low, high = tl.where(slope < 0, length, low), tl.where(slope < 0, high, length)
        newton = length - slope / (bend + tl.sum(bends) + TINY)
        halfway = tl.where(low > 0, tl.sqrt(low * high), high / 8)
        length = tl.where((newton >= low) & (newton <= high), newton, halfway)
    tl.store(lengths + tl.program_id(0), length)
    for start in range(0, count, BLOCK):
        force, cost = _block(forces, start, count), _block(costs, start, count)
        moved = force - length * (_block(penalty, start, count) * _block(rates, start, count))
        m = start + tl.arange(0, BLOCK)
        places = tl.program_id(0).to(tl.int64) * count + m
        tl.store(after + places, moved, m < count)
        tl.store(lowered + places, _multipliers(force, cost) - _multipliers(moved, cost), m < count)


def hinge_line_search(
    forces: Tensor, costs: Tensor, penalty: Tensor, rates: Tensor, weights: Tensor, direction: Tensor, decay: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    lengths = forces.new_empty(*forces.shape[:-1], 1)
    after, lowered = forces.new_empty(forces.shape), forces.new_empty(forces.shape)
    inputs = (tensor.contiguous() for tensor in (forces, costs, penalty, rates, weights, direction, decay))
    sizes = forces.shape[-1], weights.shape[-1]
    launch(_search, (lengths.numel(),), lengths, after, lowered, *inputs, *sizes, num_warps=16)
    return lengths, after, lowered
