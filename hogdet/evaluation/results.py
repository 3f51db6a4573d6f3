"""Detections as the result files that the VOC and COCO evaluators read."""

import json
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from hogdet.data.provenance import category_ids_of
from hogdet.data.sample import Sample
from hogdet.evaluation.tables import Detections, found_table, xywh
from hogdet.storage import FileNames, write_whole


def write_voc(
    folder: str | Path,
    samples: Sequence[Sample],
    detections: Detections,
    classes: Sequence[str],
    split: str = "test",
) -> dict[str, Path]:
    """Write `comp4_det_<split>_<class>.txt` for every class, and return the files by class name.

    A line is `image score xmin ymin xmax ymax`, with corners 1-based and inclusive.
    """
    found = found_table(samples, detections, classes)
    names = FileNames()
    paths = [names.claim(Path(folder), f"comp4_det_{split}_{name}", ".txt") for name in classes]
    images = [" ".join(sample.name.splitlines()) for sample in samples]
    for label, path in enumerate(paths):
        own = found.take(found.labels == label)
        rows = zip(own.image.tolist(), own.scores.tolist(), own.boxes.tolist(), strict=True)
        text = "".join(
            f"{images[image]} {score:.9g} {x0 + 1:.3f} {y0 + 1:.3f} {x1:.3f} {y1:.3f}\n"
            for image, score, (x0, y0, x1, y1) in rows
        )
        write_whole(path, text.encode(errors="surrogateescape"), durable=False)
    return dict(zip(classes, paths, strict=True))


def write_coco(
    path: str | Path,
    samples: Sequence[Sample],
    detections: Detections,
    classes: Sequence[str],
    category_ids: Mapping[str, int | str] | None = None,
) -> None:
    """Write a COCO results list.

    An image is called by its `id`, or by its name if it has none. `category_ids` defaults to the samples' own.
    Classes missing from it are numbered on from its largest id, so from 1 when there is none.
    """
    found = found_table(samples, detections, classes)
    known = category_ids or category_ids_of(samples)
    unused = count(max((int(id) for id in known.values() if str(id).isdecimal()), default=0) + 1)
    categories = [known[name] if name in known else next(unused) for name in classes]
    images = [sample.name if sample.id is None else sample.id for sample in samples]

    columns = (found.image, found.labels, xywh(found.boxes).round(3), found.scores)
    results = [
        {"image_id": images[image], "category_id": categories[label], "bbox": box, "score": score}
        for image, label, box, score in zip(*(column.tolist() for column in columns), strict=True)
    ]
    write_whole(Path(path), json.dumps(results).encode())
