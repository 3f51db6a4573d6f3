"""What a model from a file must satisfy. Kernels trust these shapes and ranges, and check nothing themselves."""

import math

import torch
from torch import Tensor

from hogdet.models.components import OCTAVES, SYMMETRIES, Component
from hogdet.models.detector import Detector
from hogdet.models.rescorers import Rescorer
from hogdet.models.templates import Category
from hogdet.ops.suppression import MEASURES

MAX_SIDE = 64  # cells in a root
MIN_SCALE, MAX_SCALE = 1 / 1024, 8
MAX_INTERVAL = 40
MAX_COMPONENTS, MAX_PARTS = 1024, 32


def check(model: Detector) -> None:
    """Raise `ValueError` naming the first thing that is wrong."""
    _require(isinstance(model.interval, int) and 1 <= model.interval <= MAX_INTERVAL, "interval")
    _require(isinstance(model.detections_per_img, int) and model.detections_per_img >= 0, "detections_per_img")
    _require(not math.isnan(model.score_thresh), "score_thresh")
    _require(model.part_features.cell == model.features.cell, "part cell size")
    _require(len(model.components) <= MAX_COMPONENTS, "number of components")
    labels = {component.label for component in model.components}
    _require(bool(labels) and labels == set(range(len(model.categories))), "list of classes")
    for category in model.categories:
        _check_category(category)
    for component in model.components:
        _check_component(component, model)


def _require(condition: bool | Tensor, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} is not valid")


def _weights(tensor: Tensor | None, shape: tuple[int, ...], what: str) -> None:
    _require(
        tensor is not None and tensor.shape == shape and tensor.is_floating_point() and bool(tensor.isfinite().all()),
        what,
    )


def _check_category(category: Category) -> None:
    _require(isinstance(category.name, str), "class name")
    _require(MIN_SCALE <= category.max_scale <= MAX_SCALE, "max_scale")
    _require(category.measure in MEASURES and 0 <= category.overlap <= 1, "suppression rule")
    _require(category.averaging is None or 0 <= category.averaging < math.inf, "box averaging")
    _require(category.demotion is None or 0 <= category.demotion < math.inf, "demotion")
    _require(0 < category.gain < math.inf and math.isfinite(category.offset), "calibration")


def _check_rescorer(rescorer: Rescorer, width: int, extras: int) -> None:
    if rescorer.projection is not None or rescorer.centre is not None:
        count = len(rescorer.projection) if rescorer.projection is not None else 0
        _weights(rescorer.projection, (count, width), "rescorer")
        _weights(rescorer.centre, (count,), "rescorer")
        extras += count * (count + 1) // 2
    if (tables := rescorer.tables) is not None:
        _require(
            tables.dtype == torch.uint8 and tables.shape[1:] in ((1, 256), (width, 256)) and len(tables) > 0, "rescorer"
        )
        width *= len(tables)
    _weights(rescorer.weights, (width + extras,), "rescorer")
    _weights(rescorer.bias, (), "rescorer")


def _check_component(component: Component, model: Detector) -> None:
    size, coarse, count = component.size, model.coarse_features.depth, component.part_count
    _require(isinstance(component.label, int) and component.symmetry in SYMMETRIES, "component")
    _require(component.symmetry == "none" or model.can_mirror, "symmetry")
    _require(all(1 <= side <= MAX_SIDE for side in (*size, *component.box)), "root size")
    _weights(component.root, (*size, model.features.depth), "root filter")
    _weights(component.bias, (), "bias")
    _weights(component.octave_bias, (OCTAVES,), "octave bias")
    if (parts := component.parts) is not None:
        part_size = parts.filters.shape[1:3]
        _require(0 < count <= MAX_PARTS and min(part_size) > 0 and model.features.cell in range(4, 99, 2), "part size")
        _weights(parts.filters, (count, *part_size, model.part_features.depth), "part filter")
        _weights(parts.costs, (count, 4), "deformation cost")
        _require(parts.anchors.shape == (count, 2) and parts.anchors.dtype == torch.int64, "part anchor")
        room = 2 * parts.anchors.new_tensor(size) - parts.anchors.new_tensor(part_size)
        _require(((parts.anchors >= 0) & (parts.anchors <= room)).all(), "part anchor")
        _require(parts.threshold.shape == (), "cascade threshold")
    if (screen := component.screen) is not None:
        _weights(screen.filter, (*size, coarse), "screen filter")
        _require(screen.threshold.shape == (), "cascade threshold")
    if component.rescorer is not None:
        _check_rescorer(component.rescorer, *component.vector_sizes())
    if (regressor := component.regressor) is not None:
        _weights(regressor.bias, (4,), "box regressor")
        _weights(regressor.moves, (4, 2 * count), "box regressor")
        if regressor.filters is not None:
            _weights(regressor.filters, (4, *size, coarse), "box regressor")
