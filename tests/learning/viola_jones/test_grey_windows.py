"""The windows that a boosted cascade learns from."""

from dataclasses import replace

import pytest
import torch

from hogdet.data.formats.entries import Box, make_sample
from hogdet.data.loading import Loader
from hogdet.learning import Settings
from hogdet.learning.engine.run import Run
from hogdet.learning.viola_jones.windows import false_positives, nearest_windows
from hogdet.models.viola_jones import BoostedCascade, ViolaJones


@pytest.fixture
def image():
    """Flat, so that no window passes, but for a patch of noise near the left edge."""
    torch.manual_seed(0)
    image = torch.zeros(3, 20, 200, dtype=torch.uint8)
    image[:, 4:16, 30:42] = torch.randint(256, (12, 12))
    return image


def run_on(samples):
    model = ViolaJones([ViolaJones.category("a")], [BoostedCascade((12, 12))])
    return Run(model, Settings(negatives="around"), samples, Loader(model.device))


def test_a_box_gives_its_own_pixels(image):
    samples = [make_sample("a", image.clone, (20, 200), boxes) for boxes in ([], [Box("a", 30, 4, 42, 16)])]
    windows = nearest_windows(run_on(samples), 0, [0, 1], [image[:, :, :50] * 0, image])
    assert len(windows) == 8 and torch.equal(windows[0], image[0, 4:16, 30:42])


@pytest.mark.parametrize(("left", "expected"), [(0, 0), (130, 7)])
def test_no_negative_comes_from_a_crowd_or_its_mirror_image(image, left, expected):
    sample = make_sample("a", image.clone, (20, 200), [Box("a", left, 0, left + 70, 20)])
    state = run_on([replace(sample, crowd=torch.tensor([True]))])
    assert len(false_positives(state, 0, 7, True, [0], [image])) == expected
