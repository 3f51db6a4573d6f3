"""What solvers are given, and what they give back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.ops.rows import row_products, row_sums
from hogdet.ops.transfers import upload

MOMENT_SAMPLES = 256


@dataclass(frozen=True)
class Problem:
    """Labelled examples. Each is a row of bytes, over 255, followed by a few float values.

    Attributes:
        rows, extras: uint8 `[N, D]` and float `[N, E]` on the device.
        index: `[n]` which of the N are the examples. This and the next four are on the host.
        targets: `[n]`, +1 or -1.
        sample_weight: `[n]` factors on C.
        l2_weights: `[E]` how hard each extra weight is regularised. The bias is not.
        lower_bounds: `[E]` the least that each extra weight may be, or -inf.
        filters: The columns of each filter, the root first.
        mirror: For weights that must equal their mirror image, the `[D + E]` place and sign of each in that image.
        mask: bool `[D + E]` the weights that may differ from zero, if not all. It is its own mirror image.
    """

    rows: Tensor
    extras: Tensor
    index: Tensor
    targets: Tensor
    sample_weight: Tensor
    l2_weights: Tensor
    lower_bounds: Tensor
    filters: Sequence[slice] = ()
    mirror: tuple[Tensor, Tensor] | None = None
    mask: Tensor | None = None

    @property
    def device(self) -> torch.device:
        return self.rows.device

    @property
    def size(self) -> int:
        """D + E, the number of weights."""
        return self.rows.shape[1] + self.extras.shape[1]

    def only(self, chosen: Tensor) -> "Problem":
        """The problem of some of the examples, given as places or as a mask, on the host."""
        return replace(self, **{name: getattr(self, name)[chosen] for name in ("index", "targets", "sample_weight")})

    def scores(self, weights: Tensor, biases: Tensor) -> Tensor:
        """`[K, n]` scores under `[K, D + E]` weights and `[K]` biases."""
        index = upload(self.index, self.device)
        width = self.rows.shape[1]
        products = row_products(self.rows, index, weights[:, :width])
        return products + weights[:, width:] @ self.extras[index].T + biases[:, None]

    def project(self, weights: Tensor) -> Tensor:
        """The nearest weights to `[..., D + E]` that obey `mirror` and `mask`."""
        if self.mirror is not None:
            partners, signs = self.mirror
            weights = weights.lerp(weights[..., partners] * signs, 0.5)
        return weights if self.mask is None else weights * self.mask

    def moments(self) -> tuple[Tensor, Tensor]:
        """From a sample of the examples, their `[D + E]` mean and their mean squared distance from it.

        Extras count as the regulariser sees them: over the root of their `l2_weights`.
        """
        places = torch.linspace(0, len(self.index) - 1, min(len(self.index), MOMENT_SAMPLES)).long()
        some = upload(self.index[places], self.device)
        share = 1 / max(len(places), 1)
        mean = row_sums(self.rows, some, self.extras.new_full((1, len(some)), share))[0]
        extras = self.extras[some]
        centre = extras.sum(0) * share
        scaled = (extras - centre) / upload(self.l2_weights.sqrt(), self.device)
        squares = (self.rows.index_select(0, some).float().norm(dim=1) / 255).square() + scaled.square().sum(1)
        spread = squares.sum() * share - mean.norm(dtype=torch.float64).square().float()
        return torch.cat([mean, centre]), spread.clamp(min=1e-2)


class WarmStart(NamedTuple):
    """Where a solve begins: `[D + E]` weights and a bias on the device, and `[n]` dual values on the host."""

    weights: Tensor
    bias: Tensor
    duals: Tensor

    @staticmethod
    def zeros(problem: Problem) -> "WarmStart":
        new = problem.extras.new_zeros
        return WarmStart(new(problem.size), new(()), torch.zeros_like(problem.targets))


class Solution(NamedTuple):
    """How one problem ended, for each of K values of C.

    Attributes:
        weights, biases: `[K, D + E]` and `[K]`, on the device.
        duals, scores: `[K, n]`, on the device.
        objectives: `[K]`. This and the rest are on the host.
        gap: `[K]` how far each objective may be above the least, as a share of itself.
        n_iter: How many rounds it took.
        converged: bool `[K]` whether each gap is within the tolerance.
    """

    weights: Tensor
    biases: Tensor
    duals: Tensor
    scores: Tensor
    objectives: Tensor
    gap: Tensor
    n_iter: int
    converged: Tensor

    def to(self, device: torch.device) -> "Solution":
        weights, biases, duals, scores = (upload(values, device) for values in self[:4])
        return self._replace(weights=weights, biases=biases, duals=duals, scores=scores)


class Solver(Protocol):
    def __call__(
        self, problems: Sequence[Problem], C: Tensor, starts: Sequence[WarmStart], tol: float
    ) -> list[Solution]:
        """Solve P problems, each for its K values of `C`, which is `[P, K]` on the host, to a relative gap of `tol`."""
        ...


def padded(vectors: Sequence[Tensor], length: int, value: float = 0) -> Tensor:
    """Vectors of different lengths as the rows of one matrix."""
    return torch.stack([F.pad(vector, (0, length - len(vector)), value=value) for vector in vectors])
