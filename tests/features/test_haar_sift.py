import pytest
import torch

from hogdet.features import Haar
from hogdet.features.haar import CAP
from hogdet.features.sift import CELL, SiftGrid, bags_of_words, dense_descriptors, reflect
from hogdet.ops.descriptors import SIDE


@pytest.mark.parametrize("cell", [4, 8])
def test_wavelets_mirror_and_ignore_brightness_and_polarity(picture, cell):
    haar, images = Haar(cell), picture(5 * cell + 1, 7 * cell)[None] // 2
    torch.testing.assert_close(haar(images.flip(3)), haar(images).flip(3)[:, haar.mirror])
    torch.testing.assert_close(haar(255 - images), haar(images), atol=1e-5, rtol=0)
    assert not haar(torch.full_like(images, 90)).any()


def test_a_wavelet_is_the_difference_of_its_halves():
    images = torch.randint(100, 110, (1, 1, 24, 24), dtype=torch.uint8)
    found, pixels = Haar()(images)[0, :, 0, 0], images[0, 0].float()
    for channels, half, middles in ((slice(12), 4, (10, 14)), (slice(12, 24), 8, (10, 14)), (slice(24, 27), 12, (12,))):
        squares = torch.stack([pixels[y - half : y + half, x - half : x + half] for y in middles for x in middles])
        a, b, c, d = squares.view(-1, 2, half, 2, half).mean((2, 4)).flatten(1).T
        strengths = torch.cat([a - b + c - d, a + b - c - d, a - b - c + d]).abs() / 2
        expected = (0.125 * strengths / (strengths.mean() + 0.5)).clamp(max=CAP)
        torch.testing.assert_close(found[channels], expected, atol=1e-4, rtol=0)


def test_descriptors_mirror_and_keep_their_norm():
    images = torch.randint(256, (2, 3, 32, 40), dtype=torch.uint8)
    found = dense_descriptors(images)
    assert found.shape == (2, 5, 7, 128) and (found.norm(dim=3) - 500).abs().max() < 12
    torch.testing.assert_close(dense_descriptors(images.flip(3)), reflect(found.flip(2)), atol=1, rtol=0)


def test_interest_points_are_at_corners_and_not_along_edges():
    image = torch.zeros(3, 96, 120, dtype=torch.uint8)
    image[:, 24:72, 28:92] = 200
    grid = SiftGrid([image], [(0, 0)])
    places = (grid.layout.within(*grid.corners()) + SIDE / 2) * CELL
    distances = torch.cdist(places, torch.tensor([[24.0, 28], [24, 92], [72, 28], [72, 92]]))
    assert distances.amin(0).max() < 6 and distances.amin(1).max() < 6


def test_a_bag_counts_the_words_of_each_tile():
    image = torch.zeros(1, 3, 44, 44, dtype=torch.uint8)
    image[..., :14] = torch.randint(256, (3, 44, 14))
    words = torch.stack([torch.zeros(128), torch.full((128,), 40)]).byte()
    whole, left, right = bags_of_words(image, words, [[(1, 1), (1, 2)]]).view(3, 2).tolist()
    assert sum(whole) == 64 and left[1] >= 24 and right == [32, 0]
