"""The CPU kernels of boosted cascades, on the awkward cases that the Triton kernels get."""

import pytest
import torch

import hogdet
from hogdet.selftest import cases, make


@pytest.mark.parametrize("name", [n for n in cases() if n.startswith(("cascades/", "grouping/", "tallies/"))])
def test_a_cpu_kernel_equals_its_definition(name):
    call = make(name, 3)
    with hogdet.backend("definitions"):
        expected = call.run(call.op, "cpu")
    torch.testing.assert_close(call.run(call.op, "cpu"), expected, atol=0, rtol=call.relative)
