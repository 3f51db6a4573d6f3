"""Running a recipe, from samples to a finished model."""

import logging
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from hogdet.data import from_torch
from hogdet.data.loading import Loader
from hogdet.errors import HogdetError
from hogdet.learning import cascade, checkpoints, recipes
from hogdet.learning.codebook import learn_codebooks
from hogdet.learning.latent import Objects
from hogdet.learning.planning import Plan, plan
from hogdet.learning.settings import Settings
from hogdet.learning.shapes import blank_model
from hogdet.learning.state import Stage, State
from hogdet.models import Detector, Parts, load, merge, save
from hogdet.ops import ranks

log = logging.getLogger(__name__)


def fit(
    dataset: Any,
    *,
    names: Sequence[str] | None = None,
    stages: Iterable[Stage | None] | None = None,
    folder: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Detector:
    """Train a detector.

    Args:
        dataset: A torch Dataset or sequence of `(image, target)`, or a list of `hogdet.data.Sample`.
        names: What integer labels stand for, if the dataset does not say.
        stages: A recipe to use in place of `recipes.default()`.
        folder: Where to keep the state and `model.safetensors`. The same call then resumes.
        settings: Any of `Settings`, such as `features="hog"` or `classes=["cat"]`.

    >>> from hogdet.data import read_dataset
    >>> model = fit(read_dataset("synthetic").train)  # doctest: +SKIP
    """
    if unknown := settings.keys() - Settings.__dataclass_fields__:
        raise HogdetError(f"unknown setting {min(unknown)!r}; choose from {', '.join(Settings.__dataclass_fields__)}")
    planned = plan(from_torch(dataset, names), Settings(**settings))
    for line in planned.report():
        log.info("%s", line)
    recipe = recipes.default().values() if stages is None else stages
    return train(planned, [stage for stage in recipe if stage is not None], Path(folder) if folder else None)


@torch.inference_mode(False)
@torch.no_grad()
def train(planned: Plan, stages: Sequence[Stage], folder: Path | None = None, **info: Any) -> Detector:
    """Carry out a plan. With a `folder`, go on from whatever an earlier call with the same arguments left there."""
    settings, device = planned.settings, planned.model.device
    run = _Folder(folder, checkpoints.identity_of(planned.samples, settings, stages) if folder else {})
    if finished := run.finished("model"):
        log.info("%s is already trained", run.path("model"))
        return finished.to(device)
    order = torch.randperm(len(planned.samples), generator=torch.Generator().manual_seed(settings.seed))
    samples, loader = [planned.samples[n] for n in order.tolist()], Loader(device, settings.image_memory_gb * 1e9)
    features = learn_codebooks(planned.model.features, samples, planned.model.classes, settings.seed, device)
    part_features = features
    if settings.part_features != settings.features:
        part_features = learn_codebooks(
            planned.model.part_features, samples, planned.model.classes, settings.seed, device
        )
    models = []
    for number, classes in enumerate(planned.groups, 1):
        name = f"group-{number}" if len(planned.groups) > 1 else "model"
        if (model := run.finished(name)) is None:
            model = blank_model(samples, classes, settings, features, part_features).to(device)
            with torch.autocast(device.type, enabled=False):
                model = _follow(State(model, settings, samples, loader), stages, run)
            model.info |= info
            run.finish(name, model)
        models.append(model.to(device))
    if len(models) > 1:
        model = merge(*models)
        aps = {name: ap for some in models for name, ap in some.info.get("held_out_ap11", {}).items()}
        model.info = {"held_out_ap11": aps, **info}
        run.finish("model", model)
    assert model is not None
    return model


class _Folder:
    """A run's files, if it has any."""

    def __init__(self, folder: Path | None, identity: checkpoints.Identity) -> None:
        self.folder, self.identity = folder, identity
        if folder and self.path("state").exists():
            checkpoints.read_state(self.path("state"), identity)
        elif folder:
            folder.mkdir(parents=True, exist_ok=True)

    def path(self, name: str) -> Path:
        assert self.folder is not None
        return self.folder / f"{name}.safetensors"

    def finished(self, name: str) -> Detector | None:
        if self.folder is None or not ranks.from_first(self.path(name).exists()):
            return None
        model = load(self.path(name))
        checkpoints.check_identity(self.path(name), model.info.get("run"), self.identity)
        return model

    def finish(self, name: str, model: Detector) -> None:
        if self.folder is None:
            return
        model.info["run"] = self.identity
        self.finished(name)  # another run may have finished here meanwhile
        if ranks.is_first():
            save(model, self.path(name))
            self.path("state").unlink(missing_ok=True)

    def resume(self, state: State, stages: Sequence[Stage]) -> None:
        """Restore the state, if there is one of these classes, and have it save itself from now on."""
        if self.folder is None:
            return
        path = self.path("state")
        state.save = lambda: checkpoints.save_state(state, path, self.identity)
        if ranks.from_first(path.exists()):
            saved, _ = checkpoints.read_state(path, self.identity)
            if [category["name"] for category in saved["model"]["categories"]] == state.model.classes:
                log.info("resuming at stage %d of %d", saved["stage"] + 1, len(stages))
                checkpoints.restore_state(state, path, self.identity, stages)


def _follow(state: State, stages: Sequence[Stage], run: _Folder) -> Detector:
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
    model.info = {"C": dict(zip(model.classes, state.C, strict=True)), **state.notes}
    state.caches.clear()
    return model.eval()


@torch.no_grad()
def learn_cascade(model: Detector, dataset: Any, names: Sequence[str] | None = None, quantile: float = 0.01) -> None:
    """Have a part model, such as an imported one, place parts only where all but a `quantile` of objects would be.

    `dataset` and `names` are as for `fit`.
    """
    samples = [sample for sample in from_torch(dataset, names) if not set(sample.labels).isdisjoint(model.classes)]
    if not samples:
        raise HogdetError(f"the dataset has no box of {', '.join(model.classes)}")

    def visit(places: list[int], images: list[Tensor]) -> list[tuple[cascade.Test, Tensor]]:
        objects = Objects.find(model, [samples[place] for place in places], images, interval=5)
        return cascade.responses(objects, Parts) if objects else []

    found = [pair for _, pairs in Loader(model.device).map(visit, samples, model.max_scale) for pair in pairs]
    for parts, threshold in cascade.thresholds(model, found, quantile):
        parts.threshold.copy_(threshold)
