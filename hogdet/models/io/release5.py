"""Star models from voc-release5's `.mat` files, as ordinary detectors."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import torch
from torch import Tensor

from hogdet.features import HOG
from hogdet.models.categories import Category
from hogdet.models.checks import MAX_COMPONENTS, MAX_PARTS
from hogdet.models.linear.components import Component, Parts, Regressor, mirror_costs, oriented
from hogdet.models.linear.detector import Detector

# The file's own threshold keeps nearly every training positive, which is far too low for a picture.
_SCORE_THRESH = -0.3
_MAX_BYTES = 8_000_000  # the files are compressed, so this also bounds what reading one takes


def read_release5(path: Path) -> Detector:
    """Raises `ValueError` for anything but a mixture of star models."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"it is over {_MAX_BYTES:,} bytes, far larger than any voc-release5 model")
    try:
        source = scipy.io.loadmat(path, squeeze_me=True, struct_as_record=False)["model"]
    except (scipy.io.matlab.MatReadError, KeyError):
        raise ValueError("it is not a voc-release5 model") from None
    if source.type != "M":
        raise ValueError("it is a grammar model, and only voc-release5's star models can be imported")
    features = HOG(cell=int(source.sbin))
    rules = np.atleast_1d(np.atleast_1d(source.rules)[source.start - 1])
    if len(rules) > MAX_COMPONENTS or any(np.size(rule.rhs) > 1 + MAX_PARTS for rule in rules):
        raise ValueError("it has too many components or parts")
    # Mirrored partners have box regressors of their own, so each becomes a component.
    components = [_component(source, rule, features) for rule in rules]
    if hasattr(source, "bboxpred"):
        for component, predictor in zip(components, np.atleast_1d(source.bboxpred), strict=True):
            component.regressor = _regressor(component, predictor)
    name = str(getattr(source, "class")).removeprefix("inria")  # its INRIA model's class is "inriaperson"
    category = Category(name, max_scale=2.0 if source.features.extra_octave else 1.0)
    model = Detector(features, [category], components, interval=int(source.interval))
    model.score_thresh = _SCORE_THRESH
    model.info = {"imported": path.name}
    model.check()
    return model.eval()


def _block(source: Any, owner: Any) -> Tensor:
    block = source.blocks[owner.blocklabel - 1]
    return torch.tensor(np.asarray(block.w, np.float32).reshape(block.shape, order="F")).squeeze(0).contiguous()


def _filter(source: Any, symbol: int, features: HOG) -> tuple[Tensor, Tensor, Tensor]:
    """The filter that a symbol leads to, its deformation cost, and the constant that it adds to the score."""
    cost, constant = torch.zeros(4), torch.zeros(())
    if source.symbols[symbol - 1].type == "N":
        rule = source.rules[symbol - 1]
        deformation, symbol = getattr(rule, "def"), rule.rhs
        cost = _block(source, deformation) * torch.tensor([1, -1, 1, -1])  # theirs is anchor less placement
        cost = mirror_costs(cost) if deformation.flip else cost
        constant = _block(source, rule.offset)[0] * source.features.bias
    entry = np.atleast_1d(source.filters)[source.symbols[symbol - 1].filter - 1]
    weights = oriented(features, _block(source, entry), bool(entry.flip))
    # Their last channel is 1 in padding, and ours is 1 everywhere else.
    constant = constant + weights[..., -1].sum()
    weights[..., -1] *= -1
    return weights, cost, constant


def _component(source: Any, rule: Any, features: HOG) -> Component:
    filters, costs, constants = zip(*(_filter(source, s, features) for s in np.atleast_1d(rule.rhs)), strict=True)
    _, finest, rest = _block(source, rule.loc).tolist()
    octave_bias = torch.tensor([finest, rest if source.features.extra_octave else finest, rest])
    bias = _block(source, rule.offset)[0] * source.features.bias + sum(constants)
    component = Component(0, tuple(rule.detwindow), "none", filters[0], bias, octave_bias)
    if len(filters) > 1:
        x, y, octave = torch.tensor(np.stack(rule.anchor[1:]).astype(np.int64)).unbind(1)
        if (octave != 1).any():
            raise ValueError("its parts are not at twice the root's resolution")
        component.parts = Parts(torch.stack(filters[1:]), torch.stack(costs[1:]), torch.stack([y, x], 1))
    return component


def _regressor(component: Component, predictor: Any) -> Regressor:
    """Theirs is linear in each filter's (x, y) from the window's centre, in window sizes, and a constant."""
    weights = torch.tensor(np.stack([predictor.x1, predictor.y1, predictor.x2, predictor.y2])).float()
    if component.parts is None:
        return Regressor(weights[:, -1].clone(), torch.zeros(4, 0))
    size = torch.tensor(component.size)
    per_step = weights[:, 2:-1].unflatten(1, (-1, 2)).flip(2) / (2 * size)
    resting = component.parts.anchors + torch.tensor(component.parts.filters.shape[1:3]) / 2 - size
    return Regressor(weights[:, -1] + (per_step * resting).sum((1, 2)), per_step.flatten(1))
