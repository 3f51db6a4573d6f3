"""Predicting a box's sides from its window's HOG features and part positions (thesis 3.5.2)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.features import Feature
from hogdet.learning.engine import Count, Positive
from hogdet.learning.latent_svm.examples import over_objects
from hogdet.learning.latent_svm.latent import LatentSearch
from hogdet.learning.latent_svm.state import LinearStage, State
from hogdet.learning.solvers.regression import ridge_regression
from hogdet.models import Component, Regressor
from hogdet.models.linear.components import flip_deltas
from hogdet.models.linear.vectors import part_shifts, root_bytes
from hogdet.ops.boxes import centres_and_sizes
from hogdet.ops.ranking import topk_per_group
from hogdet.ops.transfers import constant, upload
from hogdet.runtime import ranks

OVERLAP = 0.55  # windows that are further off than a positive may be are corrected too
MOVE_SCALE = 0.3  # brings displacements to the spread of a few HOG cells
MOST = 6000  # examples for one component


@dataclass
class RegressBoxes(LinearStage):
    """Ridge regression on the `per_box` best windows around each training box."""

    ridge: Positive = 100.0
    per_box: Count = 4

    def __call__(self, state: State) -> None:
        coarse = state.model.coarse_features
        device = state.model.device
        found = over_objects(state, self._examples, state.with_objects(), interval=5)
        seen = upload(F.pad(state.seen(), (0, 0, 1, 0), value=True), device)  # the model itself, and then each fold
        for place, component in enumerate(state.model.components):
            pieces, values = ([example[i] for example in found if example[0] is component] for i in (1, 2))
            no_rows = torch.zeros(0, math.prod(component.size) * coarse.depth, dtype=torch.uint8, device=device)
            no_values = torch.zeros(0, 5 + 2 * component.part_count, device=device)
            rows = torch.cat([no_rows, *ranks.all_gather(pieces, no_rows)])
            table = torch.cat([no_values, *ranks.all_gather(values, no_values)])
            order = table[:, 0].argsort(stable=True)[:MOST]  # by image, whichever batch or process it was in
            if len(order):
                sample_ids, shifts, moves = table[order].tensor_split((1, 5), 1)
                fits = self._fit(coarse, component, rows[order], moves, shifts, seen[:, sample_ids[:, 0].long()].T)
                component.regressor = Regressor(**{name: tensor[0].clone() for name, tensor in fits.items()})
                state.fold_tensors |= {f"components.{place}.regressor.{name}": t[1:].cpu() for name, t in fits.items()}

    def _examples(self, search: LatentSearch, batch: list[int]) -> list[tuple[Any, ...]]:
        """For each view: its component, HOG bytes, and rows of (sample number, 4 target shifts, part shifts)."""
        scan = search.scan
        coarse = search.scan.model.coarse_features
        windows, box, _ = search.placements("all", OVERLAP)
        best = topk_per_group(windows.score, box, len(search.boxes), self.per_box).nonzero()[:, 0]
        windows = windows.take(best)
        truth = search.boxes[box[best]]
        examples = []
        boxes, _ = scan.boxes(windows)
        deltas = (truth - boxes) / centres_and_sizes(boxes)[1].repeat(1, 2)
        sample_ids = upload(np.array(batch)[scan.levels[:, 0]], scan.device).index_select(0, windows.grid)
        scan.plane(coarse, windows)
        for view, rows in scan.views.split(windows):
            mine = windows.take(rows)
            targets = flip_deltas(deltas[rows]) if view.mirrored else deltas[rows]
            values = torch.column_stack([sample_ids[rows], targets, part_shifts(view, mine)])
            examples.append((view.component, root_bytes(scan, coarse, view, mine), values))
        return examples

    def _fit(
        self, coarse: Feature, component: Component, rows: Tensor, moves: Tensor, shifts: Tensor, used: Tensor
    ) -> dict[str, Tensor]:
        """The tensors of a `Regressor` for each of the K columns of bool `[N, K]` `used` examples, stacked."""
        if component.symmetry == "folded":
            mirrored = coarse.flip(rows.view(-1, *component.size, coarse.depth)).flatten(1)
            swapped = moves.unflatten(1, (component.part_count, 2)).flip(1) * constant([1, -1], moves.device)
            rows, moves = torch.cat([rows, mirrored]), torch.cat([moves, swapped.flatten(1)])
            shifts = torch.cat([shifts, flip_deltas(shifts)])
            used = used.repeat(2, 1)
        inputs = torch.cat([rows, moves * MOVE_SCALE], 1)
        fits = used.shape[1]
        inputs[:, : rows.shape[1]] /= 255
        weights, bias = ridge_regression(inputs, shifts.repeat(1, fits), used.repeat_interleave(4, 1), self.ridge)
        filters, of_moves = weights.unflatten(0, (fits, 4)).tensor_split([rows.shape[1]], 2)
        filters = filters.unflatten(2, (*component.size, coarse.depth))
        return {"bias": bias.view(fits, 4), "moves": of_moves * MOVE_SCALE, "filters": filters}
