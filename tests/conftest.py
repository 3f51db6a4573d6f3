import os
from pathlib import Path

import pytest
import torch

import hogdet
from hogdet.data import read_dataset
from hogdet.learning.recipes import (
    AddParts,
    AddScreens,
    Calibrate,
    Cascade,
    Initialise,
    Mine,
    RegressBoxes,
    Relabel,
    TrainParts,
)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets named by HOGDET_DATA."""
    if "HOGDET_DATA" not in os.environ:
        pytest.skip("set HOGDET_DATA to test on real data")
    return Path(os.environ["HOGDET_DATA"]).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def scenes():
    """A small synthetic dataset of robots and dogs."""
    return read_dataset("synthetic", num_classes=2, train_images=50, test_images=24)


@pytest.fixture(scope="session")
def trained(scenes):
    """A model with everything attached: two classes, screens, parts and box regressors. Do not change it."""
    stages = [Initialise(), Relabel(), Mine(), AddScreens(50), AddParts(), TrainParts(1), Mine(), RegressBoxes()]
    return hogdet.fit(scenes.train, stages=[*stages, Cascade(), Calibrate()], parts=4, cache_size=4000, device="cpu")
