"""Choosing between a primitive's plain-torch definition and its kernels."""

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import torch

from hogdet.errors import HogdetError

P = ParamSpec("P")
R = TypeVar("R")

# The devices on which each backend runs kernels. CUDA joins the default once its kernels pass on a GPU.
BACKENDS = {"default": ("cpu",), "definitions": (), "kernels": ("cpu", "cuda")}

_library = torch.library.Library("hogdet", "DEF")
_backend = os.environ.get("HOGDET_BACKEND", "default")


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Run every op, in every thread, on the backend `name`: default, definitions or kernels."""
    global _backend
    before, _backend = _backend, name
    try:
        yield
    finally:
        _backend = before


def _kernel_devices() -> tuple[str, ...]:
    if _backend not in BACKENDS:
        raise HogdetError(f"unknown backend {_backend!r}; choose from {', '.join(BACKENDS)}")
    return BACKENDS[_backend]


@functools.cache
def _kernel(definition: Callable[..., Any], device: str) -> Callable[..., Any]:
    """The function of the same module and name under `ops/cpu` or `ops/cuda`."""
    if device == "cuda" and importlib.util.find_spec("triton") is None:
        return definition
    module = importlib.import_module(definition.__module__.replace(".ops.", f".ops.{device}."))
    return getattr(module, definition.__name__)


def _run(definition: Callable[..., Any], device: str, *args: Any) -> Any:
    return (_kernel(definition, device) if device in _kernel_devices() else definition)(*args)


def _differentiate(definition: Callable[..., Any], op: Any, *args: Any) -> Any:
    if torch.is_grad_enabled() and any(getattr(argument, "requires_grad", False) for argument in args):
        return definition(*args)
    with torch._C._AutoDispatchBelowAutograd():
        return op(*args)


def some_number() -> Any:
    """For an op's `shapes`: a size that depends on the data."""
    return torch.library.get_ctx().new_dynamic_size()


def primitive(
    *devices: str, mutates: tuple[str, ...] = (), shapes: Callable[..., Any] | None = None, gradients: bool = False
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Register a definition as `torch.ops.hogdet.<name>`, with kernels for `devices`.

    The definition itself runs when torch is tracing, and when the op has `gradients` and they are wanted.
    `shapes` makes empty results, for a definition that cannot run without its arguments' values.
    """

    def register(definition: Callable[P, R]) -> Callable[P, R]:
        name = definition.__name__
        _library.define(name + torch.library.infer_schema(definition, mutates_args=mutates))
        _library.impl(name, definition, "CompositeExplicitAutograd")
        for device in devices:
            _library.impl(name, functools.partial(_run, definition, device), device.upper())
        op = getattr(torch.ops.hogdet, name).default
        torch.library.register_fake(op, (lambda *_: None) if mutates else shapes or definition, lib=_library)
        if gradients:
            _library.impl(name, functools.partial(_differentiate, definition, op), "Autograd")

        @functools.wraps(definition)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            return (definition if torch.compiler.is_compiling() else op)(*args, **kwargs)

        return call

    return register
