"""k-means whose words come in mirrored pairs, as `hogdet.features.words` describes."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from hogdet.features.words import mirror_pairs

ROUNDS = 15


class KMeans:
    """`[N, D]` whole-numbered points, each of which stands `counts` times for itself and its image under `reflect`."""

    def __init__(self, points: Tensor, counts: Tensor, reflect: Callable[[Tensor], Tensor]) -> None:
        self.points, self.counts, self.reflect = points.float(), counts.double(), reflect
        self.symmetric = (reflect(self.points) == self.points).all(1)
        self.squares = self.points.square().sum(1)

    def distances(self, words: Tensor) -> Tensor:
        """`[N, K]` squared distances. A symmetric point is infinitely far from words that are not symmetric."""
        distances = torch.addmm(words.square().sum(1), self.points, words.T, alpha=-2).add_(self.squares[:, None])
        paired = (self.reflect(words) != words).any(1)
        distances[self.symmetric] += torch.where(paired, math.inf, 0)
        return distances

    def error(self, words: Tensor) -> float:
        return float(self.counts @ self.distances(words).amin(1).double())

    def seed(self, count: int, rng: torch.Generator) -> Tensor:
        """k-means++ from the word of a flat region. A drawn point brings its image along, or is averaged with it."""
        words, gaps = torch.zeros_like(self.points[:1]), self.squares
        while len(words) < count:
            chances = (self.counts * gaps.clamp(min=1e-9)).cpu()
            point = self.points[int(torch.multinomial(chances, 1, generator=rng))]
            new = torch.stack([point, self.reflect(point)])
            if len(words) + 1 == count or torch.equal(*new):
                new = new.mean(0, keepdim=True)
            words, gaps = torch.cat([words, new]), torch.minimum(gaps, self.distances(new).amin(1))
        return words

    def refine(self, words: Tensor) -> Tensor:
        """Lloyd's rounds. The sums are whole numbers, so pairs stay exact and no order of addition matters."""
        mirror, weighted = mirror_pairs(words, self.reflect(words)), self.points * self.counts[:, None]
        for _ in range(ROUNDS):
            nearest = self.distances(words).min(1).indices
            sums = weighted.new_zeros(words.shape).index_add_(0, nearest, weighted)
            sizes = weighted.new_zeros(len(words)).index_add_(0, nearest, self.counts)[:, None]
            sums, sizes = sums + self.reflect(sums[mirror]), sizes + sizes[mirror]
            words = torch.where(sizes > 0, sums / sizes, words).float()
        return words


def visual_words(descriptors: Tensor, reflect: Callable[[Tensor], Tensor], count: int, rng: torch.Generator) -> Tensor:
    """uint8 `[count, D]` words, from at most 50 descriptors for each."""
    some = descriptors[torch.randperm(len(descriptors), generator=rng)[: 50 * count].to(descriptors.device)]
    clusters = KMeans(some, torch.ones_like(some[:, 0]), reflect)
    return clusters.refine(clusters.seed(count, rng)).round().byte()
