"""Running a recipe."""

import logging
import time
from collections.abc import Sequence

import torch
from tqdm import tqdm

from hogdet.data import Sample, select_classes
from hogdet.data.loading import Loader
from hogdet.learning.settings import Settings
from hogdet.learning.shapes import blank_model
from hogdet.learning.stages import Stage
from hogdet.learning.state import State
from hogdet.ops.devices import choose_device

log = logging.getLogger(__name__)


def start(samples: list[Sample], settings: Settings) -> State:
    device, classes = choose_device(settings.device), select_classes(samples, settings.classes)
    order = torch.randperm(len(samples), generator=torch.Generator().manual_seed(settings.seed))
    samples = [samples[n] for n in order.tolist()]
    model = blank_model(samples, classes, settings).to(device)
    loader = Loader(device, settings.image_memory_gb * 1e9)
    held_out = list(range(int(len(samples) * (1 - settings.held_out)), len(samples)))
    return State(model, settings, samples, loader, held_out, [settings.C] * len(classes))


@torch.no_grad()
def run(state: State, stages: Sequence[Stage]) -> State:
    for stage in stages:
        began = time.perf_counter()
        stage(state)
        log.info("%s took %.1f s", stage, time.perf_counter() - began)
    return state
