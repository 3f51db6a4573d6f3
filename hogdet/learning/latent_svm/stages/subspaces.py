"""Solving in a few directions of each filter's features (thesis 5.1.1)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.learning.latent_svm.fitting import Method
from hogdet.learning.solvers.hinge import plain_svm
from hogdet.learning.solvers.problem import Problem, Solution, WarmStart
from hogdet.learning.solvers.subspaces import Centred, simpls
from hogdet.ops.transfers import upload


@dataclass
class _Subspace(Method):
    """Solve in `dimensions` directions for each filter. Weights are pulled back, so detection costs the same."""

    dimensions: int = 30

    def directions(self, matrix: Centred, targets: Tensor, count: int) -> Tensor:
        raise NotImplementedError

    def solve(self, problems: Sequence[Problem], C: Tensor, starts: Sequence[WarmStart], tol: float) -> list[Solution]:
        bases, reduced = zip(*map(self._reduce, problems), strict=True)
        starts = [start._replace(weights=basis @ start.weights) for start, basis in zip(starts, bases, strict=True)]
        solutions = []
        for problem, basis, found in zip(problems, bases, plain_svm(reduced, C, starts, tol), strict=True):
            weights = problem.project(found.weights @ basis)
            solutions.append(found._replace(weights=weights, scores=problem.scores(weights, found.biases)))
        return solutions

    def _reduce(self, problem: Problem) -> tuple[Tensor, Problem]:
        """An orthonormal `[R, D + E]` basis, and the problem of the R coordinates in it, which has only floats."""
        targets, count = upload(problem.targets, problem.device), len(problem.index)
        bases, coordinates = [], []
        for columns in problem.filters:
            matrix = Centred(problem, columns)
            bases.append(self.directions(matrix, targets, min(self.dimensions, count - 1, len(matrix.mean))))
            coordinates.append(matrix.times(bases[-1]).T + bases[-1] @ matrix.mean)
        added = sum(map(len, bases))
        reduced = Problem(
            problem.rows.new_empty(count, 0),
            torch.cat([*coordinates, problem.extras[upload(problem.index, problem.device)]], 1),
            torch.arange(count),
            problem.targets,
            problem.sample_weight,
            F.pad(problem.l2_weights, (added, 0), value=1),
            F.pad(problem.lower_bounds, (added, 0), value=-torch.inf),
        )
        return torch.block_diag(*bases, torch.eye(problem.extras.shape[1], device=problem.device)), reduced


@dataclass
class PLS(_Subspace):
    """The directions that partial least squares finds for the labels."""

    def directions(self, matrix: Centred, targets: Tensor, count: int) -> Tensor:
        return simpls(matrix, targets, count)[1]


@dataclass
class PCA(_Subspace):
    """The directions of most variance, as a baseline."""

    def directions(self, matrix: Centred, targets: Tensor, count: int) -> Tensor:
        factors = torch.randn(count, len(targets), generator=torch.Generator().manual_seed(0))
        factors = upload(factors, targets.device)
        for _ in range(3):
            directions = torch.linalg.qr(matrix.weighted(factors).T).Q.T
            factors = matrix.times(directions)
        return directions
