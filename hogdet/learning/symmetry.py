"""Telling left from right (thesis 3.4)."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor

from hogdet.data.classes import positive_boxes
from hogdet.features import HOG
from hogdet.learning.cache import MIRRORED
from hogdet.learning.state import Run, State
from hogdet.models import Component
from hogdet.ops.patches import patches
from hogdet.ops.transfers import upload

log = logging.getLogger(__name__)

STARTS = 25
SAMPLE = 2000  # positives that the clustering looks at
PATCH, IMAGES, MOST_IN_IMAGE = (64, 64), 200, 10  # what it looks at where there are no roots
LOPSIDED = 0.1  # positives that share this much of their asymmetry face left or right
PAIR_BOXES = 100  # with fewer, folding makes better use of them
ONE_WAY = 0.97, 20  # a class in which this share of at least so many positives face one way is never mirrored


def settle_symmetry(state: State, label: int) -> None:
    """Choose a class's symmetry, unless it is set, and turn the positives of mirrored pairs to face one way."""
    components, symmetry = state.components(label), state.settings.symmetry
    if symmetry in ("folded", "none") or not state.model.can_mirror:
        return
    turned, shared = zip(*(_sides(state, component) for component in components), strict=True)
    if symmetry is None:
        versions, sided = state.versions(label), max(shared) > LOPSIDED or len(components) > 1
        paired = sided and sum(map(len, turned)) >= PAIR_BOXES * versions
        symmetry = "none" if _one_way(turned, shared, versions) else "pair" if paired else "folded"
        log.info("  %s: symmetry=%s", state.model.classes[label], symmetry)
    for component, some in zip(components, turned, strict=True):
        component.symmetry = symmetry
        if symmetry == "pair":
            cache = state.caches[component]
            slots = cache.slots(1)[some]
            index, cache.keys[slots, MIRRORED] = upload(slots, cache.rows.device), 1
            cache.rows.index_copy_(0, index, _mirrored(state, component, cache.rows[index]))


def may_mirror(state: Run, label: int) -> bool:
    """Whether the mirror image of a class's object is one too. It is for models and stages that have no roots."""
    if state.settings.symmetry:
        return state.settings.symmetry != "none"
    name = state.model.classes[label]

    def asymmetry(numbers: list[int], images: list[Tensor]) -> Tensor:
        boxes = [positive_boxes(state.samples[number], name)[:MOST_IN_IMAGE] for number in numbers]
        owners = torch.repeat_interleave(torch.tensor(list(map(len, boxes))))
        some = patches(images, owners, torch.cat(boxes), list(PATCH))
        return (HOG()(some) - HOG()(some.flip(3))).flatten(1)

    numbers = [n for n in range(state.originals) if len(positive_boxes(state.samples[n], name))][:IMAGES]
    rows = torch.cat(state.map(asymmetry, numbers))
    direction, shared = _direction(rows)
    return not _one_way([rows @ direction < 0], [shared])


def _one_way(turned: Sequence[Tensor], shared: Sequence[float], versions: int = 1) -> bool:
    """Given the `_sides` of each group of positives, each of which is there in so many versions."""
    count = sum(map(len, turned))
    agreeing = sum(max(int(some.sum()), int((~some).sum())) for some in turned) / count
    return max(shared) > LOPSIDED and agreeing >= ONE_WAY[0] and count >= ONE_WAY[1] * versions


def _mirrored(state: State, component: Component, rows: Tensor) -> Tensor:
    return state.model.features.flip(rows.view(-1, *component.root.shape)).flatten(1)


def _sides(state: State, component: Component) -> tuple[Tensor, float]:
    """Which positives face the other way, and the share of their asymmetry that this explains."""
    cache = state.caches[component]

    def asymmetry(slots: Tensor) -> Tensor:
        rows = cache.rows[upload(slots, cache.rows.device)]
        return (rows.float() - _mirrored(state, component, rows)) / 255

    direction, shared = _direction(asymmetry(cache.slots(1)[: min(SAMPLE, 2**24 // cache.rows.shape[1])]))
    return torch.cat([asymmetry(slots) @ direction < 0 for slots in cache.slots(1).split(500)]).cpu(), shared


def _direction(sample: Tensor) -> tuple[Tensor, float]:
    """Two-means of examples less their mirror images, in which each and its image are in different clusters."""
    similarity = sample @ sample.T
    own = similarity.diagonal().mean().clamp(min=1e-9)
    sides = similarity[:, :STARTS].sign()
    for _ in range(30):
        sides = (similarity @ sides).sign()
    agreement = (sides * (similarity.fill_diagonal_(0) @ sides)).sum(0) / max(len(sample) * (len(sample) - 1), 1)
    return sides.index_select(1, agreement.argmax()[None])[:, 0] @ sample, float(agreement.max() / own)
