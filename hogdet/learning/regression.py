"""Predicting a box's sides from its window's HOG features and part positions (thesis 3.5.2)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.learning import examples
from hogdet.learning.latent import Objects, best_in_groups
from hogdet.learning.stages import Stage
from hogdet.learning.state import State
from hogdet.models import Component, Regressor
from hogdet.models.scan import mirror_shifts

MOVE_SCALE = 0.3  # brings displacements to the spread of a few HOG cells
MOST = 6000  # examples for one component


@dataclass
class RegressBoxes(Stage):
    """Ridge regression on the `per_box` best windows around each training box."""

    ridge: float = 100.0
    per_box: int = 4

    def __call__(self, state: State) -> None:
        model = state.model
        seen: dict[Component, list[tuple[Tensor, Tensor, Tensor]]] = {}
        for numbers, images in state.batches(examples.with_objects(state, state.in_use)):
            objects = Objects(model, [state.samples[n] for n in numbers], images, interval=5)
            if (scan := objects.scan) is None:
                continue
            windows, owners, _ = objects.candidates("all", overlap=0.55)
            windows = scan.score(windows, cascade=False)
            chosen = best_in_groups(torch.cat([w.scores for w in windows]), torch.cat(owners), self.per_box)
            masks = chosen.split([len(w) for w in windows])
            windows = [w[mask] for w, mask in zip(windows, masks, strict=True)]
            features = scan.root_bytes(model.coarse_features, windows)
            for w, rows, owner, mask in zip(windows, features, owners, masks, strict=True):
                boxes = scan.boxes(w)
                shifts = (objects.boxes[owner[mask]] - boxes) / (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
                example = rows, scan.displacements(w), mirror_shifts(shifts, w.mirrored)
                seen.setdefault(w.component, []).append(example)
        for component, found in seen.items():
            rows, moves, shifts = (torch.cat(column)[:MOST] for column in zip(*found, strict=True))
            if len(rows):
                component.regressor = self._fit(state, component, rows, moves, shifts)

    def _fit(self, state: State, component: Component, rows: Tensor, moves: Tensor, shifts: Tensor) -> Regressor:
        coarse = state.model.coarse_features
        if component.symmetry == "folded":
            mirrored = coarse.flip(rows.view(-1, *component.size, coarse.depth)).flatten(1)
            swapped = moves.unflatten(1, (component.part_count, 2)).flip(1) * moves.new_tensor([1, -1])
            rows, moves = torch.cat([rows, mirrored]), torch.cat([moves, swapped.flatten(1)])
            shifts = torch.cat([shifts, mirror_shifts(shifts, True)])
        inputs = torch.cat([rows / 255, moves * MOVE_SCALE], 1)
        mean = inputs.mean(0)
        weights = ridge_regression(inputs.sub_(mean), shifts - shifts.mean(0), self.ridge).T
        filters = weights[:, : rows.shape[1]].reshape(4, *component.size, coarse.depth)
        return Regressor(shifts.mean(0) - weights @ mean, weights[:, rows.shape[1] :] * MOVE_SCALE, filters)


def ridge_regression(inputs: Tensor, targets: Tensor, ridge: float, steps: int = 40) -> Tensor:
    """`[D, K]` weights for `[N, D]` inputs and `[N, K]` targets, by conjugate gradients."""
    direction = residual = inputs.T @ targets
    weights, size = torch.zeros_like(residual), residual.square().sum(0)
    for _ in range(steps):
        product = F.linear(F.linear(direction.T, inputs), inputs.T).T + ridge * direction
        length = size / (direction * product).sum(0).clamp(min=1e-20)
        weights, residual = weights + length * direction, residual - length * product
        before, size = size, residual.square().sum(0)
        direction = residual + size / before.clamp(min=1e-20) * direction
    return weights
