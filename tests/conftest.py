import os
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets named by HOGDET_DATA."""
    if "HOGDET_DATA" not in os.environ:
        pytest.skip("set HOGDET_DATA to test on real data")
    return Path(os.environ["HOGDET_DATA"]).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
