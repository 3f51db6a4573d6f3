"""From scored windows to detections."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.models.refinement import refined_boxes
from hogdet.models.scan import Scan, Windows
from hogdet.models.templates import Category
from hogdet.ops.suppression import AVERAGED_IOU, suppress

Detections = dict[str, Tensor]

FLOOR = -1.1  # the margin under which a window is plain background; evaluation looks down to here
DISTINCT_IOU = 0.4  # a suppressed box that overlaps better ones less than this may be another object


class Candidates(NamedTuple):
    """Windows of any classes and images, before suppression, on the host."""

    images: Tensor
    labels: Tensor
    margins: Tensor
    boxes: Tensor
    parts: Tensor

    @staticmethod
    def joined(pieces: Sequence["Candidates"], part_count: int = 0) -> "Candidates":
        index = torch.zeros(0, dtype=torch.int64)
        none = index, index, torch.zeros(0), torch.zeros(0, 4), torch.zeros(0, part_count, 4)
        return Candidates(*(torch.cat(column) for column in zip(none, *pieces, strict=True)))

    def take(self, index: Tensor) -> "Candidates":
        return Candidates(*(field.index_select(0, index) for field in self))


def gather(scan: Scan, windows: list[Windows], part_count: int) -> Candidates:
    """Put windows in one table, in the order given, with `part_count` part boxes each."""
    tables = []
    for w, boxes in zip(windows, refined_boxes(scan, windows), strict=True):
        parts = boxes.new_zeros(len(w), 0, 4)
        if part_count:
            parts = F.pad(scan.part_boxes(w), (0, 0, 0, part_count - w.component.part_count), value=math.nan)
        images = scan.image.index_select(0, w.grids)
        tables.append((images, torch.full_like(images, w.component.label), w.scores, boxes, parts))
    return Candidates(*(torch.cat(column).cpu() for column in zip(*tables, strict=True)))


def survivors(candidates: Candidates, categories: Sequence[Category], limit: int) -> Candidates:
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
        index, boxes, margins = _suppress(candidates.boxes[rows], candidates.margins[rows], category, limit)
        found.append((index + start, boxes, margins))
        start += count
    index, boxes, margins = (torch.cat(column) for column in zip(*found, strict=True))
    return candidates.take(index)._replace(boxes=boxes, margins=margins)


def _suppress(
    boxes: Tensor, margins: Tensor, category: Category, limit: int, spare: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """The indices, boxes and margins of one class's detections in one image. The input is sorted best first."""
    weights = torch.zeros_like(margins)
    if category.averaging is not None:  # only above the floor, so that a box does not depend on the threshold
        weights = (category.averaging * (margins - margins[0])).exp() * (margins > FLOOR)
    kept, averaged = suppress(boxes, weights, category.measure, category.overlap, spare * limit)
    index, found = kept, margins[kept]
    if category.demotion is not None and len(kept) < len(boxes):
        distinct, theirs = suppress(boxes, weights, "iou", DISTINCT_IOU, spare * limit)
        lost = ~torch.isin(distinct, kept)
        found, order = torch.cat([found, margins[distinct[lost]] - category.demotion]).sort(
            descending=True, stable=True
        )
        index, averaged = torch.cat([kept, distinct[lost]])[order], torch.cat([averaged, theirs[lost]])[order]
    # Averaging can bring two boxes onto one object.
    twins = max(AVERAGED_IOU, category.overlap if category.measure == "iou" else 0)
    last, averaged = suppress(averaged, torch.zeros_like(found), "iou", twins, limit)
    if len(kept) == spare * limit > 0 and (len(last) < limit or found[last[-1]] < margins[kept[-1]]):
        return _suppress(boxes, margins, category, limit, 4 * spare)  # it stopped too early to be sure of the best
    return index[last], averaged, found[last]


def by_image(
    found: Candidates, categories: Sequence[Category], images: int, score_thresh: float, limit: int
) -> list[Detections]:
    """Each image's best `limit` detections that score above the threshold."""
    gain, offset = torch.tensor([(c.gain, c.offset) for c in categories]).index_select(0, found.labels).unbind(1)
    scores = gain * found.margins + offset
    order = scores.argsort(descending=True, stable=True)
    order = order[scores[order] > score_thresh]
    owners, regrouped = found.images[order].sort(stable=True)
    fields = {"boxes": found.boxes, "scores": scores, "labels": found.labels}
    if found.parts.shape[1]:
        fields["parts"] = found.parts
    chosen = (rows[:limit] for rows in order[regrouped].split(owners.bincount(minlength=images).tolist()))
    return [{name: field.index_select(0, rows) for name, field in fields.items()} for rows in chosen]
