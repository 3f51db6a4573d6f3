import functools
import importlib.util
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

HERE = Path(__file__).parent
SHARED_KB = {75: 64, 86: 99, 90: 227}

cases = runpy.run_path(str(HERE / "cases.py"))
every_case = pytest.mark.parametrize("name", cases["CASES"])
pytestmark = pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="needs Triton")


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
    cases["make"](name, scale).check("cuda")


@pytest.mark.cuda
@every_case
def test_kernel_repeats_itself_on_a_gpu(name):
    call = cases["make"](name, 16)
    for first, second in zip(call.run_kernel("cuda"), call.run_kernel("cuda"), strict=True):
        assert torch.equal(first, second)
