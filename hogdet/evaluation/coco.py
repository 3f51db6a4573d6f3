"""COCO's box metrics, computed by pycocotools."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from hogdet.data.sample import Sample
from hogdet.evaluation.tables import Detections, Found, Truth, found_table, truth_table, xywh

_IOU_50, _IOU_75 = 0, 5  # positions among pycocotools' ten IoU thresholds
_SIZES = {"small": 1, "medium": 2, "large": 3}  # positions among its area ranges, of which 0 is any size


def coco_metrics(samples: Sequence[Sample], detections: Detections, classes: Sequence[str]) -> dict[str, Any]:
    """COCO's twelve figures as percentages, and each class's APs under "classes".

    A figure with no objects behind it is None. Every detection counts, even past COCO's 100 of a
    class in an image; "max_detections" is 100, or the larger number that was needed.
    """
    found, truth = found_table(samples, detections, classes), truth_table(samples, classes)
    most = int(np.bincount(found.image * len(classes) + found.labels).max(initial=100))
    precision, recall = _evaluate(found, truth, len(samples), len(classes), most)
    precision = precision[..., -1]
    return {
        **_average_precisions(precision[..., 0]),
        **{f"ap_{size}": _percent(precision[..., at]) for size, at in _SIZES.items()},
        **{key: _percent(recall[..., 0, at]) for at, key in enumerate(("ar1", "ar10", "ar"))},
        **{f"ar_{size}": _percent(recall[..., at, -1]) for size, at in _SIZES.items()},
        "max_detections": most,
        "classes": {name: _average_precisions(precision[..., at, 0]) for at, name in enumerate(classes)},
    }


def _evaluate(found: Found, truth: Truth, images: int, classes: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Precision `[IoU, recall, class, size, cap]` and recall `[IoU, class, size, cap]`; -1 is undefined."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def index(annotations: list[dict[str, Any]]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": number + 1} for number in range(images)],
            "categories": [{"id": number + 1} for number in range(classes)],
            "annotations": annotations,
        }
        coco.createIndex()
        return coco

    objects = _annotations(truth, iscrowd=truth.crowd.astype(int))
    for row in np.flatnonzero(truth.difficult):
        objects[row]["area"] = -1  # pycocotools overwrites "ignore", but does ignore a box of no size range

    with redirect_stdout(io.StringIO()):
        evaluator = COCOeval(index(objects), index(_annotations(found, score=found.scores)), "bbox")
        evaluator.params.maxDets = [1, 10, most]
        evaluator.evaluate()
        evaluator.accumulate()
    return evaluator.eval["precision"], evaluator.eval["recall"]


def _annotations(table: Found | Truth, **extra: np.ndarray) -> list[dict[str, Any]]:
    """COCO records of a table. Ids start at 1 because pycocotools reads id 0 as "not matched"."""
    boxes = xywh(table.boxes)
    columns = {
        "id": np.arange(len(boxes)) + 1,
        "image_id": table.image + 1,
        "category_id": table.labels + 1,
        "bbox": boxes,
        "area": boxes[:, 2] * boxes[:, 3],
        **extra,
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _average_precisions(precision: np.ndarray) -> dict[str, float | None]:
    return {
        "ap": _percent(precision),
        "ap50": _percent(precision[_IOU_50]),
        "ap75": _percent(precision[_IOU_75]),
    }


def _percent(values: np.ndarray) -> float | None:
    defined = values[values >= 0]
    return 100 * float(defined.mean()) if defined.size else None
