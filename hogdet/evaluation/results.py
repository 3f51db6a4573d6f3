"""Detections as the result files that the VOC and COCO evaluators read."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from hogdet.data.sample import Sample
from hogdet.evaluation.tables import Detections, found_table, xywh

_NOT_IN_FILE_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_LONGEST_STEM = 200  # bytes; file systems allow 255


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
    stems = _file_stems([f"comp4_det_{split}_{name}" for name in classes])
    paths = [Path(folder, f"{stem}.txt") for stem in stems]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for label, path in enumerate(paths):
        own = found.take(found.labels == label)
        rows = zip(own.image.tolist(), own.scores.tolist(), own.boxes.tolist(), strict=True)
        with path.open("w", encoding="utf-8", errors="surrogateescape", newline="\n") as file:
            file.writelines(
                f"{samples[image].name} {score:.9g} {x0 + 1:.3f} {y0 + 1:.3f} {x1:.3f} {y1:.3f}\n"
                for image, score, (x0, y0, x1, y1) in rows
            )
    return dict(zip(classes, paths, strict=True))


def write_coco(
    path: str | Path,
    samples: Sequence[Sample],
    detections: Detections,
    classes: Sequence[str],
    category_ids: Mapping[str, int] | None = None,
) -> None:
    """Write a COCO results list.

    An image is called by its `id`, or by its name if it has none. Classes missing from
    `category_ids` are numbered on from its largest id, so from 1 when there is none.
    """
    found = found_table(samples, detections, classes)
    known = category_ids or {}
    unused = count(max(known.values(), default=0) + 1)
    categories = [known[name] if name in known else next(unused) for name in classes]
    images = [sample.name if sample.id is None else sample.id for sample in samples]

    columns = (found.image, found.labels, xywh(found.boxes).round(3), found.scores)
    results = [
        {"image_id": images[image], "category_id": categories[label], "bbox": box, "score": score}
        for image, label, box, score in zip(*(column.tolist() for column in columns), strict=True)
    ]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(results), encoding="utf-8")


def _file_stems(texts: Sequence[str]) -> list[str]:
    """A legal file name for each text, distinct even where the file system ignores case and accent form."""
    stems: dict[str, str] = {}
    for text in texts:
        legal = _NOT_IN_FILE_NAMES.sub("_", text).encode(errors="replace")
        stem = base = legal[:_LONGEST_STEM].decode(errors="ignore")
        copies = count(2)
        while (key := unicodedata.normalize("NFD", stem).casefold()) in stems:
            stem = f"{base}~{next(copies)}"
        stems[key] = stem
    return list(stems.values())
