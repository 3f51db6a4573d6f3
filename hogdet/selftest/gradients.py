"""Cases for `ops/gradients.py`."""

from functools import partial

from hogdet.ops import gradients
from hogdet.selftest.calls import Call, Host
from hogdet.selftest.inputs import EVERY_CELL, SEVERAL_TILES, Sizes, features, scene


def orientations(scale: int, sizes: Sizes) -> Call:
    pixels, layout = scene(sizes, scale)
    return Call(gradients.orientation_histograms, (pixels, Host(layout.grids), list(layout.shape)))


def hog(scale: int, dim: int) -> Call:
    return features(scale, gradients.gradient_features, (dim,), dim)


CASES = {
    "orientations of every cell size": partial(orientations, sizes=EVERY_CELL),
    "orientations over several tiles": partial(orientations, sizes=[*SEVERAL_TILES, (40, 250, 16)]),
    **{f"hog{dim}": partial(hog, dim=dim) for dim in (13, 31, 36)},
}
