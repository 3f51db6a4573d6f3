"""From scored windows to detections, as one table for a whole batch."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hogdet.models.categories import Category
from hogdet.ops.ranking import rank
from hogdet.ops.suppression import AVERAGED_IOU, MEASURES, Rule, descending, suppress
from hogdet.ops.transfers import constant, download

Detections = dict[str, Tensor]

MIN_MARGIN = -1.1  # the margin under which a window is plain background; evaluation looks down to here
UNLIMITED = 2**31  # detections


class Candidates(NamedTuple):
    """Boxes of any classes and images, in any order. A row whose margin is `-inf` is padding.

    Attributes:
        images, labels: int64 `[N]`.
        margins: `[N]` a model's raw outputs or, after `batched_nms`, calibrated scores.
        boxes, parts: `[N, 4]` and `[N, P, 4]`.
    """

    images: Tensor
    labels: Tensor
    margins: Tensor
    boxes: Tensor
    parts: Tensor

    @staticmethod
    def of(image: int, label: int, margins: Tensor, boxes: Tensor) -> "Candidates":
        """Those of one class in one image."""
        images, labels = (torch.full_like(margins, number, dtype=torch.int64) for number in (image, label))
        return Candidates(images, labels, margins, boxes, boxes.new_empty(len(boxes), 0, 4))

    @staticmethod
    def joined(pieces: Sequence["Candidates"], device: torch.device | str = "cpu") -> "Candidates":
        """One table, which is on the `device` if there are no pieces."""
        pieces = pieces or [Candidates.of(0, 0, torch.zeros(0, device=device), torch.zeros(0, 4, device=device))]
        return pieces[0] if len(pieces) == 1 else Candidates(*map(torch.cat, zip(*pieces, strict=True)))

    def take(self, rows: Tensor) -> "Candidates":
        """Copies of the int64 `rows`."""
        return Candidates(*(column.index_select(0, rows) for column in self))

    def to_host(self) -> "Candidates":
        """The rows that are not padding."""
        *started, last = self.take((self.margins > -math.inf).nonzero()[:, 0])[::-1]
        return Candidates(*[*map(download, started), last.cpu()][::-1])


def rule_of(category: Category, least: float = -math.inf) -> Rule:
    """A class's suppression as the op takes it, keeping scores above `least`."""
    return Rule(
        measure=MEASURES.index(category.measure),
        overlap=category.overlap,
        averaging=category.averaging or 0.0,
        floor=math.inf if category.averaging is None else MIN_MARGIN,  # so that a box does not depend on the threshold
        demotion=math.inf if category.demotion is None else category.demotion,
        twins=max(AVERAGED_IOU, category.overlap if category.measure == "iou" else 0),
        gain=category.gain,
        offset=category.offset,
        least=least,
    )


def batched_nms(
    found: Candidates,
    categories: Sequence[Category],
    images: int,
    least: Sequence[float] | None = None,
    limit: int = UNLIMITED,
) -> Candidates:
    """Suppress within each image and class, and calibrate. Each keeps up to `limit` scores above its `least`."""
    groups = found.labels.add(found.images, alpha=len(categories))
    ranking = rank(found.margins, groups, images * len(categories), -math.inf)
    rules = constant(list(map(rule_of, categories, least or itertools.repeat(-math.inf))), groups.device)
    boxes, scores = suppress(found.boxes, found.margins, *ranking, rules, limit)
    return found._replace(boxes=boxes, margins=scores)


def ranked(found: Candidates, images: int) -> Candidates:
    """The rows that are not padding, by image and best first. This waits for the device."""
    order, starts = rank(found.margins, found.images, images, -math.inf)
    return found.take(order[: int(starts[-1])])


def by_image(found: Candidates, images: int, limit: int = UNLIMITED) -> list[Detections]:
    """Each image's best `limit` rows, best first. This waits for the device once."""
    order, starts = rank(found.margins, found.images, images, -math.inf)
    edges = starts.tolist()
    cuts = [cut for first, end in itertools.pairwise(edges) for cut in (min(first + limit, end), end)]
    fields = {"boxes": found.boxes, "scores": found.margins, "labels": found.labels}
    if found.parts.shape[1]:
        fields["parts"] = found.parts
    pieces = (field.index_select(0, order[: edges[-1]]).tensor_split(cuts)[:-1:2] for field in fields.values())
    return [dict(zip(fields, one, strict=True)) for one in zip(*pieces, strict=True)]


def rescored(found: Detections, scores: Tensor) -> Detections:
    """An image's detections with new scores, best first."""
    order = descending(scores)[1]
    return {name: field.index_select(0, order) for name, field in {**found, "scores": scores}.items()}
