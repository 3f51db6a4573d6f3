"""The CPU kernels of the solver's ops, on the cases that check the Triton ones, and their definitions."""

import numpy as np
import pytest
import scipy.optimize

from hogdet.ops.descent import HISTORY
from hogdet.selftest import descent, margins

CASES = margins.CASES | descent.CASES


@pytest.mark.parametrize("scale", [1, 3])
@pytest.mark.parametrize("name", CASES)
def test_a_kernel_equals_its_definition(check, name, scale):
    call = CASES[name](scale)
    check(call.op, *call.arguments, atol=5e-4)


def test_the_direction_is_scipy_s():
    call = descent.direction(1, 32)
    history, newest, gradient = call.arguments
    steps, changes = history[:, :, 2, 0].roll(HISTORY - 1 - newest, 0).double().numpy().swapaxes(0, 1)
    scale = steps[-1] @ changes[-1] / (changes[-1] @ changes[-1])  # SciPy starts from the identity
    expected = -scale * scipy.optimize.LbfgsInvHessProduct(steps, changes * scale).matvec(gradient[2, 0].numpy())
    np.testing.assert_allclose(call.op(*call.arguments)[2, 0], expected, atol=1e-5)


@pytest.mark.parametrize("problem", [0, 1])
def test_the_line_search_finds_where_the_slope_vanishes(problem):
    call = descent.line_search(1, 500, 48)
    forces, costs, penalty, rates, weights, direction, decay = (a[problem, 0].double() for a in call.arguments)

    def slope(length):
        multipliers = (forces - length * penalty * rates).relu().minimum(costs)
        return float((decay * direction) @ (weights + length * direction) - multipliers @ rates)

    assert float(call.op(*call.arguments)[0][problem]) == pytest.approx(scipy.optimize.brentq(slope, 0, 64), rel=1e-4)
