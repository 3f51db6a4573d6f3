import torch

from hogdet.selftest import make


def test_the_stand_in_launches_kernels_and_gives_the_values_of_the_cpu(standin):
    call = make("resizing/resize")
    with standin() as counts:
        found = [tensor.cpu() for tensor in call.run(call.op, "cuda")]
    assert all(map(torch.equal, found, call.run(call.op, "cpu")))
    assert any(line.startswith("ops/cuda/launch.py") for line in counts.lines["launches"])
