"""What a model from a file must satisfy. Kernels trust these shapes and ranges, and check nothing themselves."""

import torch
from torch import Tensor

MAX_SIDE = 64  # cells in a root
MIN_SCALE, MAX_SCALE = 1 / 1024, 8
MAX_INTERVAL = 40
MAX_COMPONENTS, MAX_PARTS = 1024, 32


def require(condition: bool | Tensor, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} is not valid")


def require_weights(tensor: Tensor | None, shape: tuple[int, ...], what: str) -> None:
    require(
        tensor is not None and tensor.shape == shape and tensor.is_floating_point() and bool(tensor.isfinite().all()),
        what,
    )


def require_integers(tensor: Tensor, shape: tuple[int, ...], what: str, dtype: torch.dtype = torch.int64) -> None:
    require(tensor.shape == shape and tensor.dtype == dtype, what)
