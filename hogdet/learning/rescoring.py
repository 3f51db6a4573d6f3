"""Training nonlinear second stages on the positives and the hardest negatives (thesis 5.2)."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.errors import HogdetError
from hogdet.learning.fitting import FINE_TOL, problem_of
from hogdet.learning.solvers.hinge import Problem, solve
from hogdet.learning.state import Stage, State
from hogdet.learning.subspaces import Centred, simpls
from hogdet.models import Component
from hogdet.models.rescorers import Rescorer
from hogdet.models.vectors import fold

HARDEST = 6000  # negatives of one component
BAR_EDGES = 0, 16, 40, 80, 207  # in bytes, closest where most features lie
LIKELIHOOD_BINS = 32


class Rescore(Stage):
    """Fit a `Rescorer` for each component. Subclasses say how it expands a vector."""

    def expansion(self, problem: Problem) -> Rescorer:
        raise NotImplementedError

    def install(self, state: State) -> None:
        state.rescoring = self._fit

    def __call__(self, state: State) -> None:
        for component in state.model.components:
            self._fit(state, component, problem_of(state, component))

    def work(self, state: State) -> int:
        return 0

    def _fit(self, state: State, component: Component, problem: Problem) -> None:
        scores = problem.scores(component.weights()[None], component.bias[None])[0]
        order = torch.where(problem.signs > 0, torch.inf, scores).argsort(descending=True, stable=True)
        problem = problem.only(order[: int((problem.signs > 0).sum()) + HARDEST].sort().values)
        pieces = [
            fold(state.model, component, problem.rows[some], extras)
            for some, extras in zip(problem.index.split(500), problem.extras.split(500), strict=True)
        ]
        rescorer = self.expansion(_posed(problem, pieces))
        problem = _posed(problem, [rescorer.expand(*piece) for piece in pieces])
        weights = scores.new_zeros(problem.rows.shape[1] + problem.extras.shape[1])
        C = scores.new_tensor([state.C[component.label]])
        found = solve(problem, C, weights, scores.new_zeros(()), torch.zeros_like(problem.signs), FINE_TOL)
        rescorer.weights, rescorer.bias, component.rescorer = found.weights[0], found.biases[0], rescorer


def _posed(problem: Problem, pieces: list[tuple[Tensor, Tensor]]) -> Problem:
    """The same labels for other vectors, with no constraint on their weights."""
    rows, extras = (torch.cat(column) for column in zip(*pieces, strict=True))
    ridge = F.pad(problem.ridge, (0, extras.shape[1] - len(problem.ridge)), value=1)
    index, floors = torch.arange(len(rows), device=rows.device), torch.full_like(ridge, -torch.inf)
    return replace(problem, rows=rows, index=index, extras=extras, ridge=ridge, floors=floors, project=lambda w: w)


@dataclass
class QuadraticRescore(Rescore):
    """Add all products of the first `dimensions` PLS coordinates, each of which has a spread of `scale`."""

    dimensions: int = 50
    scale: float = 0.2

    def expansion(self, problem: Problem) -> Rescorer:
        matrix = Centred(problem)
        directions = simpls(matrix, problem.signs, min(self.dimensions, len(problem.index) - 1))[1]
        projection = directions * self.scale / matrix.times(directions).std(1, keepdim=True).clamp(min=1e-3)
        return Rescorer(projection=projection, centre=projection @ matrix.mean)


@dataclass
class ComponentwiseRescore(Rescore):
    """Map each feature by itself: to it and its square (`squares`), to `bars`, or to its log-`likelihood` ratio."""

    kind: str = "squares"

    def __post_init__(self) -> None:
        if self.kind not in ("squares", "bars", "likelihood"):
            raise HogdetError(f"kind={self.kind} is not squares, bars or likelihood")

    def expansion(self, problem: Problem) -> Rescorer:
        values = torch.arange(256.0, device=problem.rows.device)
        if self.kind == "likelihood":
            tables = _likelihood_ratios(problem)[None]
        elif self.kind == "squares":
            tables = torch.stack([values, values * values / 100])[:, None]
        else:
            edges = values.new_tensor(BAR_EDGES)[:, None, None]
            tables = 2 * torch.minimum((values - edges[:-1]).relu(), edges.diff(dim=0))
        return Rescorer(tables=tables.round().clamp(0, 255).byte())


def _likelihood_ratios(problem: Problem) -> Tensor:
    """`[D, 256]` smoothed log ratios of each byte's frequency in positives and negatives, in the range of a byte."""
    width, densities = problem.rows.shape[1], []
    starts = torch.arange(width, dtype=torch.int32, device=problem.rows.device) * LIKELIHOOD_BINS
    blur = problem.signs.new_tensor([[[1, 4, 6, 4, 1]]]) / 16
    for sign in (1, -1):
        counts = problem.signs.new_zeros(width * LIKELIHOOD_BINS)
        for some in problem.index[problem.signs == sign].split(500):
            counts += (
                (problem.rows[some] // (256 // LIKELIHOOD_BINS) + starts).flatten().bincount(minlength=len(counts))
            )
        smoothed = F.conv1d(counts.view(width, 1, -1), blur, padding=2)
        densities.append(F.normalize(smoothed, p=1, dim=2) + 0.01)
    ratios = F.interpolate((densities[0] / densities[1]).log(), size=256, mode="linear")[:, 0]
    return 128 + 64 * ratios
