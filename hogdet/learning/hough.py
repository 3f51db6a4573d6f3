"""Learning an implicit shape model: a codebook, and then where on an object each word is seen."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.data import Sample
from hogdet.data.classes import positive_boxes
from hogdet.errors import HogdetError
from hogdet.features.sift import CELL, LENGTH, nearest_words, reflect
from hogdet.learning.clustering import visual_words
from hogdet.learning.settings import Settings
from hogdet.learning.shapes import box_sizes, category_of, typical_box
from hogdet.learning.state import Run, Stage
from hogdet.learning.symmetry import may_mirror
from hogdet.models.checks import MAX_SIDE
from hogdet.models.hough import MATCHES, Hough, Points, Votes, blur
from hogdet.ops import ranks
from hogdet.ops.boxes import centres_and_sizes

UNSEEN = 20  # sightings of each word that are assumed, all on background
_TABLES = {"seen": 3, "sightings": 7}  # rows of (sample, word, count), and (sample, label, object, word, step, y, x)


def blank_hough(samples: list[Sample], classes: list[str], settings: Settings) -> Hough:
    categories, votes = [], []
    for name in classes:
        sizes = box_sizes(samples, name)
        box = typical_box(sizes / settings.cell, settings)
        if max(box) > MAX_SIDE:
            raise HogdetError(f"{name!r} would span over {MAX_SIDE * settings.cell} pixels; lower window_area")
        categories.append(category_of(name, math.prod(box) * settings.cell**2 / sizes.prod(1), settings))
        cells = [side * settings.cell / CELL for side in box]
        votes.append(Votes(cells, torch.zeros(1, 0, 3, dtype=torch.int8), torch.zeros(1, 0)))
    return Hough(categories, torch.zeros(1, LENGTH, dtype=torch.uint8), votes, max(settings.interval, 2))


@dataclass
class LearnWords(Stage):
    """Cluster the interest points on the objects of up to `images` images into `words` words."""

    trains: ClassVar = Hough
    words: int = 600
    images: int = 600

    def __call__(self, state: Run) -> None:
        model: Hough = state.model

        def on_objects(number: int, image: Tensor) -> Tensor:
            points = model.points(image)
            rows = [_sightings(model, label, state.samples[number], points)[0] for label in range(len(model.votes))]
            return points.descriptors[torch.cat(rows)].byte()

        descriptors = torch.cat(state.each(on_objects, state.with_objects()[: self.images]))
        if not len(descriptors):
            raise HogdetError("found no interest points on the objects; raise max_scale or window_area")
        count = min(self.words, len(descriptors) // 5 + 1)
        model.words = visual_words(descriptors, reflect, count, state.generator(-1))
        for votes in model.votes:
            votes.offsets, votes.shares = votes.offsets[:1].expand(count, -1, -1), votes.shares[:1].expand(count, -1)


@dataclass
class LearnVotes(Stage):
    """Count each word on the objects and anywhere in up to `images` images, and keep its likeliest `offsets`."""

    trains: ClassVar = Hough
    offsets: int = 48
    images: int = 2000

    def __call__(self, state: Run) -> None:
        numbers = sorted({*range(min(self.images, state.originals)), *state.with_objects()[: self.images]})
        mirrors = [may_mirror(state, label) for label in range(len(state.model.classes))]
        found = state.each(partial(_count, state, mirrors), ranks.share(numbers))
        for name, width in _TABLES.items():
            like = torch.zeros(0, width, dtype=torch.int64, device=state.model.device)
            state.kept[name] = torch.cat(ranks.pool([tables[name] for tables in found], like))
        state.model.votes = self._without(state, []).votes

    def install(self, state: Run) -> None:
        state.without = partial(self._without, state)

    def work(self, state: Run) -> int:
        return min(self.images, len(state.samples))

    def _without(self, state: Run, left_out: list[int]) -> Hough:
        model, origins = state.model, torch.tensor(state.origins, device=state.model.device)
        used = ~torch.isin(origins, origins.new_tensor(left_out))
        seen, sightings = (rows[used[rows[:, 0]]] for rows in (state.kept[n].to(model.device) for n in _TABLES))
        totals = torch.full((len(model.words),), UNSEEN, device=model.device).index_add_(0, seen[:, 1], seen[:, 2])
        mine = [sightings[sightings[:, 1] == label, 2:] for label in range(len(model.votes))]
        votes = [self._votes(*pair, totals) for pair in zip(model.votes, mine, strict=True)]
        return Hough(model.categories, model.words, votes, model.interval).to(model.device)

    def _votes(self, blank: Votes, sightings: Tensor, totals: Tensor) -> Votes:
        """`sightings` are rows of (object, word, step, y, x)."""
        reach = sightings.new_tensor(blank.reach)
        shape = [len(totals), *(2 * reach + 1).tolist()]
        places = sightings[:, 1], *(sightings[:, 2:] + reach).unbind(1)
        counts = totals.new_zeros(shape).index_put_(places, totals.new_ones(()), accumulate=True).float()
        best = blur(counts).flatten(1).add_(counts.flatten(1)).topk(min(self.offsets, counts[0].numel())).indices
        kept = counts.flatten(1).gather(1, best)
        pruned = torch.zeros_like(counts).flatten(1).scatter_(1, best, kept).view(shape)
        # What the training objects would get from each other, which unlike their own votes foretells new objects.
        others = (blur(pruned) - pruned.clamp(max=1)).flatten(1) / totals[:, None]
        typical = (counts.flatten(1) * others).sum() / max(len(sightings[:, 0].unique()), 1)
        shares = kept / totals[:, None]
        offsets = torch.stack(torch.unravel_index(best, shape[1:]), 2) - reach
        return Votes(blank.box, offsets.to(torch.int8), shares / typical.maximum(shares.max()).clamp(min=1e-6))


def _count(state: Run, mirrors: list[bool], number: int, image: Tensor) -> dict[str, Tensor]:
    """One image's rows of the tables, given which classes also count in its mirror image."""
    model, points, seen, sightings = state.model, state.model.points(image), [], []
    for mirrored in (False, True):
        words = nearest_words(reflect(points.descriptors) if mirrored else points.descriptors, model.words, MATCHES)
        seen.append(words.flatten())
        for label in (label for label, mirror in enumerate(mirrors) if mirror or not mirrored):
            rows, objects, offsets = _sightings(model, label, state.samples[number], points)
            offsets[:, 2] *= -1 if mirrored else 1
            objects = (number * 2**16 + objects) * 2 + mirrored
            for column in words[rows].T:
                sightings.append(F.pad(torch.column_stack([objects, column, offsets]), (1, 0), value=label))
    tables = torch.stack(torch.cat(seen).unique(return_counts=True), 1), torch.cat(sightings)
    return {name: F.pad(table, (1, 0), value=number) for name, table in zip(_TABLES, tables, strict=True)}


def _sightings(model: Hough, label: int, sample: Sample, points: Points) -> tuple[Tensor, Tensor, Tensor]:
    """For each point on an object of a class, near its scale: the point, the object, and the `[3]` offset."""
    votes, boxes = model.votes[label], positive_boxes(sample, model.classes[label]).to(model.device)
    centres, sizes = (pair.flip(1) for pair in centres_and_sizes(boxes))
    steps = ((sizes.prod(1) / math.prod(model.windows(label)[0])).log2() / 2 * model.interval).round()
    cells = (centres - points.places[:, None]) / (CELL * 2 ** (steps / model.interval))[:, None]
    offsets = torch.cat([(steps - points.steps[:, None])[..., None], cells.round()], 2)
    rows, objects = (offsets.abs() <= offsets.new_tensor(votes.reach)).all(2).nonzero().unbind(1)
    return rows, objects, offsets[rows, objects].long()
