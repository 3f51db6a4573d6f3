"""`python -m hogdet.selftest` checks every kernel on every GPU now, so that no later run waits for a verdict."""

import sys

import torch

from hogdet.ops import verdicts
from hogdet.ops.dispatch import has_triton
from hogdet.selftest import cases, make


def main() -> int:
    """The exit status, which is 0 if every kernel passes."""
    if not (torch.cuda.device_count() and has_triton()):
        sys.exit("there is nothing to check without a GPU and Triton")
    ops, failures = sorted({make(name).name for name in cases()}), 0
    for index in range(torch.cuda.device_count()):
        for op in ops:
            passed = verdicts.for_gpu(index).passes(op)
            print(f"cuda:{index} {op}: {'kernel' if passed else 'definition'}", flush=True)
            failures += not passed
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
