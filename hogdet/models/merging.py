"""Joining the classes of several models."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch

from hogdet.errors import HogdetError
from hogdet.models.base import Model
from hogdet.models.categories import Category
from hogdet.models.linear.detector import Detector
from hogdet.models.second_stage.context import OWN_CLUES, Context
from hogdet.models.second_stage.verifier import Verifier
from hogdet.models.viola_jones import ViolaJones
from hogdet.runtime.devices import host_by_default


@host_by_default
def merge(*models: Model) -> Model:
    """One detector with the classes of all `models`, which then share each image's pyramid and features.

    Each class finds what it found before, at its own threshold.
    """
    copies: Any = copy.deepcopy(models)
    categories = [category for model in copies for category in model.categories]
    names = [category.name for category in categories]
    merged: Model
    if models and all(isinstance(model, Detector) for model in models):
        merged = _templates(copies, categories)
    elif all(isinstance(model, ViolaJones) for model in models) and len({m.scale_factor for m in copies}) == 1:
        merged = ViolaJones(categories, [c for model in copies for c in model.cascades], copies[0].scale_factor)
    else:
        raise HogdetError("only models of roots and parts, or cascades with one scale_factor, can be merged")
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise HogdetError(f"cannot merge models that share a class: {', '.join(repeated)}")
    if any(model.verifier for model in models):
        merged.verifier = _verifier([model.verifier for model in copies])
    if any(model.context for model in models):
        merged.context = _context(models)
    thresholds = [threshold for model in models for threshold in model.thresholds]
    if min(thresholds) == -math.inf < max(thresholds):
        raise HogdetError("cannot merge a model whose score_thresh is -inf with others; set it on the merged model")
    merged.score_thresh, merged.detections_per_img = min(thresholds), max(m.detections_per_img for m in models)
    for category, threshold in zip(categories, thresholds, strict=True):
        category.score_thresh = threshold if threshold > merged.score_thresh else None
    merged.info = {"merged": [model.info for model in copies]}
    return merged.to(models[0].device).eval()


def _templates(models: Sequence[Detector], categories: list[Category]) -> Detector:
    with_parts = [model for model in models if any(c.parts is not None for c in model.components)]
    if len({m.features.identity for m in models}) != 1 or len({m.part_features.identity for m in with_parts}) > 1:
        raise HogdetError("only models with the same features can be merged")
    if len({m.interval for m in models}) > 1:
        raise HogdetError("these models scan different levels; give them all the same `interval` to merge them")
    components, first, cascade = [], 0, any(m.cascade for m in models)
    for model in models:
        for component in model.components:
            for test in (component.screen, component.parts) if cascade and not model.cascade else ():
                if test is not None:
                    test.threshold.fill_(-math.inf)
            component.label += first
            components.append(component)
        first += len(model.categories)
    part_features = (with_parts or models)[0].part_features
    merged = Detector(models[0].features, categories, components, part_features, models[0].interval)
    merged.cascade, merged.return_parts = cascade, any(m.return_parts for m in models)
    return merged


def _verifier(stages: Sequence[Verifier]) -> Verifier:
    if not all(stages) or not all(torch.equal(stage.words.cpu(), stages[0].words.cpu()) for stage in stages):
        raise HogdetError("second stages can be merged only if every model has one, from the same images and seed")
    tensors = (torch.cat([getattr(stage, name).cpu() for stage in stages]) for name in ("floors", "mixes"))
    boxes, scenes = ([svm for stage in stages for svm in getattr(stage, name)] for name in ("boxes", "scenes"))
    return Verifier(stages[0].words, next(tensors), next(tensors), boxes, scenes)


def _context(models: Sequence[Model]) -> Context:
    """Each class goes on looking at the classes that it was trained with."""
    own, by_class = [], []
    for model in models:
        count = len(model.classes)
        weights = model.context.weights.cpu() if model.context else torch.eye(OWN_CLUES + 2 * count)[[0] * count]
        own.append(weights[:, :OWN_CLUES])
        by_class.append(weights[:, OWN_CLUES:].chunk(2, dim=1))
    return Context(torch.cat([torch.cat(own), *(torch.block_diag(*some) for some in zip(*by_class, strict=True))], 1))
