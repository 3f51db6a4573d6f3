"""Choosing negatives: at random to begin with, and then the hardest (thesis 3.2.1)."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.data.classes import of_class
from hogdet.learning.cache import keys_of
from hogdet.learning.examples import Examples, chunks, extract, store
from hogdet.learning.state import State
from hogdet.models.postprocess import best_in_groups
from hogdet.models.scan import Scan, Windows
from hogdet.ops import ranks
from hogdet.ops.boxes import area, intersection, iou

HARD = -1.002  # a negative above this margin can change the solution
BACKGROUND_OVERLAP = 0.3  # a window is background only if it overlaps every box of its class by less
RANDOM_IMAGES, RANDOM_INTERVAL = 200, 2


def add_hard(state: State, numbers: Sequence[int], per_image: int, interval: int) -> None:
    """Add each image's hardest new negatives, at most `per_image` for each class. The caches must have room."""
    known = {component: cache.known(-1) for component, cache in state.caches.items()}

    def unknown(scan: Scan, windows: Windows, batch: list[int]) -> Windows:
        new = [key.tobytes() not in known[windows.component] for key in keys_of(scan, windows, batch).numpy()]
        return windows[windows.grids.new_tensor(new, dtype=torch.bool)]

    def choose(scan: Scan, batch: list[int]) -> list[Windows]:
        windows = [_background(state, scan, w[w.scores > HARD], batch) for w in scan.score(scan.everywhere())]
        windows = [unknown(scan, w, batch) if len(w) else w for w in _highest(scan, windows, 3 * per_image)]
        return _highest(scan, windows, per_image)

    _add(state, choose, numbers, interval)


def add_random(state: State, count: int) -> None:
    """Add about `count` background windows to each cache."""
    count = min(count, *(cache.room // 2 for cache in state.caches.values()))
    numbers = range(min(RANDOM_IMAGES, count, state.originals))
    per_image = count // len(numbers)

    def choose(scan: Scan, batch: list[int]) -> list[Windows]:
        drawn = [_draw(state, scan, w, batch, 8 * per_image) for w in scan.everywhere() if not w.mirrored]
        return [_highest(scan, [_background(state, scan, w, batch)], per_image)[0] for w in drawn]

    for chunk in chunks(numbers):
        _add(state, choose, chunk, RANDOM_INTERVAL)


def _add(
    state: State, choose: Callable[[Scan, list[int]], list[Windows]], numbers: Sequence[int], interval: int
) -> None:
    def visit(batch: list[int], images: list[Tensor]) -> list[Examples]:
        if not (levels := Scan.all_levels(state.model, images, interval)):
            return []
        scan = Scan(state.model, images, levels, interval)
        return extract(scan, choose(scan, batch), batch)

    store(state, -1, [examples for found in state.map(visit, ranks.share(numbers)) for examples in found])


def _draw(state: State, scan: Scan, windows: Windows, batch: list[int], count: int) -> Windows:
    """Up to `count` windows of each image, with random scores."""
    order = windows.grids.argsort(stable=True)  # by image, level and cell, which is the same in any batch
    sizes = scan.image[windows.grids].bincount(minlength=len(batch)).tolist()
    draws = [torch.randperm(size, generator=state.generator(n)) for n, size in zip(batch, sizes, strict=True)]
    places = torch.cat(draws).to(order.device)
    return replace(windows[order[places < count]], scores=places[places < count].float())


def _background(state: State, scan: Scan, windows: Windows, batch: list[int]) -> Windows:
    """The windows that may serve as negatives."""
    name = state.model.classes[windows.component.label]
    samples = [(image, state.samples[n]) for image, n in enumerate(batch) if name in state.samples[n].labels]
    if not samples or not len(windows):
        return windows
    images, boxes = scan.image[windows.grids], scan.boxes(windows)
    clipped, allowed = scan.clip(windows, boxes), torch.ones_like(images, dtype=torch.bool)
    for image, sample in samples:
        rows = (images == image).nonzero()[:, 0]
        allowed[rows] = is_background(sample, name, boxes[rows], clipped[rows], state.settings.negatives)
    return windows[allowed]


def is_background(sample: Sample, name: str, boxes: Tensor, clipped: Tensor, rule: str) -> Tensor:
    """Which of `[N, 4]` boxes, given also as `clipped` to the image, may serve as negatives of a class."""
    if name not in sample.labels:
        return torch.ones_like(boxes[:, 0], dtype=torch.bool)
    mine, allowed = of_class(sample, name), []
    truth, crowd = sample.boxes[mine].to(boxes.device), sample.crowd[mine].to(boxes.device)
    for whole, seen in zip(*(some[:, None].split(2**20 // len(truth) + 1) for some in (boxes, clipped)), strict=True):
        overlap = torch.maximum(iou(whole, truth), iou(seen, truth))
        overlap = torch.where(crowd, intersection(seen, truth) / area(seen), overlap).amax(1)
        allowed.append((overlap < BACKGROUND_OVERLAP) & (overlap > 0 if rule == "touching" else rule == "around"))
    return torch.cat(allowed)


def _highest(scan: Scan, windows: list[Windows], count: int) -> list[Windows]:
    """Each image's `count` highest-scoring windows of each class."""
    groups = [scan.image[w.grids] * len(scan.model.classes) + w.component.label for w in windows]
    masks = best_in_groups([w.scores for w in windows], groups, count)
    return [w[mask] for w, mask in zip(windows, masks, strict=True)]
