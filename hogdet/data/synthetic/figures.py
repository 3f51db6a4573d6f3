"""The objects of generated scenes: jointed figures made of polygons, in units of their own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

BODY, LIMB, DETAIL = range(3)


class Piece(NamedTuple):
    points: np.ndarray  # [N, 2] as x, y
    paint: int


def oval(x: float, y: float, rx: float, ry: float, squareness: float = 0) -> np.ndarray:
    """An ellipse, which becomes a rounded rectangle as `squareness` nears 1."""
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    return np.sign(circle) * np.abs(circle) ** (1 - squareness) * (rx, ry) + (x, y)


def turned(points: np.ndarray, degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return points @ np.array([[cos, -sin], [sin, cos]])


def limb(x: float, y: float, length: float, width: float, degrees: float, squareness: float = 0.6) -> np.ndarray:
    """A bar that hangs from a joint. 0 degrees is straight down, and 90 is to the right."""
    return np.add(turned(oval(0, (length - width) / 2, width / 2, length / 2, squareness), degrees), (x, y))


def robot(rng: Generator) -> list[Piece]:
    """Tall and symmetric, with arms and legs that swing."""
    nod = rng.uniform(-3, 3)
    return [
        *(Piece(limb(side * 7, 62, 42, 10, side * rng.uniform(0, 15)), LIMB) for side in (-1, 1)),
        *(Piece(limb(side * 17, 31, 34, 7, side * rng.uniform(5, 28)), LIMB) for side in (-1, 1)),
        Piece(limb(nod / 2, 19, 12, 7, 0), LIMB),
        Piece(oval(0, 45, 15, 20, 0.65), BODY),
        Piece(oval(nod, 10, 12, 11, 0.5), BODY),
        Piece(oval(nod, 9, 8, 3, 0.5), DETAIL),
        Piece(oval(0, 41, 5, 5), DETAIL),
    ]


def dog(rng: Generator) -> list[Piece]:
    """Wide and facing right, with legs, a tail and a head that move."""
    x, y = 32 + rng.uniform(-3, 3), -17 + rng.uniform(-4, 4)
    return [
        *(Piece(limb(hip, 6, 32, 7, rng.uniform(-20, 20)), LIMB) for hip in (-24, -14, 12, 22)),
        Piece(limb(-28, -4, 25, 5, rng.uniform(-150, -115)), LIMB),
        Piece(oval(0, 0, 31, 12, 0.4), BODY),
        Piece(limb(23, -3, 22, 13, 148), BODY),
        Piece(oval(x, y, 11, 10), BODY),
        Piece(limb(x + 5, y + 3, 20, 9, 85), BODY),
        Piece(limb(x - 5, y - 6, 16, 7, -20, 0), LIMB),
        Piece(oval(x + 4, y - 2, 2, 2), DETAIL),
    ]


def flower(rng: Generator) -> list[Piece]:
    """Square, with six petals of uneven length."""
    angles = np.arange(30, 360, 60) + rng.uniform(-7, 7, 6)
    petals = [turned(oval(0, rng.uniform(28, 33), 11, 20), angle) for angle in angles]
    return [
        *(Piece(petal, BODY) for petal in petals),
        Piece(oval(0, 0, 15, 15), LIMB),
        Piece(oval(0, 0, 7, 7), DETAIL),
    ]


FIGURES: dict[str, Callable[[Generator], list[Piece]]] = {"robot": robot, "dog": dog, "flower": flower}
