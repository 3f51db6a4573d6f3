"""The steps of latent SVM training (thesis 3.2 to 3.4). A recipe is a list of them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hogdet.learning import examples
from hogdet.learning.cache import MIRRORED
from hogdet.learning.fitting import FINE, ROUGH, refit
from hogdet.learning.latent import Freedom
from hogdet.learning.state import State
from hogdet.models import Component

CHUNK = 64  # images mined between looks at how full the caches are


class Stage:
    """Takes the training state and advances it."""

    def __call__(self, state: State) -> None:
        raise NotImplementedError

    def work(self, state: State) -> int:
        """About how many images it scans."""
        return len(examples.with_objects(state, state.in_use))


@dataclass
class Initialise(Stage):
    """Train on the windows nearest the boxes, against `negatives` random ones for each class."""

    negatives: int = 3000
    interval: int = 5

    def __call__(self, state: State) -> None:
        for component in state.model.components:
            state.new_cache(component)
        examples.relabel(state, "none", self.interval)
        for component in state.model.components:
            if component.symmetry == "pair":
                _face_one_way(state, component)
        numbers = state.in_use[:300]
        count = min(self.negatives, *(cache.room for cache in state.caches.values()))
        examples.mine(state, numbers[:count], max(count // len(numbers), 1), interval=2, random=True)
        refit(state)

    def work(self, state: State) -> int:
        return super().work(state) + len(state.in_use[:300])


def _face_one_way(state: State, component: Component, starts: int = 25) -> None:
    """Mirror some positives, by two-means in which each example and its mirror image are in different clusters."""
    cache = state.caches[component]
    slots = cache.slots(1)
    if not len(slots):
        return
    rows = cache.rows[slots]
    mirrored = state.model.features.flip(rows.view(-1, *component.root.shape)).flatten(1)
    lopsided = (rows[:4000].float() - mirrored[:4000]) / 255
    similarity = (lopsided @ lopsided.T).fill_diagonal_(0)
    sides: Tensor = similarity[:, :starts].sign()
    for _ in range(30):
        sides = (similarity @ sides + 1e-3 * sides).sign()
    direction = sides[:, (sides * (similarity @ sides)).sum(0).argmax()] @ lopsided
    turned = (
        torch.cat([(a.float() - b) @ direction for a, b in zip(rows.split(1000), mirrored.split(1000), strict=True)])
        < 0
    )
    cache.rows[slots[turned.cpu()]], cache.keys[slots[turned.cpu()], MIRRORED] = mirrored[turned], 1


@dataclass
class Relabel(Stage):
    """Move each positive to its best window and solve again, `rounds` times.

    With `freedom="place"` each box stays with the root nearest to it in shape.
    """

    rounds: int = 1
    freedom: Freedom = "all"
    interval: int = 5

    def __call__(self, state: State) -> None:
        for _ in range(self.rounds):
            examples.relabel(state, self.freedom, self.interval)
            refit(state)

    def work(self, state: State) -> int:
        return self.rounds * super().work(state)


@dataclass
class Mine(Stage):
    """Collect hard negatives from the next `images` images, or from all, solving whenever a cache fills up."""

    images: int | None = None
    per_image: int = 30
    interval: int = 4
    final: bool = False

    def __call__(self, state: State) -> None:
        numbers = state.in_use
        numbers = [numbers[(state.cursor + n) % len(numbers)] for n in range(self.work(state))]
        spare = min(cache.capacity for cache in state.caches.values()) // 4
        per_image = min(max(self.per_image, 2000 // len(numbers)), spare)
        chunk = min(CHUNK, spare // per_image)
        for start in range(0, len(numbers), chunk):
            refit(state, sorted({c.label for c, cache in state.caches.items() if cache.room < chunk * per_image}))
            examples.mine(state, numbers[start : start + chunk], per_image, self.interval)
        state.cursor += len(numbers)
        refit(state, tolerance=FINE if self.final else ROUGH)

    def work(self, state: State) -> int:
        return min(self.images or len(state.samples), len(state.in_use))
