"""From scored windows to detections."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hogdet.models.categories import Category
from hogdet.ops.suppression import AVERAGED_IOU, suppress

Detections = dict[str, Tensor]

FLOOR = -1.1  # the margin under which a window is plain background; evaluation looks down to here
UNLIMITED = 2**31  # detections
DISTINCT_IOU = 0.4  # a suppressed box that overlaps better ones less than this may be another object


class Candidates(NamedTuple):
    """Windows of any classes and images, before suppression, on the host."""

    images: Tensor
    labels: Tensor
    margins: Tensor
    boxes: Tensor
    parts: Tensor

    @staticmethod
    def of(image: int, label: int, margins: Tensor, boxes: Tensor) -> "Candidates":
        """Those of one class in one image."""
        images, labels = torch.full(margins.shape, image), torch.full(margins.shape, label)
        return Candidates(images, labels, margins.cpu(), boxes.cpu(), torch.zeros(len(boxes), 0, 4))

    @staticmethod
    def joined(pieces: Sequence["Candidates"], part_count: int = 0) -> "Candidates":
        index = torch.zeros(0, dtype=torch.int64)
        none = index, index, torch.zeros(0), torch.zeros(0, 4), torch.zeros(0, part_count, 4)
        return Candidates(*(torch.cat(column) for column in zip(none, *pieces, strict=True)))

    def take(self, index: Tensor) -> "Candidates":
        return Candidates(*(field.index_select(0, index) for field in self))


def best_in_groups(merits: list[Tensor], groups: list[Tensor], count: int) -> tuple[Tensor, ...]:
    """Masks of each group's `count` highest merits, over all the lists together."""
    order = torch.cat(merits).argsort(descending=True, stable=True)
    owners, regrouped = torch.cat(groups)[order].sort(stable=True)
    best = torch.arange(len(owners), device=owners.device) - torch.searchsorted(owners, owners) < count
    return torch.zeros_like(best).index_put_((order[regrouped],), best).split([len(some) for some in merits])


def survivors(candidates: Candidates, categories: Sequence[Category], limit: int = UNLIMITED) -> Candidates:
    """Suppress within each image and class. At most `limit` of each are left."""
    solid = (candidates.boxes[:, 2:] > candidates.boxes[:, :2]).all(1).nonzero()[:, 0]
    order = solid[candidates.margins[solid].argsort(descending=True, stable=True)]
    groups, regrouped = (candidates.images * len(categories) + candidates.labels)[order].sort(stable=True)
    candidates = candidates.take(order[regrouped])
    sizes = groups.unique_consecutive(return_counts=True)
    found, start = [(order[:0], candidates.boxes[:0], candidates.margins[:0])], 0
    for group, count in zip(*(values.tolist() for values in sizes), strict=True):
        rows = slice(start, start + count)
        category = categories[group % len(categories)]
        index, boxes, margins = suppress_class(candidates.boxes[rows], candidates.margins[rows], category, limit)
        found.append((index + start, boxes, margins))
        start += count
    index, boxes, margins = (torch.cat(column) for column in zip(*found, strict=True))
    return candidates.take(index)._replace(boxes=boxes, margins=margins)


def suppress_class(
    boxes: Tensor, margins: Tensor, category: Category, limit: int, spare: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """The indices, boxes and margins of one class's detections in one image. The input is sorted best first."""
    weights = torch.zeros_like(margins)
    if category.averaging is not None:  # only above the floor, so that a box does not depend on the threshold
        weights = (category.averaging * (margins - margins[0])).exp() * (margins > FLOOR)
    kept, averaged = suppress(boxes, weights, category.measure, category.overlap, spare * limit)
    index, found = kept, margins[kept]
    if category.demotion is not None:
        distinct, theirs = suppress(boxes, weights, "iou", DISTINCT_IOU, spare * limit)
        lost = torch.ones_like(margins).index_fill_(0, kept, 0)[distinct].nonzero()[:, 0]
        found, order = _ranked(torch.cat([found, margins[distinct[lost]] - category.demotion]))
        index, averaged = torch.cat([kept, distinct[lost]])[order], torch.cat([averaged, theirs[lost]])[order]
    # Averaging can bring two boxes onto one object.
    twins = max(AVERAGED_IOU, category.overlap if category.measure == "iou" else 0)
    last, averaged = suppress(averaged, torch.zeros_like(found), "iou", twins, limit)
    if (
        0 < spare * limit < len(boxes)
        and len(kept) == spare * limit
        and (len(last) < limit or found[last[-1]] < margins[kept[-1]])
    ):
        return suppress_class(boxes, margins, category, limit, 4 * spare)  # it stopped too early to be sure of the best
    return index[last], averaged, found[last]


def _ranked(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Scores from the highest down, and their places. ONNX has no name for its stable sort."""
    return scores.sort(descending=True) if torch.compiler.is_exporting() else scores.sort(descending=True, stable=True)


def scores_of(found: Candidates, categories: Sequence[Category]) -> Tensor:
    gain, offset = torch.tensor([(c.gain, c.offset) for c in categories]).index_select(0, found.labels).unbind(1)
    return gain * found.margins + offset


def by_image(found: Candidates, categories: Sequence[Category], images: int) -> list[Detections]:
    """Each image's detections, with calibrated scores, best first."""
    scores = scores_of(found, categories)
    order = scores.argsort(descending=True, stable=True)
    owners, regrouped = found.images[order].sort(stable=True)
    fields = {"boxes": found.boxes, "scores": scores, "labels": found.labels}
    if found.parts.shape[1]:
        fields["parts"] = found.parts
    chosen = order[regrouped].split(owners.bincount(minlength=images).tolist())
    return [{name: field.index_select(0, rows) for name, field in fields.items()} for rows in chosen]


def rescored(found: Detections, scores: Tensor) -> Detections:
    """An image's detections with new scores, best first."""
    order = _ranked(scores)[1]
    return {name: field.index_select(0, order) for name, field in {**found, "scores": scores}.items()}


def best(found: Detections, score_thresh: float, limit: int) -> Detections:
    """The first `limit` of an image's detections that score above the threshold."""
    above = found["scores"] > score_thresh
    rows = (above & (above.cumsum(0) <= limit)).nonzero()[:, 0]
    return {name: field.index_select(0, rows) for name, field in found.items()}
