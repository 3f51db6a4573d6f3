"""Compiling kernels, and running them on as many threads as torch uses."""

import functools
import logging
import re
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from numba.core import caching, config, types
from numba.extending import intrinsic
from torch import Tensor

from hogdet.runtime.caches import cache_folder

log = logging.getLogger(__name__)

Array = np.ndarray[Any, Any]

_pool = threading.Lock()  # not all of Numba's threading layers take calls from two threads at once


@functools.cache
def _version(module: str) -> int:
    """A checksum of a module and of the ops that it imports. Numba notices edits to a function's own file alone."""
    source = Path(sys.modules[module].__file__ or "").read_text("utf-8")
    imported = re.findall(r"^from (hogdet\.ops\.(?!dispatch|caches|devices)[\w.]+) import", source, re.MULTILINE)
    return zlib.crc32(repr((source, *map(_version, imported))).encode())


class _Cache(caching.FunctionCache):
    """Numba's cache, in which a full disk or another user's file only costs time."""

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)


@functools.cache
def _spare_folder() -> str:
    if folder := cache_folder():
        return str(folder / "numba")
    log.warning("no folder can be written, so each process compiles the kernels; set NUMBA_CACHE_DIR to keep them")
    return ""


def _cache_for(function: Callable[..., Any]) -> Any:
    """A cache where Numba would put it, or else in our own folder, or else none."""
    with suppress(RuntimeError):
        return _Cache(function)
    settings: Any = config
    before, settings.CACHE_DIR = settings.CACHE_DIR, _spare_folder()
    try:
        return _Cache(function)
    except RuntimeError:
        return caching.NullCache()
    finally:
        settings.CACHE_DIR = before


def kernel(function: Callable[..., Any], parallel: bool = False) -> Any:
    """Compile on first use, and keep the result on disk."""
    function.__qualname__ += f"_{_version(function.__module__):08x}"
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy", parallel=parallel)
    compiled._cache = _cache_for(function)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It cannot allocate, and so counts no references."""
    options: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, error_model="numpy", **options)


def _together(threads: int, queue: Array, arguments: tuple[Any, ...]) -> None:
    for _ in numba.prange(threads):
        _work(queue, arguments, arguments[-1])  # type: ignore[name-defined]  # noqa: F821


def team(function: Callable[..., None]) -> Callable[..., None]:
    """A kernel `function(queue, arguments, last)` that all of torch's threads run, sharing work by `take(queue)`.

    Call the result with the arguments; tensors become arrays. The last also comes by itself, since only then can
    Numba compile away a branch for `None`. With one thread, as in any forked process, no thread pool is touched.
    """
    alone = kernel(function)
    loop = FunctionType(_together.__code__, {"__name__": function.__module__, "numba": numba, "_work": alone})
    loop.__qualname__ = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
    compiled = kernel(loop, parallel=True)

    def launch(*arguments: Any) -> None:
        arguments = tuple(as_array(a) if isinstance(a, Tensor) else a for a in arguments)
        threads, queue = torch.get_num_threads(), np.zeros(1, np.int64)
        if threads == 1:
            return alone(queue, arguments, arguments[-1])
        with _pool:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
            compiled(threads, queue, arguments)
            if torch.get_num_threads() != threads:  # starting its pool, Numba resets the OpenMP that they share
                torch.set_num_threads(threads)

    return launch


def as_array(tensor: Tensor) -> Array:
    """The tensor's memory, or a copy if it is not contiguous."""
    return tensor.detach().contiguous().numpy()


@intrinsic
def _take(_: Any, queue: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = context.make_array(queue)(context, builder, args[0]).data
        return builder.atomic_rmw("add", counter, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(queue), generate


take: Any = _take  # the number of the next piece of work that no thread has taken
