"""What a model must satisfy. Kernels trust these shapes and ranges, and check nothing themselves."""

import math
from typing import Any

import torch
from torch import Tensor

from hogdet.errors import HogdetError

MAX_SIDE = 64  # cells in a root
MIN_SCALE, MAX_SCALE = 1 / 1024, 8
MAX_INTERVAL = 40
MAX_COMPONENTS, MAX_PARTS = 1024, 32
ANY_SCORE = -math.inf, math.inf, "or an infinity"


def as_number(name: str, value: Any, low: float, high: float, bounds: str, whole: bool = False) -> Any:
    """A setting as a Python float or, if `whole`, an int. It may come as a NumPy or torch scalar."""
    number = value.item() if hasattr(value, "item") and math.prod(value.shape) == 1 else value
    if not isinstance(number, int | float) or not low <= number <= high or (whole and number % 1 != 0):
        raise HogdetError(f"{name} must be a {'whole ' * whole}number {bounds}, not {value!r}")
    return int(number) if whole else float(number)


def require(condition: bool | Tensor, what: str) -> None:
    """Raises a `ValueError` that names `what`."""
    if not condition:
        raise ValueError(f"its {what} is not valid")


def require_weights(tensor: Tensor | None, shape: tuple[int, ...], what: str) -> None:
    """`require` finite floats of a shape."""
    require(
        tensor is not None and tensor.shape == shape and tensor.is_floating_point() and bool(tensor.isfinite().all()),
        what,
    )


def require_integers(tensor: Tensor, shape: tuple[int, ...], what: str, dtype: torch.dtype = torch.int64) -> None:
    """`require` a shape and type."""
    require(tensor.shape == shape and tensor.dtype == dtype, what)
