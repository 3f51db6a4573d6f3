"""Filling caches: with positives, with mined negatives, or again from keys."""

from dataclasses import replace

import torch
from torch import Tensor

from hogdet.learning.cache import INTERVAL, MIRRORED, MOVES, SAMPLE, STEP, X, Y, keys_of
from hogdet.learning.latent import Freedom, Objects, best_in_groups
from hogdet.learning.shapes import of_class
from hogdet.learning.state import State
from hogdet.models import Component
from hogdet.models.scan import Scan, Windows
from hogdet.ops.boxes import area, intersection, iou

HARD = -1.002  # a negative above this margin can change the solution
BACKGROUND_OVERLAP = 0.3  # a window is background only if it overlaps every box of its class by less
NEGATIVES = ("around", "touching", "elsewhere")

Found = list[tuple[Component, Tensor, tuple[Tensor, Tensor]]]  # keys and vectors


def with_objects(state: State, numbers: list[int]) -> list[int]:
    return [n for n in numbers if not set(state.samples[n].labels).isdisjoint(state.model.classes)]


def _extract(scan: Scan, windows: list[Windows], numbers: list[int]) -> Found:
    windows, samples = [w for w in windows if len(w)], scan.image.new_tensor(numbers)
    vectors = scan.vectors(windows) if windows else []
    return [(w.component, keys_of(scan, w, samples), v) for w, v in zip(windows, vectors, strict=True)]


def _store(state: State, sign: int, found: Found) -> None:
    """Add examples image by image, so that their slots do not depend on how the images were batched."""
    for component in dict.fromkeys(component for component, *_ in found):
        pieces = [(keys, *vectors) for owner, keys, vectors in found if owner is component]
        keys, rows, extras = (
            torch.cat(column) if len(column) > 1 else column[0] for column in zip(*pieces, strict=True)
        )
        state.caches[component].add(sign, keys, (rows, extras))


def relabel(state: State, freedom: Freedom, interval: int) -> None:
    """Replace the positives by each box's best window."""
    before = {}
    for component, cache in state.caches.items():
        before[component] = cache.known(1), cache.duals.clone()
        cache.signs[cache.signs > 0] = 0
    for numbers, images in state.batches(with_objects(state, state.in_use)):
        objects = Objects(state.model, [state.samples[n] for n in numbers], images, interval)
        if objects.scan is not None:
            _store(state, 1, _extract(objects.scan, objects.best(freedom), numbers))
    for component, (slots, duals) in before.items():  # positives that stayed keep their warm start
        cache = state.caches[component]
        stayed = [(slot, slots[key]) for key, slot in cache.known(1).items() if key in slots]
        new, old = torch.tensor(stayed, dtype=torch.int64).view(-1, 2).T
        cache.duals[new] = duals[old]


def _background(state: State, scan: Scan, windows: Windows, numbers: list[int]) -> Windows:
    """The windows that may serve as negatives."""
    name, rule = state.model.classes[windows.component.label], state.settings.negatives
    samples = [(image, state.samples[n]) for image, n in enumerate(numbers) if name in state.samples[n].labels]
    if not samples or not len(windows):
        return windows
    images, boxes = scan.image[windows.grids], scan.boxes(windows)
    allowed = torch.ones_like(images, dtype=torch.bool)
    for image, sample in samples:
        mine = of_class(sample, name)
        truth, crowd = sample.boxes[mine].to(boxes.device), sample.crowd[mine].to(boxes.device)
        for rows in (images == image).nonzero()[:, 0].split(2**22 // len(truth) + 1):
            whole, seen = boxes[rows, None], scan.clip(windows[rows], boxes[rows])[:, None]
            overlap = torch.maximum(iou(whole, truth), iou(seen, truth))
            overlap = torch.where(crowd, intersection(seen, truth) / area(seen), overlap).amax(1)
            near = {"around": overlap >= 0, "touching": overlap > 0, "elsewhere": overlap < 0}[rule]
            allowed[rows] = near & (overlap < BACKGROUND_OVERLAP)
    return windows[allowed]


def _hardest(scan: Scan, windows: list[Windows], count: int) -> list[Windows]:
    """Each image's `count` highest-scoring windows of each class."""
    groups = [scan.image[w.grids] * len(scan.model.classes) + w.component.label for w in windows]
    chosen = best_in_groups(torch.cat([w.scores for w in windows]), torch.cat(groups), count)
    return [w[mine] for w, mine in zip(windows, chosen.split([len(w) for w in windows]), strict=True)]


def _unknown(scan: Scan, windows: Windows, numbers: list[int], known: dict[bytes, int]) -> Windows:
    keys = keys_of(scan, windows, scan.image.new_tensor(numbers)).numpy()
    return windows[windows.grids.new_tensor([key.tobytes() not in known for key in keys], dtype=torch.bool)]


def _at_random(state: State, scan: Scan, windows: Windows, numbers: list[int], count: int) -> Windows:
    """About `count` windows from each image, with scores that are random too."""
    images, scores = scan.image[windows.grids], torch.zeros(len(windows), device=windows.grids.device)
    # Sorted by image, level and cell, the windows of an image are in the same order in any batch.
    order = (windows.grids.long() * 2**32 + windows.centres).argsort()
    draws = [torch.rand(int((images == i).sum()), generator=state.generator(n)) for i, n in enumerate(numbers)]
    scores[order] = torch.cat([(1 - draw * len(draw) / (4 * count)) for draw in draws]).to(scores)
    return replace(windows, scores=scores)[scores > 0]


def mine(state: State, numbers: list[int], per_image: int, interval: int, random: bool = False) -> None:
    """Add each image's hardest new negatives, at most `per_image` for each class. The caches must have room."""
    known = {component: cache.known(-1) for component, cache in state.caches.items()}
    for batch, images in state.batches(numbers):
        levels = Scan.all_levels(state.model, images, interval)
        if not levels:
            continue
        scan = Scan(state.model, images, levels, interval)
        if random:
            windows = [_at_random(state, scan, w, batch, per_image) for w in scan.everywhere() if not w.mirrored]
        else:
            windows = [w[w.scores > HARD] for w in scan.score(scan.everywhere())]
        windows = _hardest(scan, [_background(state, scan, w, batch) for w in windows], 3 * per_image)
        windows = _hardest(scan, [_unknown(scan, w, batch, known[w.component]) for w in windows], per_image)
        _store(state, -1, _extract(scan, windows, batch))


def revisit(state: State, place_parts: bool = False) -> None:
    """Extract every cached example again from its key, with its parts as they were or placed afresh."""
    for interval in sorted({i for c in state.caches.values() for i in c.keys[c.signs != 0, INTERVAL].tolist()}):
        slots = {
            c: ((cache.signs != 0) & (cache.keys[:, INTERVAL] == interval)).nonzero()[:, 0]
            for c, cache in state.caches.items()
        }
        keys = {c: state.caches[c].keys[mine].long() for c, mine in slots.items()}
        numbers = torch.cat([mine[:, SAMPLE] for mine in keys.values()]).unique().tolist()
        for batch, images in state.batches(numbers):
            here = {c: (k[:, SAMPLE] >= batch[0]) & (k[:, SAMPLE] <= batch[-1]) for c, k in keys.items()}
            groups = [
                (c, mirrored, slots[c][chosen], keys[c][chosen])
                for c in keys
                for mirrored in c.orientations
                if (chosen := here[c] & (keys[c][:, MIRRORED] == mirrored)).any()
            ]
            pairs = [[(batch.index(n), step) for n, step in k[:, [SAMPLE, STEP]].tolist()] for *_, k in groups]
            grids = {pair: grid for grid, pair in enumerate(sorted({pair for some in pairs for pair in some}))}
            scan, windows = Scan(state.model, images, list(grids), interval), []
            for (component, mirrored, _, k), some in zip(groups, pairs, strict=True):
                k = k.to(state.model.device)
                found = scan.at(component, mirrored, k.new_tensor([grids[pair] for pair in some]), k[:, [Y, X]])
                windows.append(replace(found, moves=k[:, MOVES:]))
            if place_parts:
                windows = scan.score(windows, cascade=False)
            for (_, _, mine, _), (component, *example) in zip(groups, _extract(scan, windows, batch), strict=True):
                state.caches[component].put(mine, *example)
