import numpy as np
import pytest
import torch

from hogdet.features.pyramid.layout import Layout
from hogdet.features.pyramid.pyramid import Pyramid
from hogdet.ops.resizing import level


@pytest.mark.parametrize("seed", range(20))
def test_grids_keep_their_gap_from_each_other_and_from_the_border(seed):
    rng = np.random.default_rng(seed)
    count, (gap_y, gap_x) = rng.integers(1, 60), rng.integers(0, 5, 2).tolist()
    layout = Layout(rng.integers(1, 400, (count, 3)), 8, (gap_y, gap_x), torch.device("cpu"))
    claimed = np.zeros(layout.shape, int)
    for rows, columns, top, left in layout.grids[:, 4:].tolist():
        assert top >= gap_y and top + rows + gap_y <= layout.shape[0]
        assert left >= gap_x and left + columns + gap_x <= layout.shape[1]
        claimed[top : top + rows + gap_y, left : left + columns + gap_x] += 1
    assert claimed.max() <= 1


@pytest.mark.parametrize("seed", range(20))
def test_a_level_does_not_depend_on_what_else_is_wanted(seed):
    rng, interval = np.random.default_rng(seed), seed % 4 + 1
    images = [torch.from_numpy(rng.integers(0, 256, (3, *rng.integers(1, 50, 2)), np.uint8)) for _ in range(3)]
    wanted = np.stack(
        [rng.integers(0, 3, 5), rng.integers(-interval * (seed % 2), 4 * interval * (seed % 3) + 1, 5)], 1
    )
    together = Pyramid(images, wanted, interval)
    for (image, step), place in zip(wanted, together.levels, strict=True):
        alone = Pyramid([images[image]], [(0, step)], interval)
        assert torch.equal(level(together.pixels, *place), level(alone.pixels, *alone.levels[0]))
