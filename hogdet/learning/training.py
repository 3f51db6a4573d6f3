"""Running a recipe, from samples to a finished model."""

import copy
import logging
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from hogdet.data import Sample, from_torch
from hogdet.data.loading import Loader
from hogdet.errors import HogdetError
from hogdet.features import Feature
from hogdet.learning import checkpoints, recipes
from hogdet.learning.codebook import learn_codebooks
from hogdet.learning.copies import with_copies
from hogdet.learning.families import FAMILIES, settings_from
from hogdet.learning.planning import Plan, plan
from hogdet.learning.settings import Settings
from hogdet.learning.shapes import blank_detector
from hogdet.learning.state import Run, Stage, State
from hogdet.models import Detector, Model, merge
from hogdet.ops import ranks
from hogdet.ops.devices import host_by_default

log = logging.getLogger(__name__)


@host_by_default
def fit(
    dataset: Any,
    *,
    names: Sequence[str] | None = None,
    stages: Iterable[Stage | None] | None = None,
    folder: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Model:
    """Train a detector.

    Args:
        dataset: A torch Dataset or sequence of `(image, target)`, or a list of `hogdet.data.Sample`.
        names: What integer labels stand for, if the dataset does not say.
        stages: A recipe to use in place of the model's own.
        folder: Where to keep the state and `model.safetensors`. The same call then resumes.
        settings: Any of `Settings`, such as `features="hog"` or `classes=["cat"]`.

    >>> from hogdet.data import read_dataset
    >>> model = fit(read_dataset("synthetic").train)  # doctest: +SKIP
    """
    planned = plan(from_torch(dataset, names), settings_from(settings))
    for line in planned.report():
        log.info("%s", line)
    recipe = recipes.RECIPES[FAMILIES[planned.settings.model].recipe]().values() if stages is None else stages
    return train(planned, [stage for stage in recipe if stage is not None], Path(folder) if folder else None)


@torch.inference_mode(False)
@torch.no_grad()
def train(planned: Plan, stages: Sequence[Stage], folder: Path | None = None, **info: Any) -> Model:
    """Carry out a plan. With a `folder`, go on from whatever an earlier call with the same arguments left there."""
    settings, device, several = planned.settings, planned.model.device, len(planned.groups) > 1
    if misfits := [stage for stage in stages if not isinstance(planned.model, stage.trains)]:
        raise HogdetError(f"the stage {type(misfits[0]).__name__} does not apply to model={settings.model}")
    run = checkpoints.Folder(folder, checkpoints.identity_of(planned.samples, settings, stages) if folder else {})
    if finished := run.finished("model"):
        log.info("%s is already trained", run.path("model"))
        return finished.to(device)
    order = torch.randperm(len(planned.samples), generator=torch.Generator().manual_seed(settings.seed))
    samples, models, kept = [planned.samples[n] for n in order.tolist()], [], []
    with torch.autocast(device.type, enabled=False):
        blank = _with_codebooks(planned.model, samples, settings)
        for number, classes in enumerate(planned.groups, 1):
            if finished := run.finished(f"group-{number}"):
                models.append(finished.to(device))
                kept.append(run.kept(f"group-{number}"))
                continue
            state = _start(blank, samples, classes, settings)
            models.append(_follow(state, stages, run))
            kept.append(state.kept)
            state.model.info |= info
            if several:
                run.finish(f"group-{number}", state.model, state.kept)
        model = merge(*models) if several else models[0]
        if several:
            aps = {name: ap for some in models for name, ap in some.info.get("held_out_ap11", {}).items()}
            model.info = {"held_out_ap11": aps, **info}
        for stage in stages:
            stage.conclude(model, samples, kept)
    run.finish("model", model)
    return model


def _with_codebooks(blank: Model, samples: list[Sample], settings: Settings) -> Model:
    def learned(features: Feature) -> Feature:
        return learn_codebooks(features, samples, blank.classes, settings.seed, blank.device)

    if isinstance(blank := copy.deepcopy(blank), Detector):
        blank.features, same = learned(blank.features), settings.part_features == settings.features
        blank.part_features = blank.features if same else learned(blank.part_features)
    return blank


def _start(blank: Model, samples: list[Sample], classes: list[str], settings: Settings) -> Run:
    """The state in which a group of classes begins."""
    extended, origins = with_copies(samples, classes, settings)
    common = settings, extended, Loader(blank.device, settings.image_memory_gb * 1e9), origins
    if isinstance(blank, Detector):
        return State(blank_detector(samples, classes, settings, blank).to(blank.device), *common)
    return Run(blank, *common)


def _follow(state: Run, stages: Sequence[Stage], run: checkpoints.Folder) -> Model:
    run.resume(state, stages)
    began, done = time.perf_counter(), 0
    layout = "{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left"
    hidden = None if ranks.is_first() else True
    with tqdm(bar_format=layout, leave=False, smoothing=0, disable=hidden) as bar, logging_redirect_tqdm():
        state.progress = lambda images: bar.update(min(images * ranks.count(), (bar.total or 0) - bar.n))
        for stage in stages[state.stage :]:
            work = [later.work(state) for later in stages[state.stage :]]
            left = f", about {(time.perf_counter() - began) * sum(work) / done:.0f} s left" if done else ""
            log.info("stage %d of %d%s: %s", state.stage + 1, len(stages), left, stage)
            bar.n, bar.total, bar.desc = done, done + sum(work), type(stage).__name__
            stage.install(state)
            stage(state)
            state.stage, done = state.stage + 1, done + work[0]
            state.save()
    model = state.model
    if state.settings.score_thresh is not None:
        model.score_thresh = state.settings.score_thresh
    model.info = dict(state.notes)
    if isinstance(state, State):
        model.info["C"] = dict(zip(model.classes, state.C, strict=True))
        state.caches.clear()
    return model.eval()
