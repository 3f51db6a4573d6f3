"""Numba kernels. Each has the module, name and signature of its definition one folder up."""
