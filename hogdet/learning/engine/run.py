"""What the stages of training hand on to each other."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor

from hogdet.data import Sample
from hogdet.data.loading import Loader
from hogdet.learning.engine.settings import Settings
from hogdet.models import Model

R = TypeVar("R")

FOLDS = 5


@dataclass
class Run:
    """A model of any kind in training.

    Attributes:
        samples: The training images in a seeded order, and then any distorted copies of them. They are known by
            their numbers here.
        origins: The number of the image that each sample shows.
        stage: How many stages are done.
        round, mined: How many rounds the current stage has done, and how many images of the next.
        cursor: How many images earlier stages have mined. Mining goes round the images.
        notes: JSON that stages leave for later ones, and for the model's `info`.
        kept: Tensors that stages leave for later ones.
        without: Gives the model as it would be without some images, if it can. Roots and parts need none.
        progress: Called with the number of images scanned, as they are.
        save: Called after each round of mining.
    """

    model: Any
    settings: Settings
    samples: list[Sample]
    loader: Loader
    source_ids: list[int] = field(default_factory=list)
    stage: int = 0
    round: int = 0
    mined: int = 0
    cursor: int = 0
    notes: dict[str, Any] = field(default_factory=dict)
    kept: dict[str, Tensor] = field(default_factory=dict)
    without: Callable[[list[int]], Model | None] = lambda left_out: None
    progress: Callable[[int], object] = lambda images: None
    save: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        self.source_ids = self.source_ids or list(range(len(self.samples)))
        self.originals = max(self.source_ids) + 1

    def with_objects(self) -> list[int]:
        """The samples that supply positives. A large dataset gives just as many as fit."""
        wanted = dict.fromkeys(self.model.classes, self.settings.cache_size // 2)
        sample_ids = []
        for number, sample in enumerate(self.samples):
            useful = [name for name, hard in zip(sample.labels, sample.difficult.tolist(), strict=True) if not hard]
            if any(wanted.get(name, 0) > 0 for name in useful):
                sample_ids.append(number)
                for name in useful:
                    wanted[name] = wanted.get(name, 0) - 1
        return sample_ids

    def folds(self) -> list[list[int]]:
        """The training images in equal groups, each with its share of the objects; none if only one has any."""
        used = [number for number in self.with_objects() if number < self.originals]
        order, count = used + sorted(set(range(self.originals)) - set(used)), min(FOLDS, len(used))
        return [sorted(order[fold::count]) for fold in range(count if count > 1 else 0)]

    def seen(self) -> Tensor:
        """bool `[folds, samples]` which samples remain when a fold is left out. Copies go with their originals."""
        source_ids = torch.tensor(self.source_ids)
        rows = [~torch.isin(source_ids, torch.tensor(fold)) for fold in self.folds()]
        return torch.stack(rows) if rows else torch.zeros(0, len(source_ids), dtype=torch.bool)

    def map(self, function: Callable[[list[int], list[Tensor]], R], sample_ids: Sequence[int]) -> list[R]:
        """`function(sample numbers, images)` for each batch of these samples. Calls may overlap."""
        samples, results = [self.samples[n] for n in sample_ids], []
        for count, result in self.loader.map(
            lambda places, images: function([sample_ids[place] for place in places], images),
            samples,
            self.model.max_scale,
        ):
            results.append(result)
            self.progress(count)
        return results

    def generator(self, *purpose: str | int) -> torch.Generator:
        """Random numbers on the host that depend only on the seed and the `purpose`, such as `("negatives", 17)`."""
        digest = hashlib.sha256(" ".join(map(str, (self.settings.seed, *purpose))).encode()).digest()
        return torch.Generator().manual_seed(int.from_bytes(digest[:8], "little"))


def chunks(sample_ids: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (sample_ids[start : start + size] for start in range(0, len(sample_ids), size))
