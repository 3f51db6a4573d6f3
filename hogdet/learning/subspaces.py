"""Solving in a few directions of each filter's features (thesis 5.1.1)."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.learning.fitting import Method
from hogdet.learning.solvers.hinge import Problem, Solution, solve
from hogdet.models import Component
from hogdet.ops.rows import row_products, row_sums


class Centred:
    """Some columns of a problem's features, less their mean, as a matrix that is only multiplied."""

    def __init__(self, problem: Problem, columns: slice = slice(None)) -> None:
        self._rows, self._index = problem.rows, problem.index
        if problem.rows[:0, columns].shape[1] < problem.rows.shape[1]:
            self._rows = problem.rows[:, columns][problem.index]
            self._index = torch.arange(len(problem.index), device=problem.index.device)
        self.mean = row_sums(self._rows, self._index, torch.ones_like(problem.signs)[None])[0] / len(self._index)

    def times(self, directions: Tensor) -> Tensor:
        """`[K, n]` projections on `[K, D]` directions."""
        return row_products(self._rows, self._index, directions) - (directions @ self.mean)[:, None]

    def weighted(self, factors: Tensor) -> Tensor:
        """`[K, D]` sums of the rows, by `[K, n]` factors."""
        return row_sums(self._rows, self._index, factors - factors.mean(1, keepdim=True))


def simpls(matrix: Centred, response: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """De Jong's SIMPLS for one response: `[count, D]` weights W, and the orthonormalised loadings V."""
    covariance = matrix.weighted(response[None])
    weights = loadings = covariance[:0]
    for _ in range(count):
        factor = matrix.times(covariance)
        size = factor.norm().clamp(min=1e-20)
        loading = matrix.weighted(factor / size)
        for _ in range(2):  # once leaves rounding errors that grow
            loading = loading - loading @ loadings.T @ loadings
        weights, loadings = torch.cat([weights, covariance / size]), torch.cat([loadings, F.normalize(loading)])
        covariance = F.normalize(covariance - covariance @ loadings.T @ loadings)
    return weights, loadings


@dataclass
class _Subspace(Method):
    """Solve in `dimensions` directions for each filter. Weights are pulled back, so detection costs the same."""

    dimensions: int = 30

    def directions(self, matrix: Centred, signs: Tensor, count: int) -> Tensor:
        raise NotImplementedError

    def solve(self, component: Component, problem: Problem, C: Tensor, duals: Tensor, tolerance: float) -> Solution:
        extras = problem.extras.shape[1]
        bases, projections = [], []
        for columns in component.filter_columns():
            matrix = Centred(problem, columns)
            count = min(self.dimensions, len(problem.index) - 1, len(matrix.mean))
            bases.append(self.directions(matrix, problem.signs, count))
            projections.append(matrix.times(bases[-1]).T + bases[-1] @ matrix.mean)
        basis = torch.block_diag(*bases, torch.eye(extras, device=C.device))
        reduced = replace(
            problem,
            rows=problem.rows[:, :0],
            project=lambda weights: weights,
            extras=torch.cat([*projections, problem.extras], 1),
            ridge=F.pad(problem.ridge, (len(basis) - extras, 0), value=1),
            floors=F.pad(problem.floors, (len(basis) - extras, 0), value=-torch.inf),
        )
        found = solve(reduced, C, basis @ component.weights(), component.bias, duals, tolerance)
        weights = problem.project(found.weights @ basis)
        return found._replace(weights=weights, scores=problem.scores(weights, found.biases))


@dataclass
class PLS(_Subspace):
    """The directions that partial least squares finds for the labels."""

    def directions(self, matrix: Centred, signs: Tensor, count: int) -> Tensor:
        return simpls(matrix, signs, count)[1]


@dataclass
class PCA(_Subspace):
    """The directions of most variance, as a baseline."""

    def directions(self, matrix: Centred, signs: Tensor, count: int) -> Tensor:
        factors = torch.randn(count, len(signs), generator=torch.Generator().manual_seed(0)).to(signs)
        for _ in range(3):
            directions = torch.linalg.qr(matrix.weighted(factors).T).Q.T
            factors = matrix.times(directions)
        return directions
