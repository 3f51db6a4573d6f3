"""Features against statements of them that share no code with hogdet."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.ndimage import map_coordinates
from skimage.feature import local_binary_pattern

from hogdet.features import CSLBP, CSLTP, HOG, LBP, LQP, LTP
from hogdet.features.pyramid.pyramid import Pyramid
from hogdet.ops.resizing import level

INNER = slice(3, -3), slice(3, -3)
TIE = 3  # grey levels by which weights in 128ths can miss, on noise


def noise(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


def ring_samples(grey, samples=8, radius=1):
    """`[samples, H, W]` grey levels, anticlockwise from the right."""
    y, x = np.indices(grey.shape)
    places = ((y - radius * np.sin(a), x + radius * np.cos(a)) for a in np.arange(samples) * 2 * np.pi / samples)
    return np.stack([map_coordinates(grey.astype(float), place, order=1, mode="nearest") for place in places])


def number(digits, base):
    return sum(digit * base**k for k, digit in enumerate(digits[::-1]))


def codes(pattern, grey):
    return pattern.codes(torch.from_numpy(grey)[None, None])[0, :, 0].numpy()


def pool(votes, cell):
    """Spread `[H, W, D]` votes bilinearly over cells."""
    down, across = (
        np.maximum(1 - abs((np.arange(size) + 0.5) / cell - 0.5 - np.arange(size // cell)[:, None]), 0)
        for size in votes.shape[:2]
    )
    return np.einsum("iy,jx,yxd->ijd", down, across, votes, optimize=True)


def gradients(image):
    """The strongest channel's (dx, dy) of a `[3, H, W]` image."""
    padded = np.pad(image.astype(float), ((0, 0), (1, 1), (1, 1)), "edge")
    dx, dy = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2], padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    strongest = (dx**2 + dy**2).argmax(0)[None]
    return (np.take_along_axis(d, strongest, 0)[0] for d in (dx, dy))


def by_block(values, energy, y, x):
    """`[4, D]` a cell's values under the blocks down-right, up-right, down-left and up-left of it."""
    blocks = [energy[top : top + 2, left : left + 2].sum() for left in (x, x - 1) for top in (y, y - 1)]
    return np.minimum(values / np.sqrt(np.array(blocks)[:, None] + 1e-4), 0.2)


def interior(image, cell):
    """The cells whose blocks get no votes from beyond the image."""
    return itertools.product(*(range(2, size // cell - 2) for size in image.shape[1:]))


@pytest.mark.parametrize(("samples", "radius"), [(8, 1), (12, 2), (6, 1.5)])
def test_lbp_codes_are_scikit_images(samples, radius):
    grey = noise(40, 50).numpy()
    clear = (abs(ring_samples(grey, samples, radius) - grey) > TIE).all(0)[INNER]
    theirs = local_binary_pattern(grey, samples, radius).astype(int)
    theirs = number([theirs >> k & 1 for k in range(samples)], 2)  # its first sample is the least significant
    assert clear.mean() > 0.5
    assert (codes(LBP(samples, radius), grey)[0] == theirs)[INNER][clear].all()


def test_thresholded_codes_follow_their_formulas():
    grey = noise(40, 50).numpy()
    around = ring_samples(grey)
    outward, across = around - grey, around[:4] - around[4:]
    for pattern, differences, expected in [
        (LTP(20), outward, [number(outward >= 20, 2), number(outward <= -20, 2)]),
        (CSLBP(20), across, [number(abs(across) >= 20, 2)]),
        (CSLTP(20), across, [number((across >= 20) + 2 * (across <= -20), 3)]),
    ]:
        clear = (abs(abs(differences) - 20) > TIE).all(0)
        assert clear.mean() > 0.5
        assert (codes(pattern, grey) == expected)[:, clear].all()


def test_a_difference_of_exactly_the_threshold_counts():
    grey = np.array([[95, 100, 105]], np.uint8)
    assert codes(LTP(5, samples=4), grey)[:, 0, 1].tolist() == [0b1000, 0b0010]
    assert codes(LTP(5.01, samples=4), grey)[:, 0, 1].tolist() == [0, 0]


def test_haar_comparisons_are_an_orthogonal_basis_less_the_mean():
    wavelets = torch.zeros(16, 4, 4)
    k, y, x, weights = LQP(layout="haar").taps.T
    wavelets[k, y + 1, x + 1], wavelets[15] = weights.float(), 1
    products = wavelets.flatten(1) @ wavelets.flatten(1).T
    assert torch.equal(products != 0, torch.eye(16, dtype=torch.bool))


@pytest.mark.parametrize("cell", [8, 5])
def test_hog31_follows_its_description(picture, cell):
    image = picture(8 * cell, 9 * cell) // 2 + noise(3, 8 * cell, 9 * cell) // 8
    dx, dy = gradients(image.numpy())
    angle = np.degrees(np.arctan2(dy, dx))
    halves = [np.eye(18)[np.round((angle + nudge) / 20).astype(int) % 18] / 2 for nudge in (-1e-6, 1e-6)]
    signed = pool(sum(halves) * np.hypot(dx, dy)[..., None], cell)
    unsigned = signed[..., :9] + signed[..., 9:]
    found = HOG(cell=cell)(image[None])[0].numpy()
    for y, x in interior(image, cell):
        capped = by_block(np.concatenate([signed[y, x], unsigned[y, x]]), (unsigned**2).sum(2), y, x)
        expected = np.concatenate([0.5 * capped.sum(0), 0.2357 * capped[:, :18].sum(1)])
        np.testing.assert_allclose(found[:, y - 1, x - 1], expected, atol=0.003)


def test_pattern_cells_pool_their_pixels_codes():
    image = noise(3, 48, 56)
    one_hot = np.eye(81)[CSLTP().codes(image[None])[0, 0]].sum(0)
    plain, weighted = pool(one_hot, 8), pool(one_hot * np.hypot(*gradients(image.numpy()))[..., None], 8)
    found, found_weighted = (CSLTP(weighted=flag)(image[None])[0].numpy() for flag in (False, True))
    for y, x in interior(image, 8):
        np.testing.assert_allclose(found[:, y - 1, x - 1], np.sqrt(plain[y, x] / plain[y, x].sum()), atol=1e-5)
        expected = by_block(weighted[y, x], (weighted**2).sum(2), y, x).ravel()
        np.testing.assert_allclose(found_weighted[:, y - 1, x - 1], expected, atol=0.002)


def resized(image, step, interval):
    pyramid = Pyramid([image], [(0, step)], interval)
    return level(pyramid.pixels, *pyramid.levels[0])


@pytest.mark.parametrize(
    ("step", "mode", "tolerance"), [(3, "area", 0.5), (-3, "bilinear", 0.5), (-1, "bilinear", 4.5)]
)
def test_resizing_is_torchs_interpolation(step, mode, tolerance):
    """Weights are 64ths, which is exact at 2:1. Elsewhere each axis can miss by a 128th of the range."""
    image = noise(3, 38, 54)
    found = resized(image, step, 3).float()
    assert (found - F.interpolate(image[None].float(), found.shape[1:], mode=mode)[0]).abs().max() <= tolerance


def test_shrinking_averages_areas():
    image = noise(3, 20, 30)
    found = resized(image, 1, 3).float()
    fine = image.float().repeat_interleave(found.shape[1], 1).repeat_interleave(found.shape[2], 2)
    assert (found - F.avg_pool2d(fine, (20, 30))).abs().max() <= 4.5


@pytest.mark.parametrize("step", range(-4, 8))
def test_resizing_mirrors_exactly(step):
    image = noise(3, 37, 53)
    assert torch.equal(resized(image.flip(2), step, 3), resized(image, step, 3).flip(2))
