import pytest
import torch

from hogdet.ops.cells import blank_plane


@pytest.mark.parametrize(("shape", "depth"), [((1, 1), 32), ((7, 13), 224)])
def test_blank_plane(check, shape, depth):
    check(blank_plane, torch.ones(shape, dtype=torch.bool), depth)
