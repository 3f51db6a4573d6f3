import pytest
import torch

from hogdet.ops.cells import blank_plane, cover


@pytest.mark.parametrize(("shape", "depth"), [((1, 1), 32), ((7, 13), 224)])
def test_blank_plane(check, shape, depth):
    check(blank_plane, torch.ones(shape, dtype=torch.bool), depth)


@pytest.mark.parametrize("share", [0, 0.05, 0.4, 1])
@pytest.mark.parametrize("size", [(1, 1), (2, 5), (6, 1), (13, 17)])
def test_cover_adds_to_a_mask(check, size, share):
    before = torch.rand(13, 17) < 0.1
    y, x = (torch.rand(14 - size[0], 18 - size[1]) < share).nonzero().unbind(1)

    def covered(corners):
        mask = before.clone()
        cover(mask, corners, *size)
        return mask

    assert torch.equal(check(covered, y * 17 + x), check(covered, (y * 17 + x).flip(0)))
