"""Triton kernels. Each has the module, name and signature of its definition one folder up.

Triton reads annotations as its own types, so its functions annotate only their compile-time constants. Sizes
that follow the images are listed in `do_not_specialize`, so that a new size never compiles anything.
"""
