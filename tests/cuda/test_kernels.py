import functools
import importlib.util
import json
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import hogdet
from hogdet.selftest import cases, make

HERE = Path(__file__).parent
SHARED_KB = {75: 64, 86: 99, 90: 227}

every_case = pytest.mark.parametrize("name", cases())
pytestmark = [pytest.mark.slow, pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="needs Triton")]


@functools.cache
def run_script(task):
    paths = os.pathsep.join(filter(None, [str(HERE.parents[1]), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "TRITON_INTERPRET": str(int(task == "interpret"))}
    command = [sys.executable, HERE / "without_gpu.py", str(task)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def without_gpu(task):
    process = run_script(task)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def test_every_op_with_a_triton_kernel_has_a_case_in_the_module_of_its_name():
    for module in pkgutil.iter_modules(hogdet.ops.__path__):
        importlib.import_module(f"hogdet.ops.{module.name}")
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("hogdet::")]
    on_cuda = {name for name in names if torch._C._dispatch_has_kernel_for_dispatch_key(name, "CUDA")}
    ops = {name: make(name).op for name in cases()}
    assert {f"hogdet::{op.__name__}" for op in ops.values()} == on_cuda
    assert all(op.__module__ == "hogdet.ops." + name.partition("/")[0] for name, op in ops.items())


@every_case
def test_kernel_equals_its_definition_in_the_interpreter(name):
    failure = without_gpu("interpret")[name]
    assert not failure, failure


@pytest.mark.parametrize("capability", SHARED_KB)
def test_kernels_compile_within_shared_memory(capability):
    shared = without_gpu(capability)["shared"]
    assert max(shared.values()) <= SHARED_KB[capability] * 1024, shared


def test_new_sizes_compile_nothing():
    assert without_gpu(90)["recompiled"] == []


@pytest.mark.cuda
@pytest.mark.parametrize("scale", [1, 3, 16])
@every_case
def test_kernel_equals_its_definition_on_a_gpu(name, scale):
    make(name, scale).check("cuda")


@pytest.mark.cuda
@every_case
def test_an_op_never_waits_for_a_gpu(name):
    call = make(name)

    def without_waiting(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            return call.op(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    with hogdet.backend("kernels"):
        assert all(map(torch.equal, call.run(without_waiting, "cuda"), call.run_kernel("cuda")))


@pytest.mark.cuda
@every_case
def test_kernel_repeats_itself_on_a_gpu(name):
    call = make(name, 16)
    for first, second in zip(call.run_kernel("cuda"), call.run_kernel("cuda"), strict=True):
        assert torch.equal(first, second)
