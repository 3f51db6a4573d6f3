"""Predicting a box's sides from its window's HOG features and part positions (thesis 3.5.2)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogdet.learning.examples import over_objects
from hogdet.learning.latent import LatentSearch
from hogdet.learning.state import Stage, State
from hogdet.models import Component, Regressor
from hogdet.models.components import flip_deltas
from hogdet.models.vectors import part_shifts, root_bytes
from hogdet.ops import ranks
from hogdet.ops.boxes import centres_and_sizes
from hogdet.ops.ranking import topk_per_group
from hogdet.ops.transfers import constant, upload

OVERLAP = 0.55  # windows that are further off than a positive may be are corrected too
MOVE_SCALE = 0.3  # brings displacements to the spread of a few HOG cells
MOST = 6000  # examples for one component


@dataclass
class RegressBoxes(Stage):
    """Ridge regression on the `per_box` best windows around each training box."""

    ridge: float = 100.0
    per_box: int = 4

    def __call__(self, state: State) -> None:
        coarse, device = state.model.coarse_features, state.model.device
        found = over_objects(state, self._examples, state.with_objects(), interval=5)
        for component in state.model.components:
            pieces, values = ([example[i] for example in found if example[0] is component] for i in (1, 2))
            no_rows = torch.zeros(0, math.prod(component.size) * coarse.depth, dtype=torch.uint8, device=device)
            no_values = torch.zeros(0, 5 + 2 * component.part_count, device=device)
            rows = torch.cat([no_rows, *ranks.pool(pieces, no_rows)])
            table = torch.cat([no_values, *ranks.pool(values, no_values)])
            order = table[:, 0].argsort(stable=True)[:MOST]  # by image, whichever batch or process it was in
            if len(order):
                component.regressor = self._fit(state, component, rows[order], table[order, 5:], table[order, 1:5])

    def _examples(self, search: LatentSearch, batch: list[int]) -> list[tuple[Any, ...]]:
        """For each view: its component, HOG bytes, and rows of (sample number, 4 target shifts, part shifts)."""
        scan, coarse, (windows, box, _) = (
            search.scan,
            search.scan.model.coarse_features,
            search.placements("all", OVERLAP),
        )
        best = topk_per_group(windows.score, box, len(search.boxes), self.per_box).nonzero()[:, 0]
        windows, truth, examples = windows.take(best), search.boxes[box[best]], []
        boxes, _ = scan.boxes(windows)
        deltas = (truth - boxes) / centres_and_sizes(boxes)[1].repeat(1, 2)
        numbers = upload(np.array(batch)[scan.levels[:, 0]], scan.device).index_select(0, windows.grid)
        scan.plane(coarse, windows)
        for view, rows in scan.views.split(windows):
            mine, targets = windows.take(rows), flip_deltas(deltas[rows]) if view.mirrored else deltas[rows]
            values = torch.column_stack([numbers[rows], targets, part_shifts(view, mine)])
            examples.append((view.component, root_bytes(scan, coarse, view, mine), values))
        return examples

    def _fit(self, state: State, component: Component, rows: Tensor, moves: Tensor, shifts: Tensor) -> Regressor:
        coarse = state.model.coarse_features
        if component.symmetry == "folded":
            mirrored = coarse.flip(rows.view(-1, *component.size, coarse.depth)).flatten(1)
            swapped = moves.unflatten(1, (component.part_count, 2)).flip(1) * constant([1, -1], moves.device)
            rows, moves = torch.cat([rows, mirrored]), torch.cat([moves, swapped.flatten(1)])
            shifts = torch.cat([shifts, flip_deltas(shifts)])
        inputs = torch.cat([rows / 255, moves * MOVE_SCALE], 1)
        mean = inputs.mean(0)
        weights = ridge_regression(inputs.sub_(mean), shifts - shifts.mean(0), self.ridge).T
        filters = weights[:, : rows.shape[1]].reshape(4, *component.size, coarse.depth)
        return Regressor(shifts.mean(0) - weights @ mean, weights[:, rows.shape[1] :] * MOVE_SCALE, filters)


def ridge_regression(inputs: Tensor, targets: Tensor, ridge: float, steps: int = 20) -> Tensor:
    """`[D, K]` weights for `[N, D]` inputs and `[N, K]` targets, by conjugate gradients."""
    direction = residual = inputs.T @ targets
    weights, size = torch.zeros_like(residual), residual.square().sum(0)
    for _ in range(steps):
        product = ((inputs @ direction).T @ inputs).T + ridge * direction
        length = size / (direction * product).sum(0).clamp(min=1e-20)
        weights, residual = weights + length * direction, residual - length * product
        before, size = size, residual.square().sum(0)
        direction = residual + size / before.clamp(min=1e-20) * direction
    return weights
