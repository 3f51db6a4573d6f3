"""Small, fast, inspectable object detectors: HOG and local patterns under latent SVMs, on PyTorch.

>>> model = hogdet.load("person")  # doctest: +SKIP
>>> model([hogdet.read_image("street.jpg")])[0]["boxes"]  # doctest: +SKIP
"""

import importlib
from typing import TYPE_CHECKING, Any

from hogdet import features
from hogdet.data import read_image
from hogdet.errors import HogdetError
from hogdet.models import Detector, Model, load, merge, save
from hogdet.ops import backend

if TYPE_CHECKING:
    from hogdet.learning import fit, learn_cascade

__all__ = [
    "Detector",
    "HogdetError",
    "Model",
    "backend",
    "features",
    "fit",
    "learn_cascade",
    "load",
    "merge",
    "read_image",
    "save",
]


def __getattr__(name: str) -> Any:
    """Import training only when it is wanted, to keep a first detection quick."""
    if name not in __all__:
        raise AttributeError(f"module 'hogdet' has no attribute {name!r}")
    return getattr(importlib.import_module("hogdet.learning"), name)
