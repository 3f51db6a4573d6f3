import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

from hogdet.errors import HogdetError
from hogdet.ops import backend
from hogdet.ops.filters import filter_responses, quantise


@pytest.fixture
def respond():
    """An op as a function of how many of its weights are not zero, so that both kernels can be reached."""
    plane, filters = torch.randint(256, (40, 40, 64), dtype=torch.uint8), torch.randn(1, 2, 64)
    windows = torch.tensor([[1, 1, 2]]), torch.zeros(1600, dtype=torch.int64), torch.arange(1600)
    return lambda depth: filter_responses(plane, *quantise(filters * (torch.arange(64) < depth)), *windows)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_worker_runs_ops_after_its_parent_used_threads(respond):
    torch.set_num_threads(2)
    depths = [5, 64]
    expected = list(map(respond, depths))
    loader = DataLoader(depths, None, collate_fn=respond, num_workers=1, multiprocessing_context="fork", timeout=60)
    assert all(torch.equal(*pair) for pair in zip(loader, expected, strict=True))


@pytest.mark.parametrize("threads", [1, 2])
def test_python_threads_run_ops_at_once(respond, threads):
    depths = range(1, 65)
    expected = list(map(respond, depths))
    with ThreadPoolExecutor(4, initializer=torch.set_num_threads, initargs=(threads,)) as pool:
        assert all(map(torch.equal, pool.map(respond, depths), expected))


def test_an_unknown_backend_is_named_and_then_forgotten(respond):
    with pytest.raises(HogdetError, match=r"unknown backend 'fast'.*definitions"), backend("fast"):
        respond(64)
    respond(64)
