"""Detection as `torch.export` can follow it: every window is scored, and no Python depends on the pixels."""

from dataclasses import replace

import torch
from torch import Tensor

from hogdet.errors import HogdetError
from hogdet.models.postprocess import FLOOR, Detections, best, rescored, suppress_class
from hogdet.models.refinement import gather
from hogdet.models.scan import Scan, Windows
from hogdet.models.templates import Templates

MOST_WINDOWS = 2000  # of a class in an image; suppression compares every pair
_REJECTED = -1e4  # the margin of a window that the usual scan would have dropped


def traced(model: Templates, image: Tensor, cascade: bool) -> Detections:
    """What the model finds in a uint8 `[3, H, W]` image."""
    if model.verifier or any(component.rescorer for component in model.components):
        raise HogdetError("only linear detectors can be exported, and this one has a second stage")
    if not (levels := Scan.all_levels(model, [image], model.interval)):
        raise HogdetError(f"a {image.shape[2]}x{image.shape[1]} image is smaller than any object of this model")
    scan, found = Scan(model, [image], levels, model.interval), []
    windows = [_screened(scan, w) if cascade else w for w in scan.score(scan.everywhere(), cascade=False) if len(w)]
    for label, category in enumerate(model.categories):
        if mine := [w for w in windows if w.component.label == label]:
            table, least = gather(scan, mine, 0), min((model.score_thresh - category.offset) / category.gain, FLOOR)
            solid = (table.boxes[:, 2:] > table.boxes[:, :2]).all(1)
            margins = table.margins.where(solid & (table.margins > least), _REJECTED)
            margins, rows = margins.topk(min(MOST_WINDOWS, len(margins)))
            _, boxes, margins = suppress_class(table.boxes[rows], margins, category, len(rows))
            real = (margins > _REJECTED).nonzero()[:, 0]
            found.append((boxes[real], category.gain * margins[real] + category.offset, torch.full_like(real, label)))
    boxes, scores, labels = map(torch.cat, zip(*found, strict=True))
    detections = rescored({"boxes": boxes, "scores": scores, "labels": labels}, scores)
    if model.context:
        detections = model.context(detections, image.shape[1:])
    return best(detections, model.score_thresh, model.detections_per_img)


def _screened(scan: Scan, windows: Windows) -> Windows:
    scores, component = windows.scores, windows.component
    for test, responses in ((component.screen, scan.screen_responses), (component.parts, scan.root_responses)):
        if test is not None:
            scores = scores.where(responses(windows) > test.threshold, _REJECTED)
    return replace(windows, scores=scores)
