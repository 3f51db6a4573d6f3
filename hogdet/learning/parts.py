"""Giving roots their parts (thesis 3.3.2, stage III)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.learning import examples
from hogdet.learning.cache import MOVES
from hogdet.learning.fitting import refit
from hogdet.learning.stages import Stage
from hogdet.learning.state import State
from hogdet.models import Component, Parts
from hogdet.ops.filters import SPAN

FIRST_COSTS = [0.01, 0.0, 0.01, 0.0]
AT_REST = SPAN**2 // 2


@dataclass
class AddParts(Stage):
    """Add `settings.parts` parts of `size` half cells, and train them at rest on the cache before they move."""

    size: int = 6

    def __call__(self, state: State) -> None:
        model = state.model
        if not state.settings.parts:
            return
        for component in model.components:
            size = min(self.size, 2 * component.size[0]), min(self.size, 2 * component.size[1])
            anchors = _anchors(component, state.settings.parts, size, model.features.dim)
            filters = component.root.new_zeros(len(anchors), *size, model.part_features.depth)
            component.parts = Parts(filters, filters.new_zeros(len(anchors), 4), anchors)
            old = state.caches[component]
            cache = state.new_cache(component)
            cache.keys[:, :MOVES], cache.keys[:, MOVES:] = old.keys, AT_REST
            cache.signs, cache.duals = old.signs * ((old.signs > 0) | (old.duals.cpu() > 0)), old.duals
        examples.revisit(state)
        refit(state)
        for component in model.components:
            component.parts.costs[:] = component.root.new_tensor(FIRST_COSTS)
        examples.revisit(state, place_parts=True)
        refit(state)

    def work(self, state: State) -> int:
        return 4 * len(state.in_use) if state.settings.parts else 0


def _anchors(component: Component, count: int, size: tuple[int, int], dim: int) -> Tensor:
    """Greedily cover the positive energy of the doubled root. A folded root's parts come in mirrored pairs."""
    energy = component.root[..., :dim].relu().square().sum(2)[None, None]
    energy = F.interpolate(energy, scale_factor=2, mode="bilinear")[0]
    folded, first, second = component.symmetry == "folded", [], []
    for _ in range(-(-count // 2) if folded else count):
        covered = F.avg_pool2d(energy, size, stride=1)[0]
        y, x = divmod(int(covered.argmax()), covered.shape[1])
        first.append((y, x))
        if folded:
            second.append((y, covered.shape[1] - 1 - x))
        for top, left in first[-1:] + second[-1:]:
            energy[0, top : top + size[0], left : left + size[1]] *= 0.1
    return torch.tensor(first + second[::-1], device=energy.device)
