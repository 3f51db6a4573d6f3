"""All views' weights, mirrored, cast and packed as the ops take them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.features import Feature
from hogdet.models.components import Component, flip_deltas, mirror_costs, oriented
from hogdet.models.linear.windows import Views
from hogdet.ops.filters import quantise
from hogdet.ops.tables import host_table
from hogdet.ops.transfers import constant

ROUNDING = 0.01  # by which a response may differ between two ops


class Filters(NamedTuple):
    """One kind of filter of every view, as `hogdet.ops.filters` describes them."""

    weights: Tensor
    units: Tensor
    shapes: Tensor


class Packed:
    """What a scan needs of the weights. Each kind of `Filters` is `None` if no view has it.

    Attributes:
        screen_thresholds: `[V]` what a screen's response must be above, or `-inf`.
        root_thresholds: `[V]` what a root's response must be above for parts to be placed, or `-inf`.
        root_bounds: `[V]` what a root's response must be above for a margin above 0; `-inf` for a view with parts.
        biases: `[V, OCTAVES]`.
        costs, anchors: Of the parts, as `hogdet.ops.filters.place_parts` takes them.
        regressors: As `hogdet.ops.windows.window_boxes` takes them. `box_filters` give its `deltas`.
    """

    def __init__(self, views: Views, features: Feature, coarse_features: Feature, part_features: Feature) -> None:
        self._views, self._device = views, views.labels.device
        self.screens = self._filters(coarse_features, lambda c, _: c.screen and c.screen.filter[None])
        self.roots = self._filters(features, lambda c, _: c.root[None])
        self.parts = self._filters(part_features, lambda c, _: c.parts and c.parts.filters)
        self.box_filters = self._filters(coarse_features, _box_filters)

        self.screen_thresholds = self._stacked(lambda c, _: c.screen and c.screen.threshold, -math.inf)
        self.root_thresholds = self._stacked(lambda c, _: c.parts and c.parts.threshold, -math.inf)
        self.biases = self._stacked(lambda c, _: c.bias.float() + c.octave_bias)
        with_parts = constant([c.parts is not None for c, _ in views], self._device)
        self.root_bounds = (-ROUNDING - self.biases.amax(1)).masked_fill(with_parts, -math.inf)
        self.regressors = self._regressors() if any(c.regressor for c, _ in views) else None
        if self.parts:
            self.costs = self._stacked(lambda c, m: c.parts and (mirror_costs(c.parts.costs) if m else c.parts.costs))
            self.anchors = self._stacked(lambda c, mirrored: c.parts and _anchors(c, mirrored)).long()

    def _stacked(self, tensor_of: Callable[[Component, bool], Tensor | None], missing: float = 0) -> Tensor:
        """float32 `[V, ...]` a tensor of each view, padded to the largest with what stands for a `missing` one."""
        return _padded([tensor_of(*view) for view in self._views], missing, self._device)

    def _filters(self, features: Feature, filters_of: Callable[[Component, bool], Tensor | None]) -> Filters | None:
        """Pack each view's `[K, h, w, depth]` filters. They stay float for autograd and for export."""
        each = [filters_of(*view) for view in self._views]
        if all(filters is None for filters in each):
            return None
        flat = [
            None if filters is None else oriented(features, filters, view.mirrored).flatten(1)
            for view, filters in zip(self._views, each, strict=True)
        ]
        weights = _padded(flat, 0, self._device)
        shapes = host_table([(0, 0, 0) if filters is None else (*filters.shape[1:3], len(filters)) for filters in each])
        if weights.requires_grad or torch.compiler.is_compiling():
            return Filters(weights, weights.new_full(weights.shape[:2], 1 / 255), shapes)
        return Filters(*quantise(weights), shapes)

    def _regressors(self) -> Tensor:
        most = max(c.part_count for c, _ in self._views)

        def weights(component: Component, mirrored: bool) -> Tensor | None:
            if (regressor := component.regressor) is None:
                return None
            moves = F.pad(regressor.moves, (0, 2 * (most - component.part_count)))
            rows = torch.column_stack([moves, regressor.bias])
            return flip_deltas(rows.T).T * constant([1, -1] * most + [1], self._device) if mirrored else rows

        return self._stacked(weights)


def _padded(tensors: Sequence[Tensor | None], missing: float, device: torch.device) -> Tensor:
    shapes = [tensor.shape for tensor in tensors if tensor is not None]
    shape = [max(sides) for sides in zip(*shapes, strict=True)]
    blank = torch.full(shape, missing, dtype=torch.float32, device=device) if len(shapes) < len(tensors) else None

    def pad(tensor: Tensor) -> Tensor:
        room = [n for most, side in zip(shape[::-1], tensor.shape[::-1], strict=True) for n in (0, most - side)]
        return F.pad(tensor.float(), room, value=missing) if any(room) else tensor.float()

    return torch.stack([blank if tensor is None else pad(tensor) for tensor in tensors])  # type: ignore[misc]


def _box_filters(component: Component, mirrored: bool) -> Tensor | None:
    filters = component.regressor and component.regressor.filters
    return flip_deltas(filters.movedim(0, -1)).movedim(-1, 0) if mirrored and filters is not None else filters


def _anchors(component: Component, mirrored: bool) -> Tensor:
    """`[P, 2]` from the root's centre to each part's, in half cells."""
    assert component.parts is not None
    sides = zip(component.parts.filters.shape[1:3], component.size, strict=True)
    return component.anchors(mirrored) + constant(
        [part // 2 - root // 2 * 2 for part, root in sides], component.root.device
    )
