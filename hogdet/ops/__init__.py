"""The few primitives, and the only code that knows about devices.

Each module here holds short plain-torch definitions, which are the specification and run anywhere. `cpu/` holds
their Numba kernels and `cuda/` their Triton kernels.
"""

from hogdet.ops.dispatch import backend

__all__ = ["backend"]
