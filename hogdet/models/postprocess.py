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
from hogdet.ops.suppression import suppress

Detections = dict[str, Tensor]

FLOOR = -1.1  # the margin under which a window is plain background; evaluation looks down to here


class Candidates(NamedTuple):
    """Windows of any classes and images, before suppression, on the host."""

    images: Tensor
    labels: Tensor
    margins: Tensor
    boxes: Tensor
    parts: Tensor

    @staticmethod
    def none(part_count: int = 0) -> "Candidates":
        index = torch.zeros(0, dtype=torch.int64)
        return Candidates(index, index, torch.zeros(0), torch.zeros(0, 4), torch.zeros(0, part_count, 4))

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
    """Suppress within each image and class, keeping at most `limit` of each."""
    solid = (candidates.boxes[:, 2:] > candidates.boxes[:, :2]).all(1).nonzero()[:, 0]
    order = solid[candidates.margins[solid].argsort(descending=True, stable=True)]
    groups, regrouped = (candidates.images * len(categories) + candidates.labels)[order].sort(stable=True)
    candidates = candidates.take(order[regrouped])
    kept, boxes, start = [order[:0]], [candidates.boxes[:0]], 0
    for group, count in zip(*(t.tolist() for t in groups.unique_consecutive(return_counts=True)), strict=True):
        category, rows = categories[group % len(categories)], slice(start, start + count)
        margins = candidates.margins[rows]
        # Only windows above the floor are averaged, so a box does not depend on the score threshold.
        weights = torch.zeros_like(margins)
        if category.averaging is not None:
            weights = (category.averaging * (margins - margins[0])).exp() * (margins > FLOOR)
        index, averaged = suppress(candidates.boxes[rows], weights, category.measure, category.overlap, limit)
        kept.append(index + start)
        boxes.append(averaged)
        start += count
    return candidates.take(torch.cat(kept))._replace(boxes=torch.cat(boxes))


def by_image(
    found: Candidates, categories: Sequence[Category], images: int, thresholds: Sequence[float], limit: int
) -> list[Detections]:
    """Each image's best `limit` detections whose margins pass their class's threshold."""
    table = [(c.gain, c.offset, threshold) for c, threshold in zip(categories, thresholds, strict=True)]
    gain, offset, threshold = torch.tensor(table).index_select(0, found.labels).unbind(1)
    scores = gain * found.margins + offset
    order = scores.argsort(descending=True, stable=True)
    order = order[(found.margins > threshold)[order]]
    owners, regrouped = found.images[order].sort(stable=True)
    fields = {"boxes": found.boxes, "scores": scores, "labels": found.labels}
    if found.parts.shape[1]:
        fields["parts"] = found.parts
    chosen = (rows[:limit] for rows in order[regrouped].split(owners.bincount(minlength=images).tolist()))
    return [{name: field.index_select(0, rows) for name, field in fields.items()} for rows in chosen]
