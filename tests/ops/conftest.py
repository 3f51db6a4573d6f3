import pytest
import torch

from hogdet.ops import backend


@pytest.fixture(autouse=True)
def _seeded_on_one_thread():
    before = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def check():
    """Call an op's kernel, which must match the definition and give the very same result on one thread and two."""

    def check(op, *arguments, atol=0.0):
        with backend("definitions"):
            expected = op(*arguments)
        with backend("kernels"):
            torch.set_num_threads(2)
            together = op(*arguments)
            torch.set_num_threads(1)
            alone = op(*arguments)
        torch.testing.assert_close(alone, expected, rtol=0, atol=atol)
        torch.testing.assert_close(together, alone, rtol=0, atol=0)
        return alone

    return check
