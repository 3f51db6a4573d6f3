"""k-means whose words come in mirrored pairs, as `hogdet.features.patterns.words` describes."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.features.patterns.words import mirror_pairs
from hogdet.ops.transfers import upload

MAX_ITER = 15


class KMeans:
    """`[N, D]` whole-numbered points, each of which stands `counts` times for itself and its image under `reflect`."""

    def __init__(self, points: Tensor, counts: Tensor, reflect: Callable[[Tensor], Tensor]) -> None:
        self.points = points.float()
        self.counts = counts.double()
        self.reflect = reflect
        self.symmetric = (reflect(self.points) == self.points).all(1).nonzero()[:, 0]
        self.squares = self.points.square().sum(1)

    def distances(self, words: Tensor) -> Tensor:
        """`[N, K]` squared distances. A symmetric point is infinitely far from words that are not symmetric."""
        distances = torch.addmm(words.square().sum(1), self.points, words.T, alpha=-2).add_(self.squares[:, None])
        paired = (self.reflect(words) != words).any(1)
        distances[self.symmetric] += torch.zeros_like(words[:, 0]).masked_fill_(paired, math.inf)
        return distances

    def error(self, words: Tensor) -> float:
        """The sum of squared distances to the nearest of `[K, D]` words. It waits for the device."""
        return float(self.counts @ self.distances(words).amin(1).double())

    def seed(self, count: int, rng: torch.Generator) -> Tensor:
        """k-means++ from the word of a flat region. A drawn point brings its image along, or is averaged with it."""
        words = torch.zeros_like(self.points[:1])
        gaps = self.squares
        while count - len(words) > 1:  # each turn draws as many as are sure to fit, and then waits for the device
            pairs = []
            for _ in range((count - len(words)) // 2):
                pairs.append(self._draw(gaps, rng))
                gaps = torch.minimum(gaps, self.distances(pairs[-1]).amin(1))
            drawn = torch.stack(pairs)
            distinct = F.pad((drawn[:, :1] != drawn[:, 1:]).any(2), (1, 0), value=True)
            words = torch.cat([words, drawn[distinct]])
        return words if len(words) == count else torch.cat([words, self._draw(gaps, rng).mean(0, keepdim=True)])

    def _draw(self, gaps: Tensor, rng: torch.Generator) -> Tensor:
        """`[2, D]` a point and its image. The winner of a race of exponentials is drawn in proportion to its rate."""
        times = torch.empty(len(gaps), dtype=torch.float64).exponential_(generator=rng)
        winner = (self.counts * gaps.clamp(min=1e-9) / upload(times, gaps.device)).argmax()
        point = self.points.index_select(0, winner[None])
        return torch.cat([point, self.reflect(point)])

    def refine(self, words: Tensor) -> Tensor:
        """Lloyd's rounds. The sums are whole numbers, so pairs stay exact and no order of addition matters."""
        mirror = upload(mirror_pairs(*torch.stack([words, self.reflect(words)]).cpu()), words.device)
        weighted = self.points * self.counts[:, None]
        for _ in range(MAX_ITER):
            nearest = self.distances(words).min(1).indices
            sums = weighted.new_zeros(words.shape).index_add_(0, nearest, weighted)
            sizes = weighted.new_zeros(len(words)).index_add_(0, nearest, self.counts)[:, None]
            sums, sizes = sums + self.reflect(sums[mirror]), sizes + sizes[mirror]
            words = torch.where(sizes > 0, sums / sizes, words).float()
        return words


def visual_words(descriptors: Tensor, reflect: Callable[[Tensor], Tensor], count: int, rng: torch.Generator) -> Tensor:
    """uint8 `[count, D]` words, from at most 50 descriptors for each."""
    some = descriptors[upload(torch.randperm(len(descriptors), generator=rng)[: 50 * count], descriptors.device)]
    clusters = KMeans(some, torch.ones_like(some[:, 0]), reflect)
    return clusters.refine(clusters.seed(count, rng)).round().byte()
