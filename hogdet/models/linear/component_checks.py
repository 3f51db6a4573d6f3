"""What a component from a file must satisfy."""

import torch

from hogdet.models.checks import MAX_PARTS, MAX_SIDE, require, require_integers, require_weights
from hogdet.models.linear.components import OCTAVES, SYMMETRIES, Component
from hogdet.models.linear.rescorers import Rescorer
from hogdet.models.linear.templates import Templates


def _check_rescorer(rescorer: Rescorer, width: int, extras: int) -> None:
    if rescorer.projection is not None or rescorer.centre is not None:
        count = len(rescorer.projection) if rescorer.projection is not None else 0
        require_weights(rescorer.projection, (count, width), "rescorer")
        require_weights(rescorer.centre, (count,), "rescorer")
        extras += count * (count + 1) // 2
    if (tables := rescorer.tables) is not None:
        require(
            tables.dtype == torch.uint8 and tables.shape[1:] in ((1, 256), (width, 256)) and len(tables) > 0, "rescorer"
        )
        width *= len(tables)
    require_weights(rescorer.weights, (width + extras,), "rescorer")
    require_weights(rescorer.bias, (), "rescorer")


def check_component(component: Component, model: Templates) -> None:
    size, coarse, count = component.size, model.coarse_features.depth, component.part_count
    require(isinstance(component.label, int) and component.symmetry in SYMMETRIES, "component")
    require(component.symmetry == "none" or model.can_mirror, "symmetry")
    require(all(1 <= side <= MAX_SIDE for side in (*size, *component.box)), "root size")
    require_weights(component.root, (*size, model.features.depth), "root filter")
    require_weights(component.bias, (), "bias")
    require_weights(component.octave_bias, (OCTAVES,), "octave bias")
    if (parts := component.parts) is not None:
        part_size = parts.filters.shape[1:3]
        require(0 < count <= MAX_PARTS and min(part_size) > 0 and model.features.cell in range(4, 99, 2), "part size")
        require_weights(parts.filters, (count, *part_size, model.part_features.depth), "part filter")
        require_weights(parts.costs, (count, 4), "deformation cost")
        require_integers(parts.anchors, (count, 2), "part anchor")
        room = 2 * parts.anchors.new_tensor(size) - parts.anchors.new_tensor(part_size)
        require(((parts.anchors >= 0) & (parts.anchors <= room)).all(), "part anchor")
        require(parts.threshold.shape == (), "cascade threshold")
    if (screen := component.screen) is not None:
        require_weights(screen.filter, (*size, coarse), "screen filter")
        require(screen.threshold.shape == (), "cascade threshold")
    if component.rescorer is not None:
        _check_rescorer(component.rescorer, *component.vector_sizes())
    if (regressor := component.regressor) is not None:
        require_weights(regressor.bias, (4,), "box regressor")
        require_weights(regressor.moves, (4, 2 * count), "box regressor")
        if regressor.filters is not None:
            require_weights(regressor.filters, (4, *size, coarse), "box regressor")
