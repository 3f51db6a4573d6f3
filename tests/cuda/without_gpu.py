"""Run every case in Triton's interpreter, or compile it for real cards, and print the outcomes as JSON.

Triton settles which of the two it does when it is imported, so each needs a process of its own:

    TRITON_INTERPRET=1 python tests/cuda/without_gpu.py interpret [NAME ...]
    python tests/cuda/without_gpu.py 90 [NAME ...]

Given names, it runs only the cases whose `module/name` contains one of them.
"""

import json
import sys
import traceback

from hogdet.selftest import cases, make


def interpret(names):
    """For each case, what went wrong, if anything."""
    failures = dict.fromkeys(names, "")
    for name in names:
        try:
            make(name).check("cpu")
        except Exception:
            failures[name] = traceback.format_exc()
    return failures


class Card:
    """As much of a driver as Triton needs in order to compile."""

    def __init__(self, capability):
        self.capability = capability

    def get_current_device(self):
        return self.capability

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", self.capability, 32)


def compile_for(capability, names):
    """The shared memory of each kernel that the cases launch, and the kernels that other sizes add."""
    import triton

    compiled, run = {}, triton.JITFunction.run

    def compile_only(self, *args, warmup, **kwargs):
        kernel = run(self, *args, warmup=True, **kwargs)
        compiled[f"{self.module}.{kernel.name} {kernel.hash[:8]}"] = kernel.metadata.shared

    def launch_all(scale):
        for name in names:
            make(name, scale).run_kernel("cpu")
        return dict(compiled)

    triton.JITFunction.run = compile_only
    triton.runtime.driver.set_active(Card(capability))
    shared = launch_all(scale=1)
    return {"shared": shared, "recompiled": sorted(launch_all(scale=4).keys() - shared.keys())}


if __name__ == "__main__":
    task, *wanted = sys.argv[1:]
    chosen = [name for name in cases() if any(part in name for part in wanted or [""])]
    if not chosen:
        sys.exit(f"no case matches {wanted}")
    print(json.dumps(interpret(chosen) if task == "interpret" else compile_for(int(task), chosen), indent=1))
