"""The neighbourhoods of local quantised patterns (thesis 7.1.2)."""

import re
from collections.abc import Callable
from functools import partial
from itertools import product

from hogdet.errors import HogdetError
from hogdet.features.options import check_flag, check_number, choose
from hogdet.features.patterns.sampling import MAX_RADIUS, Comparison, Point, compare, compare_opposites, ring
from hogdet.ops.patterns import ONE

_STEPS = {"h": (0, 1), "v": (1, 0), "d": (1, 1), "a": (-1, 1)}


def _strips(names: str, radius: int) -> list[Point]:
    return [(k * dy, k * dx) for dy, dx in map(_STEPS.__getitem__, names) for k in range(-radius, radius + 1) if k]


def _circle(radius: int) -> list[Point]:
    return ring(min(8 * radius, 24), radius)


def _disk(radius: int) -> list[Point]:
    return [point for inner in range(1, radius + 1) for point in _circle(inner)]


def _square(radius: int) -> list[Point]:
    return [(y, x) for y, x in product(range(-radius, radius + 1), repeat=2) if y or x]


def _haar() -> list[Comparison]:
    """The 15 wavelets of the 4x4 pixels from one up and left of the centre, as differences between means."""
    squares = [(-1, -1, 2), (-1, 1, 2), (1, -1, 2), (1, 1, 2), (-1, -1, 4)]  # (top, left, side)
    return [
        {
            (top + y, left + x): (-1) ** (down * (2 * y // side) + across * (2 * x // side)) * 2 * ONE // side**2
            for y, x in product(range(side), repeat=2)
        }
        for top, left, side in squares
        for down, across in ((0, 1), (1, 0), (1, 1))
    ]


_POINTS: dict[str, Callable[[int], list[Point]]] = {
    **{names: partial(_strips, names) for names in ("h", "v", "d", "a", "hv", "da", "hvda")},
    **{"circle": _circle, "disk": _disk, "square": _square},
}


def comparisons_of(geometry: str, diameter: int, centre_symmetric: bool) -> list[Comparison]:
    """Compare each sample with the centre, or with its opposite. `haar` has one form only."""
    check_number("diameter", diameter, 3, 2 * MAX_RADIUS + 1, whole=True)
    check_flag("centre_symmetric", centre_symmetric)
    sample = choose("geometry", geometry, {**_POINTS, "haar": None})
    if sample is None:
        return _haar()
    if diameter % 2 == 0:
        raise HogdetError(f"diameter must be odd, not {diameter}")
    points = sample(diameter // 2)
    return compare_opposites(points) if centre_symmetric else [compare(point) for point in points]


def parse_layout(layout: str) -> tuple[str, int, bool]:
    """The geometry, diameter and centre symmetry of a name such as `disk5`, `hvda9cs` or `haar`."""
    if layout == "haar":
        return layout, 4, False
    if not isinstance(layout, str) or not (match := re.fullmatch(r"([a-z]+)([0-9]{1,2})(cs)?", layout)):
        raise HogdetError(f"a layout is haar, or a geometry and a diameter as in disk5 or hvda9cs, not {layout!r}")
    return match[1], int(match[2]), bool(match[3])
