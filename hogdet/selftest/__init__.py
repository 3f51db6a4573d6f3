"""Comparing each Triton kernel with its definition, on awkward sizes.

A module named after one in `ops` holds the `CASES` of its ops. A case is a function from a `scale` to a `Call`:
1 suits Triton's interpreter, and larger scales a GPU. A new module is found by its `CASES`.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable

import torch

from hogdet.selftest.calls import Call


@functools.cache
def cases() -> dict[str, Callable[[int], Call]]:
    """Every case, by `module/name`."""
    stems = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "__main__"]
    modules = {stem: importlib.import_module(f"{__name__}.{stem}") for stem in stems}
    return {f"{stem}/{name}": case for stem in stems for name, case in getattr(modules[stem], "CASES", {}).items()}


def make(name: str, scale: int = 1) -> Call:
    """A case's call, which is the same every time. This seeds torch's global generator."""
    torch.manual_seed(0)
    return cases()[name](scale)


def cases_of(op: str) -> list[str]:
    """The names of the cases that call `module.function`."""
    module = op.partition(".")[0]
    return [name for name in cases() if name.startswith(f"{module}/") and make(name).name == op]
