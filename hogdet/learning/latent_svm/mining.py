"""Choosing negatives: at random to begin with, and then the hardest (thesis 3.2.1)."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from hogdet.learning.engine import chunks
from hogdet.learning.engine.background import Truth
from hogdet.learning.latent_svm.examples import CHUNK, Examples, extract, keys_of, store
from hogdet.learning.latent_svm.state import State
from hogdet.models.linear.scan import Scan
from hogdet.models.linear.windows import Windows
from hogdet.ops.ranking import topk_per_group
from hogdet.ops.tables import values_of
from hogdet.ops.transfers import upload
from hogdet.runtime import ranks

HARD_NEGATIVE_MARGIN = -1.002  # a negative above this margin can change the solution
RANDOM_IMAGES, RANDOM_INTERVAL = 200, 2


def add_hard(state: State, sample_ids: Sequence[int], per_image: int, interval: int) -> None:
    """Add each image's hardest new negatives, at most `per_image` for each class. The caches must have room."""
    known = {component: cache.known(-1) for component, cache in state.caches.items()}
    classes = len(state.model.classes)

    def choose(scan: Scan, batch: list[int]) -> Windows:
        windows = state.model.components(scan, floor=HARD_NEGATIVE_MARGIN)
        windows = windows.where(windows.score > HARD_NEGATIVE_MARGIN)
        groups = scan.views.labels[windows.view].add_(scan.image[windows.grid], alpha=classes)
        hard = _highest_background(state, scan, batch, windows, groups, len(batch) * classes, 3 * per_image)
        rows = hard.nonzero()[:, 0]
        windows, groups = windows.take(rows), groups.index_select(0, rows)
        cached = np.zeros(len(rows), bool)
        for (component, _), places, keys in keys_of(scan, windows, batch):
            cached[places] = [key.tobytes() in known[component] for key in keys]
        scores = windows.score.masked_fill(upload(cached, scan.device), -math.inf)
        return windows.where(topk_per_group(scores, groups, len(batch) * classes, per_image))

    _add(state, choose, sample_ids, interval)


def add_random(state: State, count: int) -> None:
    """Add about `count` background windows to each cache."""
    count = min(count, *(cache.room // 2 for cache in state.caches.values()))
    sample_ids = range(min(RANDOM_IMAGES, count, state.originals))
    per_image = count // len(sample_ids)

    def choose(scan: Scan, batch: list[int]) -> Windows:
        windows = _draw(state, scan, batch, 8 * per_image)
        views = len(scan.views)
        groups = windows.view.add(scan.image[windows.grid], alpha=views)
        return windows.where(_highest_background(state, scan, batch, windows, groups, len(batch) * views, per_image))

    for chunk in chunks(sample_ids, CHUNK):
        _add(state, choose, chunk, RANDOM_INTERVAL)


def _add(state: State, choose: Callable[[Scan, list[int]], Windows], sample_ids: Sequence[int], interval: int) -> None:
    def visit(batch: list[int], images: list[Tensor]) -> list[Examples]:
        if not len(levels := Scan.all_levels(state.model, images, interval)):
            return []
        scan = Scan(state.model, images, levels, interval)
        return extract(scan, choose(scan, batch), batch)

    store(state, -1, [examples for found in state.map(visit, ranks.shard(sample_ids)) for examples in found])


def _draw(state: State, scan: Scan, batch: list[int], count: int) -> Windows:
    """Up to `count` unmirrored windows of each component in each image, in a random order and with equal scores."""
    drawn = []
    edges = np.c_[np.zeros(len(scan.views), int), scan.scanned.cumsum(1)]
    grids = scan.levels[:, 0].searchsorted(np.arange(len(batch) + 1))
    for view in np.flatnonzero([not mirrored for _, mirrored in scan.views]):
        for number, first, end in zip(batch, edges[view, grids], edges[view, grids[1:]], strict=False):
            places = first + torch.randperm(end - first, generator=state.generator("negatives", number))[:count].numpy()
            grid = edges[view].searchsorted(places, "right") - 1
            drawn.append([np.full_like(grid, view), grid, places - edges[view, grid]])
    views, grid, cell = np.concatenate(drawn, 1)
    windows = scan.at(views, grid, np.stack(np.divmod(cell, values_of(scan.layout.grids)[grid, 5]), 1))
    return windows._replace(score=torch.zeros_like(windows.score))


def _highest_background(
    state: State, scan: Scan, batch: list[int], windows: Windows, groups: Tensor, count: int, k: int
) -> Tensor:
    """bool `[N]` the `k` highest-scoring windows that may serve as negatives, in each of `count` groups."""
    truth = Truth([state.samples[number] for number in batch], state.model.classes, scan.device)
    images, labels = scan.image.index_select(0, windows.grid), scan.views.labels.index_select(0, windows.view)
    allowed = truth.is_background(images, labels, *scan.boxes(windows), state.settings.negatives)
    return topk_per_group(windows.score.masked_fill(~allowed, -math.inf), groups, count, k)
