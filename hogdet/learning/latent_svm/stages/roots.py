"""The steps of latent SVM training (thesis 3.2 to 3.4)."""

import logging
from dataclasses import dataclass
from typing import Annotated, ClassVar

from hogdet.errors import HogdetError
from hogdet.learning.engine import Count, Fact, Positive, Range, chunks
from hogdet.learning.held_out.calibration import clear_best, nms_variants
from hogdet.learning.held_out.validation import held_out, images_scanned
from hogdet.learning.latent_svm import examples, mining
from hogdet.learning.latent_svm.cache import Cache
from hogdet.learning.latent_svm.fitting import COARSE_TOL, FINE_TOL, first_C, refit
from hogdet.learning.latent_svm.latent import Freedom
from hogdet.learning.latent_svm.state import LinearStage, State
from hogdet.learning.latent_svm.symmetry import settle_symmetry
from hogdet.models.checks import MAX_INTERVAL

log = logging.getLogger(__name__)

Interval = Annotated[int, Range(1, MAX_INTERVAL)]  # pyramid levels an octave

FEW_IMAGES_NEGATIVES = 2000  # a round over few images takes more from each, to collect about this many


@dataclass
class Initialise(LinearStage):
    """Train each root on the windows nearest its boxes, against `negatives` random ones."""

    needs: ClassVar = set()
    gives: ClassVar = {Fact.WEIGHTS, Fact.CACHE, Fact.MINED}
    negatives: Count = 2000
    interval: Interval = 5

    def __call__(self, state: State) -> None:
        self._add_positives(state)
        if empty := [c for c in state.model.components if not len(state.caches[c].slots(1))]:
            for label, name in enumerate(state.model.classes):
                if set(state.components(label)) <= set(empty):
                    raise HogdetError(f"no window fits any box of {name!r}; raise max_scale or lower window_area")
            for component in empty:
                del state.model.components[list(state.model.components).index(component)]
            self._add_positives(state)  # the other roots take over their boxes, and their shares of the cache
        for label in range(len(state.model.classes)):
            settle_symmetry(state, label)
        mining.add_random(state, self.negatives)
        for component, cache in state.caches.items():
            if not len(cache.slots(-1)):
                name = state.model.classes[component.label]
                raise HogdetError(f"found no background for {name!r}; add images without it, or set negatives=around")
        state.C = [state.settings.C or first_C(state, label) for label in range(len(state.model.classes))]
        refit(state)

    def _add_positives(self, state: State) -> None:
        """Each new cache gets, once and for all, its share of its class's negatives and room for every positive."""
        state.caches.clear()
        for component in state.model.components:
            label = component.label
            negatives = state.settings.cache_size // len(state.components(label))
            state.caches[component] = Cache(component, negatives, state.positives(label) * state.repeats(label))
        examples.relabel(state, "none", self.interval)

    def image_count(self, state: State) -> int:
        return super().image_count(state) + min(state.originals, mining.RANDOM_IMAGES)


@dataclass
class Relabel(LinearStage):
    """Move each positive to its best window, at `interval` levels an octave, and solve again.

    With `freedom="place"` each box stays with the root nearest to it in shape.
    """

    gives: ClassVar = {Fact.RELABELLED}
    freedom: Freedom = "all"
    interval: Interval = 5

    def __call__(self, state: State) -> None:
        examples.relabel(state, self.freedom, self.interval)
        refit(state)


@dataclass
class Mine(LinearStage):
    """Collect hard negatives from the next `images` images, or from all, solving whenever a cache fills up."""

    gives: ClassVar = {Fact.MINED}
    images: Count | None = None
    per_image: Count = 30
    interval: Interval = 4

    def __call__(self, state: State) -> None:
        sample_ids = [(state.cursor + n) % state.originals for n in range(self.image_count(state))]
        spare = min(cache.capacity for cache in state.caches.values()) // 4
        per_image = min(max(self.per_image, FEW_IMAGES_NEGATIVES // len(sample_ids)), spare)
        size = min(examples.CHUNK, spare // per_image)
        for chunk in chunks(sample_ids[state.mined :], size):
            if full := {component.label for component, c in state.caches.items() if c.room < size * per_image}:
                refit(state, sorted(full))
                state.save()
            mining.add_hard(state, chunk, per_image, self.interval)
            state.mined += len(chunk)
        state.mined = 0
        state.cursor += len(sample_ids)
        refit(state, tolerance=COARSE_TOL if self.images else FINE_TOL)

    def image_count(self, state: State) -> int:
        return min(self.images or state.originals, state.originals)


@dataclass
class ChooseC(LinearStage):
    """Try multiples of each class's C, solved as one batch, on up to `images` held-out images."""

    factors: tuple[Positive, ...] = (1, 0.25, 4)
    images: Count = 200

    def __call__(self, state: State) -> None:
        if state.settings.C or not (results := held_out(state, self.images, self.factors, interval=5)):
            return
        for label, category in enumerate(state.model.categories):
            aps = [max(result.ap(label, c) for c in nms_variants(state, category)) for result in results]
            best = clear_best(aps, results[0], category)
            state.early_ap[category.name] = aps[best]
            state.C[label] *= self.factors[best]
            log.info("  %s: C=%.2g, with held-out AP %.1f", category.name, state.C[label], aps[best])
            if best:
                refit(state, [label])

    def image_count(self, state: State) -> int:
        return 0 if state.settings.C else images_scanned(state, self.images)
