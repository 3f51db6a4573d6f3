"""The upright box around each shape that labelling tools draw. Angles are degrees, clockwise on the screen."""

import math
from collections.abc import Sequence

from hogdet.data.formats.entries import Box
from hogdet.errors import HogdetError

NOT_BOXES = "Points and lines, which are not boxes, skipped"


def empty(label: str) -> Box:
    """Stands for a box without coordinates, so that it is counted."""
    return Box(label, 1, 1, 1, 1)


def polygon(label: str, points: Sequence[float], where: str, oriented: bool = False) -> Box:
    """Of x and y in turn. Four points are a turned rectangle if they look like one, or are said to be `oriented`."""
    if len(points) % 2:
        raise HogdetError(f"{where}: expected an x and a y for each point, found {len(points)} numbers.")
    if not points:
        return empty(label)
    xs, ys = points[::2], points[1::2]
    box = Box(label, min(xs), min(ys), max(xs), max(ys))
    return box._replace(outline=tuple(points)) if len(xs) == 4 and (oriented or is_parallelogram(points)) else box


def is_parallelogram(points: Sequence[float]) -> bool:
    return len(points) == 8 and all(
        abs(values[0] + values[2] - values[1] - values[3]) <= 0.03 * (max(values) - min(values))
        for values in (points[::2], points[1::2])
    )


def rectangle(label: str, x: float, y: float, width: float, height: float, angle: float = 0) -> Box:
    """From its top left corner before it was turned about its centre."""
    if not angle:
        return Box(label, x, y, x + width, y + height)
    return _turned(label, x + width / 2, y + height / 2, -width / 2, -height / 2, width, height, angle)


def centred(label: str, x: float, y: float, width: float, height: float, angle: float = 0) -> Box:
    return rectangle(label, x - width / 2, y - height / 2, width, height, angle)


def hinged(label: str, x: float, y: float, width: float, height: float, angle: float) -> Box:
    """A rectangle that is turned about its top left corner."""
    return _turned(label, x, y, 0, 0, width, height, angle) if angle else rectangle(label, x, y, width, height)


def ellipse(label: str, x: float, y: float, radius_x: float, radius_y: float, angle: float = 0) -> Box:
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    width, height = 2 * math.hypot(radius_x * cos, radius_y * sin), 2 * math.hypot(radius_x * sin, radius_y * cos)
    outline = centred(label, x, y, 2 * radius_x, 2 * radius_y, angle).outline
    return centred(label, x, y, width, height)._replace(outline=outline)


def scaled(box: Box, across: float, down: float) -> Box:
    outline = tuple(value * (down if index % 2 else across) for index, value in enumerate(box.outline))
    return box._replace(x0=box.x0 * across, y0=box.y0 * down, x1=box.x1 * across, y1=box.y1 * down, outline=outline)


def _turned(label: str, x: float, y: float, left: float, top: float, width: float, height: float, angle: float) -> Box:
    """A rectangle whose corner is `left` and `top` from the pivot `(x, y)`."""
    turn = complex(math.cos(math.radians(angle)), math.sin(math.radians(angle)))
    offsets = 0, width, complex(width, height), complex(0, height)
    corners = [complex(x, y) + (complex(left, top) + offset) * turn for offset in offsets]
    return polygon(label, [round(value, 9) for point in corners for value in (point.real, point.imag)], "", True)
