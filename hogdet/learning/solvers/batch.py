"""Several problems as one, padded to a common size, in coordinates in which they are well conditioned.

Features are centred, since histograms share a large mean, and extras are scaled to make the regulariser plain.
A problem's parameters are its weights and then its bias. After its examples comes one more for each lower bound,
whose margin is the bounded parameter, and then padding, of which there is always some.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.learning.solvers.problem import Problem, WarmStart, padded
from hogdet.ops.margins import DENSE_STEP, margin_gradients, margins
from hogdet.ops.transfers import upload


@dataclass(frozen=True)
class Batch:
    """P problems, of up to N examples and W parameters. Solvers add a dimension for the K values of C.

    Attributes:
        index, signs, mean, dense, partners, shares: As `ops.margins` describes them.
        everything: `[P, N]` the numbers of all examples.
        bounds: bool `[P, 1, N]` the examples that stand for lower bounds.
        required: `[P, 1, N]` the margin that each example should have.
        spread: `[P, 1, 1]` the examples' mean squared distance from their mean.
        scale: `[P, 1, W]` parameters over weights.
        decay: `[P, 1, W]` 1 for the parameters that are regularised, and 0 for the bias.
        lower_bounds: `[P, 1, W]` of the weights.
    """

    problems: Sequence[Problem]
    index: Tensor
    signs: Tensor
    mean: Tensor
    dense: Tensor
    partners: Tensor
    shares: Tensor
    everything: Tensor
    bounds: Tensor
    required: Tensor
    spread: Tensor
    scale: Tensor
    decay: Tensor
    lower_bounds: Tensor

    @staticmethod
    def of(problems: Sequence[Problem]) -> "Batch":
        required = [_required(problem) for problem in problems]
        count = max(map(len, required)) + 1
        floats = DENSE_STEP * (max(problem.extras.shape[1] for problem in problems) // DENSE_STEP + 1)
        width = max(problem.rows.shape[1] for problem in problems) + floats

        def of_extras(vectors: list[Tensor], others: float) -> Tensor:
            placed = [F.pad(v, (p.rows.shape[1], 0), value=others) for v, p in zip(vectors, problems, strict=True)]
            return padded(placed, width, others)[:, None]

        signs = padded([problem.targets for problem in problems], count)
        tables = {
            "index": padded([problem.index for problem in problems], count),
            "signs": signs,
            "everything": torch.arange(count).repeat(len(problems), 1),
            "bounds": (padded(required, count, -math.inf).isfinite() & (signs == 0))[:, None],
            "required": padded(required, count)[:, None],
            "scale": of_extras([problem.l2_weights.sqrt() for problem in problems], 1),
            "decay": padded([signs.new_ones(problem.size) for problem in problems], width)[:, None],
            "lower_bounds": of_extras([problem.lower_bounds for problem in problems], -math.inf),
        }
        means, spreads = zip(*(problem.moments() for problem in problems), strict=True)
        partners, shares = zip(*(_projection(problem, width) for problem in problems), strict=True)
        dense = means[0].new_zeros(len(problems), count, floats)
        for problem, mean, block in zip(problems, means, dense, strict=True):
            _fill_dense(block, problem, mean)
        return Batch(
            problems,
            mean=padded(means, width),
            dense=dense,
            partners=torch.stack(partners),
            shares=torch.stack(shares),
            spread=torch.stack(spreads)[:, None, None],
            **{name: upload(table, dense.device) for name, table in tables.items()},
        )

    def only(self, places: list[int]) -> "Batch":
        """The batch of some of the problems, with its padding as it was."""
        kept = upload(torch.tensor(places), self.dense.device)
        tensors = {field.name: getattr(self, field.name)[kept] for field in fields(self)[1:]}
        return replace(self, problems=[self.problems[place] for place in places], **tensors)

    def per_example(self, values: Sequence[Tensor]) -> Tensor:
        """Each problem's `[n]` values on the host, as `[P, 1, N]` on the device."""
        return upload(padded(values, self.index.shape[1])[:, None], self.dense.device)

    def costs(self, C: Tensor) -> Tensor:
        """`[P, K, N]` the weight of each example's loss, given `[P, K]` on the host. Bounds and padding have none."""
        return upload(C[..., None], self.dense.device) * self.per_example([p.sample_weight for p in self.problems])

    def parameters(self, starts: Sequence[WarmStart], copies: int) -> Tensor:
        """`[P, copies, W]`."""
        weights = [problem.project(start.weights) for problem, start in zip(self.problems, starts, strict=True)]
        stacked = padded(weights, self.mean.shape[1])[:, None]
        biases = torch.stack([start.bias for start in starts])[:, None] + exact_sum(stacked * self.mean[:, None])
        parameters = (stacked * self.scale).repeat(1, copies, 1)
        for place, problem in enumerate(self.problems):
            parameters[place, :, problem.size] = biases[place]
        return parameters

    def unpack(
        self, place: int, parameters: Tensor, duals: Tensor, slack: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """One problem's weights, biases, duals and scores, as a `Solution` has them."""
        size, count = self.problems[place].size, len(self.problems[place].index)
        weights = (parameters[place] / self.scale[place]).maximum(self.lower_bounds[place])[:, :size]
        biases = parameters[place, :, size] - exact_sum(weights * self.mean[place, :size])
        scores = (1 - slack[place, :, :count]) * self.signs[place, :count]
        return weights, biases, duals[place, :, :count], scores

    def margins(self, parameters: Tensor, chosen: Tensor | None = None) -> Tensor:
        """`[P, K, M]` margins of the `[P, M]` chosen examples, or of all, under `[P, K, W]` parameters."""
        return margins(*self._examples(chosen), parameters)

    def gradients(self, factors: Tensor, chosen: Tensor | None = None) -> Tensor:
        """`[P, K, W]` the gradients of `(factors * margins).sum(2)`, among the weights that each problem allows."""
        return margin_gradients(*self._examples(chosen), factors, self.partners, self.shares)

    def _examples(self, chosen: Tensor | None) -> tuple[list[Tensor], Tensor, Tensor, Tensor, Tensor, Tensor]:
        rows = [problem.rows for problem in self.problems]
        return rows, self.index, self.signs, self.mean, self.dense, self.everything if chosen is None else chosen


def exact_sum(values: Tensor) -> Tensor:
    """Sums along the last dimension, in enough precision that neither threads nor padding change them."""
    return values.sum(-1, dtype=torch.float64).float()


def _required(problem: Problem) -> Tensor:
    bounds = problem.lower_bounds * problem.l2_weights.sqrt()
    return torch.cat([torch.ones_like(problem.targets), bounds[bounds.isfinite()]])


def _fill_dense(block: Tensor, problem: Problem, mean: Tensor) -> None:
    """Write the signed extras and a column for the bias into `[N, S]` zeros, and below them the bounds' examples."""
    count, extras = len(problem.index), problem.extras.shape[1]
    index, targets, scale = (
        upload(values, block.device) for values in (problem.index, problem.targets, problem.l2_weights.sqrt())
    )
    centred = problem.extras[index] - mean[problem.rows.shape[1] :]
    torch.mul(centred / scale, targets[:, None], out=block[:count, :extras])
    block[:count, extras] = targets
    bounded = F.one_hot(problem.lower_bounds.isfinite().nonzero()[:, 0], extras + 1).float()
    block[count : count + len(bounded), : extras + 1] = upload(bounded, block.device)


def _projection(problem: Problem, width: int) -> tuple[Tensor, Tensor]:
    """`Problem.project` as `[W]` partners and shares."""
    partners, shares = torch.arange(width, device=problem.device), problem.extras.new_full((width,), 0.5)
    if problem.mirror is not None:
        partners[: problem.size] = problem.mirror[0]
        shares[: problem.size].mul_(problem.mirror[1])
    if problem.mask is not None:
        shares[: problem.size].mul_(problem.mask)
    return partners, shares
