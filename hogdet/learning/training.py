"""Running a recipe, from samples to a finished model."""

import copy
import logging
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from hogdet.data import Sample, from_torch
from hogdet.data.digests import Digester
from hogdet.data.loading import Loader
from hogdet.data.provenance import provenance
from hogdet.errors import HogdetError
from hogdet.features import Feature
from hogdet.learning import recipes
from hogdet.learning.codebook import learn_codebooks
from hogdet.learning.effects import check_recipe, given_keys, idle_settings
from hogdet.learning.engine import checkpoints
from hogdet.learning.engine.augmentation import with_copies
from hogdet.learning.engine.run import Run
from hogdet.learning.engine.settings import Settings
from hogdet.learning.engine.stage import Stage
from hogdet.learning.families import FAMILIES, settings_from
from hogdet.learning.latent_svm.shapes import init_detector
from hogdet.learning.latent_svm.state import State
from hogdet.learning.planning import Plan, plan
from hogdet.models import Detector, Model, merge
from hogdet.runtime import ranks
from hogdet.runtime.devices import host_by_default
from hogdet.storage import exclusive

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
        settings: Any of `Settings`, such as `features="hog"` or `classes=["cat"]`. One that would have no effect
            is refused.

    >>> from hogdet.data import read_dataset
    >>> model = fit(read_dataset("synthetic").train)  # doctest: +SKIP
    """
    planned = plan(from_torch(dataset, names), settings_from(settings))
    recipe = recipes.RECIPES[FAMILIES[planned.settings.model].recipe]().values() if stages is None else stages
    chosen = {str(number): stage for number, stage in enumerate(recipe) if stage is not None}
    check_recipe(planned, chosen)
    if idle := idle_settings(planned, chosen, given_keys(settings)):
        raise HogdetError(f"{idle[0].key}= has no effect: {idle[0].reason}")
    for line in planned.report():
        log.info("%s", line)
    if folder is None:
        return train(planned, list(chosen.values()))
    with exclusive(Path(folder)):
        return train(planned, list(chosen.values()), Path(folder))


@torch.inference_mode(False)
@torch.no_grad()
def train(
    planned: Plan,
    stages: Sequence[Stage],
    folder: Path | None = None,
    on_save: Callable[[], None] = lambda: None,
    **info: Any,
) -> Model:
    """Carry out a plan. With a `folder`, go on from whatever an earlier call with the same arguments left there.

    `on_save` is called whenever progress has been written to the folder, and `info` goes into the model's.
    """
    settings, device = planned.settings, planned.model.device
    several = len(planned.groups) > 1
    identity = checkpoints.fingerprint(planned.samples, settings, stages) if folder else {}
    run = checkpoints.Checkpointer(folder, identity, on_save)
    if finished := run.finished("model"):
        log.info("%s is already trained", run.path("model"))
        return finished.to(device)
    order = torch.randperm(len(planned.samples), generator=torch.Generator().manual_seed(settings.seed))
    digester = Digester([planned.samples[n] for n in order.tolist()])
    samples, models, kept = digester.samples, [], []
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
            state.model.info |= info | provenance(samples, digester.digests(), classes)
            if several:
                run.finish(f"group-{number}", state.model, state.kept)
        model = merge(*models) if several else models[0]
        if several:
            model.info = _joined([some.info for some in models]) | info
        for stage in stages:
            stage.finalise(model, samples, kept)
    run.finish("model", model)
    return model


def _joined(infos: list[dict[str, Any]]) -> dict[str, Any]:
    """What several groups say: their tables by class are united, and their lists follow each other."""
    joined: dict[str, Any] = {}
    for info in infos:
        for key, value in info.items():
            if isinstance(value, dict):
                value = joined.get(key, {}) | value
            elif isinstance(value, list):
                value = joined.get(key, []) + value
            joined[key] = value
    return joined


def _with_codebooks(blank: Model, samples: list[Sample], settings: Settings) -> Model:
    def learned(features: Feature) -> Feature:
        return learn_codebooks(features, samples, blank.classes, settings.seed, blank.device)

    if isinstance(blank := copy.deepcopy(blank), Detector):
        blank.features, same = learned(blank.features), settings.part_features == settings.features
        blank.part_features = blank.features if same else learned(blank.part_features)
    return blank


def _start(blank: Model, samples: list[Sample], classes: list[str], settings: Settings) -> Run:
    """The state in which a group of classes begins."""
    extended, source_ids = with_copies(samples, classes, settings)
    common = settings, extended, Loader(blank.device, settings.image_memory_gb * 1e9), source_ids
    if isinstance(blank, Detector):
        return State(init_detector(samples, classes, settings, blank).to(blank.device), *common)
    return Run(blank, *common)


def _follow(state: Run, stages: Sequence[Stage], run: checkpoints.Checkpointer) -> Model:
    run.resume(state, stages)
    began, done = time.perf_counter(), 0
    layout = "{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left"
    hidden = None if ranks.is_first() else True
    with tqdm(bar_format=layout, leave=False, smoothing=0, disable=hidden) as bar, logging_redirect_tqdm():
        state.progress = lambda images: bar.update(min(images * ranks.count(), (bar.total or 0) - bar.n))
        for stage in stages[state.stage :]:
            counts = [later.image_count(state) for later in stages[state.stage :]]
            left = f", about {(time.perf_counter() - began) * sum(counts) / done:.0f} s left" if done else ""
            log.info("stage %d of %d%s: %s", state.stage + 1, len(stages), left, stage)
            bar.n, bar.total, bar.desc = done, done + sum(counts), type(stage).__name__
            stage.setup(state)
            stage(state)
            state.stage, done = state.stage + 1, done + counts[0]
            state.save()
    model = state.model
    if state.settings.score_thresh is not None:
        model.score_thresh = state.settings.score_thresh
    model.info = dict(state.notes)
    if isinstance(state, State):
        model.info["C"] = dict(zip(model.classes, state.C, strict=True))
        state.caches.clear()
    return model.eval()
