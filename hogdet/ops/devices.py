"""Choosing a device, and how much work to give it at a time."""

import functools
import itertools
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

import filelock
import psutil
import torch
from torch.overrides import _get_current_function_mode_stack as _function_modes
from torch.utils._device import DeviceContext

from hogdet.errors import HogdetError
from hogdet.ops.dispatch import runs_kernels

P = ParamSpec("P")
T = TypeVar("T")

_CPU_BATCH_PIXELS = 500_000  # enough to hide Python's overhead, while the pyramid stays in cache
_GPU_BATCH_PIXELS = 20_000_000
_WINDOW_BYTES = 300  # a row with eight parts, its box, and its place in suppression
_DEEP_FEATURES = 24  # bytes for each pixel: beyond lbp_ltp_hog for both roots and parts, which takes 17.5


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The device called `name`, or CUDA when there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        raise HogdetError(f"device={name} is not a device; use cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise HogdetError(f"device={name}, but torch finds {torch.cuda.device_count()} GPUs; use device=cpu")
    return device


def _default_device() -> torch.device | None:
    """What `torch.set_default_device` or `with torch.device(...)` has set in this thread. Both are function modes."""
    if torch.compiler.is_dynamo_compiling() or not torch._C._len_torch_function_stack():
        return None
    return next((mode.device for mode in reversed(_function_modes()) if isinstance(mode, DeviceContext)), None)


def _set_function_modes(modes: list[Any]) -> None:
    for _ in _function_modes():
        torch._C._pop_torch_function_stack()
    for mode in modes:
        torch._C._push_on_torch_function_stack(mode)


def host_by_default(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate an entry point, so that below it tensors are made on the host whatever the user's default device.

    The default is lifted, not overridden, since any default sends every call of torch through Python.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if _default_device() is None:
            return function(*args, **kwargs)
        modes = _function_modes()
        _set_function_modes([mode for mode in modes if not isinstance(mode, DeviceContext)])
        try:
            return function(*args, **kwargs)
        finally:
            _set_function_modes(modes)

    return call


def built_on_host(init: Callable[..., None]) -> Callable[..., None]:
    """Decorate a module's `__init__`: it runs as `host_by_default`, and the module then goes to the default device."""

    @functools.wraps(init)
    def build(module: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
        host_by_default(init)(module, *args, **kwargs)
        if device := _default_device():
            module.to(device)

    return build


@contextmanager
def least_busy(device: torch.device, folder: Path, job: int) -> Iterator[torch.device]:
    """For plain `cuda`, the GPU that the fewest jobs hold. Jobs know of each other through lock files in `folder`."""
    count = torch.cuda.device_count() if device == torch.device("cuda") else 0
    if count < 2:
        yield device
        return
    for turn in itertools.count():
        index = (job + turn) % count
        lock = filelock.FileLock(folder / ".gpus" / f"{socket.gethostname()}-{index}-{turn // count}")
        with suppress(filelock.Timeout):
            lock.acquire(blocking=False)
            break
    try:
        yield torch.device("cuda", index)
    finally:
        lock.release()


def free_memory(device: torch.device) -> int:
    """The bytes that this process could still use."""
    if device.type != "cuda":
        return psutil.virtual_memory().available
    spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + spare


def peak_memory(device: torch.device) -> int:
    """The most bytes that this process has used."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if sys.platform == "linux":  # where getrusage would count the parent's peak too
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class ScanMemory(NamedTuple):
    """A measured bound on a scan's peak memory, at ten levels an octave. Pixels are those of its largest level."""

    fixed: float
    per_pixel: float
    per_feature_byte: float

    def bytes(self, pixels: float, features: float) -> float:
        """Given how many bytes of `features` that level has for each pixel."""
        return self.fixed + pixels * (self.per_pixel + self.per_feature_byte * features)


_NUMBA, _TRITON, _DEFINITIONS = ScanMemory(0, 70, 0), ScanMemory(0, 250, 64), ScanMemory(0.5e9, 400, 192)


def scan_memory(device: torch.device, hopeful: bool) -> ScanMemory:
    """The bound for the backend that will run. If `hopeful`, kernels that await their check are expected to pass."""
    kernels = runs_kernels(device)
    if kernels or (kernels is None and hopeful):
        return _TRITON if device.type == "cuda" else _NUMBA
    return _DEFINITIONS


def batches(
    items: Iterable[T], pixels: Callable[[T], float], device: torch.device, windows: float = 0
) -> Iterator[list[T]]:
    """Group items, in order, into batches of a size that suits the device and its free memory.

    `windows` is how many rows of a scan's table there may be for each pixel.
    """
    budget = _CPU_BATCH_PIXELS
    if device.type == "cuda":
        memory = scan_memory(device, hopeful=False)
        per_pixel = memory.bytes(1, _DEEP_FEATURES) - memory.fixed + windows * _WINDOW_BYTES
        budget = min(_GPU_BATCH_PIXELS, int((free_memory(device) - memory.fixed) / per_pixel))
    batch: list[T] = []
    size = 0.0
    for item in items:
        size += pixels(item)
        if batch and size > budget:
            yield batch
            batch, size = [], pixels(item)
        batch.append(item)
    if batch:
        yield batch
