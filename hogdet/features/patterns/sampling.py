"""Where a local pattern looks: comparisons between points, as fixed-point convolutions."""

import math
from collections import Counter

import torch
from torch import Tensor

from hogdet.errors import HogdetError
from hogdet.features.options import check_flag, check_number
from hogdet.ops.patterns import ONE

Point = tuple[float, float]  # (dy, dx) from the pixel being described
Comparison = dict[tuple[int, int], int]  # the weight of each pixel, in 128ths

MAX_RADIUS = 12
COLOURS = {
    "rgb": [(ONE, 0, 0), (0, ONE, 0), (0, 0, ONE)],
    "grey": [(38, 75, 15)],
    "red": [(ONE, 0, 0)],
    "green": [(0, ONE, 0)],
    "blue": [(0, 0, ONE)],
    "opponent": [(64, -64, 0), (32, 32, -64), (43, 42, 43)],  # each scaled to a range of 255
    "red_green": [(64, -64, 0)],
    "yellow_blue": [(32, 32, -64)],
    "intensity": [(43, 42, 43)],
}


def ring(samples: int, radius: float, square: bool = False) -> list[Point]:
    """Points at equal angles, anticlockwise from the right, on a circle or the square around it."""
    check_number("samples", samples, 4, 24, whole=True)
    check_number("radius", radius, 0.5, MAX_RADIUS)
    check_flag("square", square)
    if samples % 2:
        raise HogdetError(f"a ring has an even number of samples, not {samples}")
    points = [(-math.sin(2 * math.pi * k / samples), math.cos(2 * math.pi * k / samples)) for k in range(samples)]
    stretches = [radius / max(abs(y), abs(x)) if square else radius for y, x in points]
    return [(round(y * s, 6), round(x * s, 6)) for (y, x), s in zip(points, stretches, strict=True)]


def _interpolate(point: Point) -> Counter[tuple[int, int]]:
    """Bilinear weights that sum to `ONE`, rounded alike in all four quadrants."""
    (y, far_y), (x, far_x) = (divmod(abs(offset), 1) for offset in point)
    shares = {(0, 1): (1 - far_y) * far_x, (1, 0): far_y * (1 - far_x), (1, 1): far_y * far_x}
    weights = {corner: round(ONE * share) for corner, share in shares.items()}
    rest = ONE - sum(weights.values())
    weights[0, 0], weights[1, 1] = max(rest, 0), weights[1, 1] + min(rest, 0)  # a negative weight could overflow int16
    down, right = (-1 if offset < 0 else 1 for offset in point)
    return Counter({(down * int(y + dy), right * int(x + dx)): w for (dy, dx), w in weights.items()})


def compare(point: Point, other: Point = (0, 0)) -> Comparison:
    """The grey level at `point` less that at `other`."""
    weights = _interpolate(point)
    weights.subtract(_interpolate(other))
    return {pixel: weight for pixel, weight in weights.items() if weight}


def compare_opposites(points: list[Point]) -> list[Comparison]:
    """One comparison for each pair of points that face each other across the centre."""
    return [compare((y, x), (-y, -x)) for y, x in points if y < 0 or (y == 0 and x > 0)]


def tap_table(comparisons: list[Comparison]) -> Tensor:
    """int64 `[T, 4]` rows of (comparison, dy, dx, weight), as `hogdet.ops.patterns` takes them."""
    return torch.tensor([(k, *pixel, w) for k, taps in enumerate(comparisons) for pixel, w in taps.items()])


def mirrored_order(comparisons: list[Comparison]) -> list[tuple[int, int]] | None:
    """For each comparison, the one that it turns into in a mirror, and the sign that it takes on the way.

    None if some comparison's mirror image is not among them.
    """
    known = {
        frozenset((pixel, sign * weight) for pixel, weight in taps.items()): (k, sign)
        for sign in (-1, 1)
        for k, taps in enumerate(comparisons)
    }
    images = [frozenset(((dy, -dx), w) for (dy, dx), w in taps.items()) for taps in comparisons]
    return [known[image] for image in images] if known.keys() >= set(images) else None
