"""One call of an op, and how its kernel's result is compared with its definition's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hogdet.ops.dispatch import backend, kernel_of, name_of


class Host(NamedTuple):
    """An argument that stays on the host."""

    table: Tensor


class Call(NamedTuple):
    """An op and its arguments, among which may be lists of tensors.

    Results may differ by `tolerance`, plus `relative` times their size.
    """

    op: Callable[..., Any]
    arguments: tuple[Any, ...]
    tolerance: float = 0
    relative: float = 0

    @property
    def name(self) -> str:
        return name_of(self.op)

    def run(self, function: Callable[..., Any], device: str) -> list[Tensor]:
        """Call `function` on copies of the arguments. Returns its results, and then the copies as it left them."""
        arguments = _copied(self.arguments, device)
        return _tensors([function(*arguments), arguments])

    def run_kernel(self, device: str) -> list[Tensor]:
        """`run` the Triton kernel, which on "cpu" needs the interpreter."""
        return self.run(kernel_of(self.op, "cuda"), device)

    def check(self, device: str) -> None:
        """Raises `AssertionError` unless the kernel on `device` agrees with the definition."""
        with backend("definitions"):
            expected = self.run(self.op, "cpu")
        # This poisons `torch.empty`. The public switch would take a second to import Inductor.
        torch._C._set_deterministic_algorithms(True, warn_only=True)
        try:
            found = self.run_kernel(device)
        finally:
            torch._C._set_deterministic_algorithms(False)
        for ours, theirs in zip(found, expected, strict=True):
            if ours.dtype != theirs.dtype:
                raise AssertionError(f"the kernel gives {ours.dtype}, and the definition {theirs.dtype}")
            torch.testing.assert_close(ours.cpu().double(), theirs.double(), rtol=self.relative, atol=self.tolerance)


def _copied(value: Any, device: str) -> Any:
    if isinstance(value, Host):
        return value.table.clone()
    if isinstance(value, list | tuple):
        return [_copied(item, device) for item in value]
    return value.to(device, copy=True) if isinstance(value, Tensor) else value


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, Tensor) else []
