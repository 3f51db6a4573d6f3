"""Putting windows into caches: as positives, as negatives, or again from their keys."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogdet.learning.cache import INTERVAL, MIRRORED, MOVES, SAMPLE, STEP, X, Y, keys_of
from hogdet.learning.latent import Freedom, Objects
from hogdet.learning.state import State
from hogdet.models import Component
from hogdet.models.scan import Scan, Windows
from hogdet.models.vectors import vectors
from hogdet.ops import ranks

CHUNK = 64  # images whose examples are stored together


class Examples(NamedTuple):
    component: Component
    keys: Tensor
    rows: Tensor
    extras: Tensor


def chunks(numbers: Sequence[int], size: int = CHUNK) -> Iterator[Sequence[int]]:
    return (numbers[start : start + size] for start in range(0, len(numbers), size))


def extract(scan: Scan, windows: list[Windows], numbers: list[int]) -> list[Examples]:
    """The examples under scored windows, given the sample number of each of the scan's images."""
    windows = [w for w in windows if len(w)]
    found = vectors(scan, windows) if windows else []
    return [Examples(w.component, keys_of(scan, w, numbers), *v) for w, v in zip(windows, found, strict=True)]


def store(state: State, sign: int, found: Iterable[Examples]) -> None:
    """Add every process's examples in the order of their keys, so that batches and ranks change nothing."""
    found = list(found)
    for component, cache in state.caches.items():
        mine = [examples for examples in found if examples.component is component]
        keys = ranks.pool([examples.keys for examples in mine], cache.keys)
        rows = ranks.pool([examples.rows for examples in mine], cache.rows)
        extras = ranks.pool([examples.extras for examples in mine], cache.extras)
        if keys:
            order = torch.from_numpy(np.lexsort(torch.cat(keys).numpy().T[::-1]))
            slots = cache.claim(sign, len(order))[order.argsort()]
            for piece in zip(slots.split([len(some) for some in keys]), keys, rows, extras, strict=True):
                cache.put(*piece)


def objects_in(state: State, numbers: Sequence[int], interval: int) -> Iterator[tuple[Objects, list[int]]]:
    """The objects in this process's share of the numbered samples, a batch at a time."""
    for batch, images in state.batches(ranks.share(numbers)):
        if objects := Objects.find(state.model, [state.samples[n] for n in batch], images, interval):
            yield objects, batch


def relabel(state: State, freedom: Freedom, interval: int) -> None:
    """Replace the positives by each box's best window."""
    before = {}
    for component, cache in state.caches.items():
        before[component] = cache.known(1), cache.duals.clone()
        cache.signs[cache.signs > 0] = 0
    for chunk in chunks(state.with_objects()):
        batches = objects_in(state, chunk, interval)
        store(state, 1, (e for objects, batch in batches for e in extract(objects.scan, objects.best(freedom), batch)))
    for component, (slots, duals) in before.items():  # positives that stayed keep their warm start
        cache = state.caches[component]
        stayed = [(slot, slots[key]) for key, slot in cache.known(1).items() if key in slots]
        new, old = torch.tensor(stayed, dtype=torch.int64).view(-1, 2).T
        cache.duals[new] = duals[old]


def revisit(state: State, components: Iterable[Component], place_parts: bool = False) -> None:
    """Extract the components' examples again from their keys, with parts as they were or placed afresh."""
    caches = {component: state.caches[component] for component in components}
    for interval in sorted({i for cache in caches.values() for i in cache.keys[cache.signs != 0, INTERVAL].tolist()}):
        slots = {
            (component, mirrored): (
                (cache.signs != 0) & (cache.keys[:, INTERVAL] == interval) & (cache.keys[:, MIRRORED] == mirrored)
            ).nonzero()[:, 0]
            for component, cache in caches.items()
            for mirrored in component.orientations
        }
        owners = {view: caches[view[0]].keys[mine, SAMPLE] for view, mine in slots.items()}
        for batch, images in state.batches(torch.cat(list(owners.values())).unique().tolist()):
            here = {view: slots[view][(own >= batch[0]) & (own <= batch[-1])] for view, own in owners.items()}
            here = {view: mine for view, mine in here.items() if len(mine)}
            keys = {view: caches[view[0]].keys[mine] for view, mine in here.items()}
            scan, windows = _find(state, keys, batch, images, interval)
            windows = scan.score(windows, cascade=False) if place_parts else windows
            for mine, (component, *example) in zip(here.values(), extract(scan, windows, batch), strict=True):
                caches[component].put(mine, *example)


def _find(
    state: State, keys: dict[tuple[Component, bool], Tensor], batch: list[int], images: list[Tensor], interval: int
) -> tuple[Scan, list[Windows]]:
    """A scan of just the levels that the keys name, and their windows in it."""
    levels: dict[tuple[int, int], int] = {}
    grids = [
        [levels.setdefault((batch.index(n), step), len(levels)) for n, step in some[:, [SAMPLE, STEP]].tolist()]
        for some in keys.values()
    ]
    scan, windows = Scan(state.model, images, list(levels), interval), []
    for (view, some), theirs in zip(keys.items(), grids, strict=True):
        some = some.to(state.model.device, torch.int64)
        windows.append(replace(scan.at(*view, some.new_tensor(theirs), some[:, [Y, X]]), moves=some[:, MOVES:]))
    return scan, windows
