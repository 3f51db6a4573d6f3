"""Moving tensors between the host and a device, without waiting."""

import functools
from collections.abc import Hashable

import numpy as np
import torch
from torch import Tensor


def upload(values: Tensor | np.ndarray, device: torch.device) -> Tensor:
    """Move values without waiting for the copy, or for the work queued before it."""
    tensor = torch.from_numpy(values) if isinstance(values, np.ndarray) else values
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def download(tensor: Tensor) -> Tensor:
    """Start copying a tensor to the host. Read the copy only after something else has waited for the device."""
    return tensor.to("cpu", non_blocking=tensor.is_cuda)


def constant(values: Hashable, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """A number or nested tuples of numbers as a tensor, which is uploaded once and shared. Never change it."""
    return (_constant.__wrapped__ if torch.compiler.is_compiling() else _constant)(values, device, dtype)


@functools.lru_cache(1024)
def _constant(values: Hashable, device: torch.device, dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):  # so that autograd can use it later
        return upload(torch.tensor(values, dtype=dtype, device="cpu"), device)
