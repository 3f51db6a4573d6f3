"""Moving tensors between the host and a device, without waiting."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def upload(values: Tensor | np.ndarray, device: torch.device) -> Tensor:
    """Move values without waiting for the copy, or for the work queued before it."""
    tensor = torch.from_numpy(values) if isinstance(values, np.ndarray) else values
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def concatenate(tensors: Sequence[Tensor], out: Tensor) -> None:
    """Fill a flat tensor with others on its device, whatever their strides: in one pass, or else in one launch."""
    if torch.compiler.is_compiling():
        out.copy_(torch.cat([tensor.flatten() for tensor in tensors]))
    elif out.is_cpu:
        for piece, tensor in zip(out.split([tensor.numel() for tensor in tensors]), tensors, strict=True):
            piece.view_as(tensor).copy_(tensor)
    else:
        torch.cat([tensor.flatten() for tensor in tensors], out=out)


def download(tensor: Tensor) -> Tensor:
    """Start copying a tensor to the host. Read the copy only after something else has waited for the device."""
    return tensor.to("cpu", non_blocking=tensor.is_cuda)


def constant(values: ArrayLike, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """A small array as a tensor, which is uploaded once and shared: never change it. Floats default to float32."""
    array = np.asarray(values)
    dtype = dtype or (torch.float32 if array.dtype.kind == "f" else None)
    make = _constant.__wrapped__ if torch.compiler.is_compiling() else _constant
    return make(array.tobytes(), array.dtype, array.shape, device, dtype)


@functools.lru_cache(256)
def _constant(data: bytes, kind: np.dtype, shape: tuple[int, ...], device: torch.device, dtype: Any) -> Tensor:
    with torch.inference_mode(False):  # so that autograd can use it later
        return upload(torch.from_numpy(np.frombuffer(data, kind).reshape(shape).copy()).to(dtype), device)
