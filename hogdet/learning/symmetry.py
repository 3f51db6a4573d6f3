"""Telling left from right (thesis 3.4)."""

import logging

import torch
from torch import Tensor

from hogdet.learning.cache import MIRRORED
from hogdet.learning.state import State
from hogdet.models import Component

log = logging.getLogger(__name__)

STARTS = 25
SAMPLE = 2000  # positives that the clustering looks at
LOPSIDED = 0.1  # positives that share this much of their asymmetry face left or right
PAIR_BOXES = 100  # with fewer, folding makes better use of them
ONE_WAY = 0.97, 20  # a class in which this share of at least so many positives face one way is never mirrored


def settle_symmetry(state: State, label: int) -> None:
    """Choose a class's symmetry, unless it is set, and turn the positives of mirrored pairs to face one way."""
    components, symmetry = state.components(label), state.settings.symmetry
    if symmetry in ("folded", "none") or not state.model.can_mirror:
        return
    turned, shared = zip(*(_sides(state, component) for component in components), strict=True)
    count = sum(map(len, turned))
    agreeing = sum(max(int(some.sum()), int((~some).sum())) for some in turned) / count
    if symmetry is None:
        lopsided = max(shared) > LOPSIDED
        one_way = lopsided and agreeing >= ONE_WAY[0] and count >= ONE_WAY[1]
        paired = count >= PAIR_BOXES and (lopsided or len(components) > 1)
        symmetry = "none" if one_way else "pair" if paired else "folded"
        log.info("  %s: symmetry=%s", state.model.classes[label], symmetry)
    for component, some in zip(components, turned, strict=True):
        component.symmetry = symmetry
        if symmetry == "pair":
            cache = state.caches[component]
            slots = cache.slots(1)[some]
            cache.rows[slots], cache.keys[slots, MIRRORED] = _mirrored(state, component, cache.rows[slots]), 1


def _mirrored(state: State, component: Component, rows: Tensor) -> Tensor:
    return state.model.features.flip(rows.view(-1, *component.root.shape)).flatten(1)


def _sides(state: State, component: Component) -> tuple[Tensor, float]:
    """Which positives face the other way, and the share of their asymmetry that this explains.

    It is two-means in which each example and its mirror image are in different clusters.
    """
    cache = state.caches[component]

    def asymmetry(slots: Tensor) -> Tensor:
        return (cache.rows[slots].float() - _mirrored(state, component, cache.rows[slots])) / 255

    sample = asymmetry(cache.slots(1)[: min(SAMPLE, 2**24 // cache.rows.shape[1])])
    similarity = sample @ sample.T
    own = similarity.diagonal().mean().clamp(min=1e-9)
    sides = similarity[:, :STARTS].sign()
    for _ in range(30):
        sides = (similarity @ sides).sign()
    agreement = (sides * (similarity.fill_diagonal_(0) @ sides)).sum(0) / max(len(sample) * (len(sample) - 1), 1)
    direction = sides[:, agreement.argmax()] @ sample
    turned = torch.cat([asymmetry(slots) @ direction < 0 for slots in cache.slots(1).split(500)])
    return turned.cpu(), float(agreement.max() / own)
