"""Putting windows into caches: as positives, as negatives, or again from their keys."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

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

R = TypeVar("R")
View = tuple[Component, bool]  # a component, and whether it is mirrored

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


def store(state: State, sign: int, found: list[Examples]) -> None:
    """Add every process's examples in the order of their keys, so that batches and ranks change nothing."""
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


def over_objects(
    state: State, function: Callable[[Objects, list[int]], list[R]], numbers: Sequence[int], interval: int
) -> list[R]:
    """All that `function(objects, sample numbers)` lists, over this process's share of the numbered samples."""

    def visit(batch: list[int], images: list[Tensor]) -> list[R]:
        objects = Objects.find(state.model, [state.samples[n] for n in batch], images, interval)
        return function(objects, batch) if objects else []

    return [item for items in state.map(visit, ranks.share(numbers)) for item in items]


def relabel(state: State, freedom: Freedom, interval: int) -> None:
    """Replace the positives by each box's best window."""
    before = {}
    for component, cache in state.caches.items():
        before[component] = cache.known(1), cache.duals.clone()
        cache.signs[cache.signs > 0] = 0

    def choose(objects: Objects, batch: list[int]) -> list[Examples]:
        return extract(objects.scan, objects.best(freedom, state.settings.latent_overlap), batch)

    for chunk in chunks(state.with_objects()):
        store(state, 1, over_objects(state, choose, chunk, interval))
    for component, (slots, duals) in before.items():  # positives that stayed keep their warm start
        cache = state.caches[component]
        stayed = [(slot, slots[key]) for key, slot in cache.known(1).items() if key in slots]
        new, old = torch.tensor(stayed, dtype=torch.int64).view(-1, 2).T
        cache.duals[new] = duals[old]


def revisit(state: State, components: Iterable[Component], place_parts: bool = False) -> None:
    """Extract the components' examples again from their keys, with parts as they were or placed afresh."""
    caches = {component: state.caches[component] for component in components}
    for interval in sorted({i for cache in caches.values() for i in cache.keys[cache.used(), INTERVAL].tolist()}):
        slots: dict[View, Tensor] = {}
        for component, cache in caches.items():
            used = cache.used()[cache.keys[cache.used(), INTERVAL] == interval]
            slots |= {(component, m): used[cache.keys[used, MIRRORED] == m] for m in component.orientations}
        _revisit(state, slots, interval, place_parts)


def _revisit(state: State, slots: dict[View, Tensor], interval: int, place_parts: bool) -> None:
    owners = {view: state.caches[view[0]].keys[mine, SAMPLE] for view, mine in slots.items()}

    def visit(batch: list[int], images: list[Tensor]) -> None:
        here = {view: slots[view][(own >= batch[0]) & (own <= batch[-1])] for view, own in owners.items()}
        here = {view: mine for view, mine in here.items() if len(mine)}
        keys = {view: state.caches[view[0]].keys[mine] for view, mine in here.items()}
        scan, windows = _find(state, keys, batch, images, interval)
        windows = scan.score(windows, cascade=False) if place_parts else windows
        for mine, (component, *example) in zip(here.values(), extract(scan, windows, batch), strict=True):
            state.caches[component].put(mine, *example)  # no two batches share a slot

    state.map(visit, torch.cat(list(owners.values())).unique().tolist())


def _find(
    state: State, keys: dict[View, Tensor], batch: list[int], images: list[Tensor], interval: int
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
