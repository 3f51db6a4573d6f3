"""A detector's worst errors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from hogdet.data.classes import positive_boxes
from hogdet.data.sample import Sample
from hogdet.evaluation.report import Report
from hogdet.evaluation.tables import Detections
from hogdet.ops.boxes import area, iou


class Mistake(NamedTuple):
    """A wrong detection, or an object with the score of the best detection on it, which is `-inf` if there is none."""

    sample: Sample
    name: str
    box: Tensor
    score: float


def false_positives(
    samples: Sequence[Sample], detections: Detections, report: Report, count: int = 18
) -> list[Mistake]:
    """The highest-scoring ones of any class."""
    found = [
        Mistake(
            samples[matches.image[row]],
            name,
            detections[matches.image[row]]["boxes"][matches.index[row]],
            matches.scores[row],
        )
        for name, matches in report.matches.items()
        for row in (~matches.hit).nonzero()[0][:count]
    ]
    return sorted(found, key=lambda mistake: -mistake.score)[:count]


def misses(samples: Sequence[Sample], detections: Detections, report: Report, count: int = 18) -> list[Mistake]:
    """Objects with no detection above the report's threshold: the lowest-scoring first, and of those the largest."""
    missed = []
    for sample, found in zip(samples, detections, strict=True):
        for label, name in enumerate(report.matches):
            for box in positive_boxes(sample, name):
                scores = found["scores"][(found["labels"] == label) & (iou(found["boxes"], box) >= 0.5)]
                if (best := max(scores.tolist(), default=-math.inf)) <= report.thresholds[label]:
                    missed.append(Mistake(sample, name, box, best))
    return sorted(missed, key=lambda mistake: (mistake.score, -float(area(mistake.box))))[:count]
