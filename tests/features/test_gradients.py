"""HOG is differentiable in an image that asks for it."""

import pytest
import torch

from hogdet.features import HOG, named


@pytest.mark.parametrize(("dim", "cell"), [(31, 8), (13, 5), (36, 2)])
@pytest.mark.parametrize("shape", [(2, 3, 45, 59), (1, 1, 40, 32), (1, 3, 2, 50)])
def test_the_values_are_those_of_the_integer_features(picture, dim, cell, shape):
    images = torch.stack([picture(*shape[2:])[: shape[1]].roll(n, 1) for n in range(shape[0])]) / 255
    found = HOG(dim, cell)(images.clone().requires_grad_())
    assert found.requires_grad
    torch.testing.assert_close(found, HOG(dim, cell)(images), atol=0.01, rtol=0)


def test_the_gradients_agree_with_finite_differences():
    images = torch.rand(1, 3, 9, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(HOG(cell=2), images.requires_grad_(), eps=1e-9, atol=1e-4, fast_mode=True)


def test_a_stack_passes_on_the_gradients_of_its_hog_and_flat_regions_have_none():
    images = torch.full((1, 3, 64, 64), 128 / 255)
    images[..., 8:24, 8:24] = torch.rand(3, 16, 16, generator=torch.Generator().manual_seed(0)).mul(255).round() / 255
    found = named("lbp_hog")(images.requires_grad_())
    torch.testing.assert_close(found, named("lbp_hog")(images.detach()), atol=0.01, rtol=0)
    found.square().sum().backward()
    assert images.grad.isfinite().all() and images.grad[..., 8:24, 8:24].any() and not images.grad[..., 32:, :].any()
