"""From what annotation files say to samples: one box convention, and repairs that are counted."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogdet.data.formats.files import below_common_folder
from hogdet.data.formats.text import tidy
from hogdet.data.media.images import Header, read_header, read_image
from hogdet.data.notes import Notes
from hogdet.data.sample import CategoryIds, Sample

UNNAMED = "object"  # the class of boxes that have no label
_THINNEST = 0.01  # pixels; float32 cannot keep closer corners apart


class Box(NamedTuple):
    label: str
    x0: float
    y0: float
    x1: float
    y1: float
    difficult: bool = False
    crowd: bool = False


@dataclass
class Entry:
    """What an annotation file says about one image, in the file's own coordinates.

    Attributes:
        declared_size: The `(H, W)` that the file states.
        first_pixel: Given when corners name the box's first and last pixels: the number, 0 or 1, of the
            image's first pixel. Otherwise corners are 0-based and half-open.
        relative: Coordinates are fractions of the image's width and height.
        margin: Pixels of reflection to add around the image.
    """

    path: Path
    boxes: list[Box] = field(default_factory=list)
    declared_size: tuple[int, int] | None = None
    first_pixel: int | None = None
    relative: bool = False
    margin: int = 0
    id: int | str | None = None
    category_ids: CategoryIds | None = None


def to_samples(entries: Sequence[Entry], notes: Notes) -> list[Sample]:
    """Check every image and repair its boxes. Entries for the same image are joined."""
    by_image: dict[Path, list[Entry]] = {}
    for entry in entries:
        by_image.setdefault(entry.path, []).append(entry)
    names = _unique_names(list(by_image))
    samples = [_sample(name, group, notes) for name, group in zip(names, by_image.values(), strict=True)]
    spellings: dict[str, str] = {}
    for label in sorted({label for sample in samples for label in sample.labels}):
        plain = unicodedata.normalize("NFKC", label).casefold().strip(".,")
        if (first := spellings.setdefault(plain, label)) != label:
            notes.say(f"{first!r} and {label!r} are separate classes. Respell one if they are the same.")
    return samples


def make_sample(
    name: str,
    image: Callable[[], Tensor],
    size: tuple[int, int],
    boxes: Sequence[Box],
    id: int | str | None = None,
    path: Path | None = None,
) -> Sample:
    return Sample(
        name,
        image,
        size,
        boxes=torch.tensor([box[1:5] for box in boxes], dtype=torch.float32).view(-1, 4),
        labels=tuple(box.label for box in boxes),
        difficult=torch.tensor([box.difficult or box.crowd for box in boxes], dtype=torch.bool),
        crowd=torch.tensor([box.crowd for box in boxes], dtype=torch.bool),
        id=id,
        path=path,
    )


def repaired(entry: Entry, header: Header, notes: Notes) -> list[Box]:
    """The entry's usable boxes, 0-based and half-open in the upright image."""
    height, width = header.size
    stored = (width, height) if header.orientation >= 5 else header.size
    sideways = entry.declared_size == stored != header.size
    if sideways:
        notes.count("Images labelled before their EXIF rotation, boxes turned", entry.path)
    elif entry.declared_size not in (None, header.size):
        notes.count("Images of another size than declared, boxes kept as written", entry.path)

    boxes = []
    for box in entry.boxes:
        x0, y0, x1, y1 = _corners(box, entry, header, sideways)
        if box.x0 == box.x1 or box.y0 == box.y1 or min(x1 - x0, y1 - y0) < _THINNEST:
            notes.count("Boxes without area, dropped", entry.path)
            continue
        if x1 <= 0 or y1 <= 0 or x0 >= width or y0 >= height:
            notes.count("Boxes outside their image, dropped", entry.path)
            continue
        if box.x1 < box.x0 or box.y1 < box.y0:
            notes.count("Inverted boxes, reordered", entry.path)
        if x0 < -1 or y0 < -1 or x1 > width + 1 or y1 > height + 1:  # one pixel is a matter of convention
            notes.count("Boxes that overhang their image, kept", entry.path)
        boxes.append(Box(tidy(box.label) or UNNAMED, x0, y0, x1, y1, box.difficult, box.crowd))
    return boxes


def _corners(box: Box, entry: Entry, header: Header, sideways: bool) -> tuple[float, float, float, float]:
    height, width = header.size
    (x0, x1), (y0, y1) = sorted((box.x0, box.x1)), sorted((box.y0, box.y1))
    if entry.relative:
        x0, y0, x1, y1 = (round(v, 2) for v in (x0 * width, y0 * height, x1 * width, y1 * height))
    if (first := entry.first_pixel) is not None:
        x0, y0, x1, y1 = x0 - first, y0 - first, x1 - first + 1, y1 - first + 1
    if sideways:
        x0, y0, x1, y1 = y0, x0, y1, x1
        if header.orientation in (6, 7):
            x0, x1 = width - x1, width - x0
        if header.orientation in (7, 8):
            y0, y1 = height - y1, height - y0
    return x0, y0, x1, y1


def merged(boxes: Sequence[Box], path: Path, notes: Notes) -> list[Box]:
    """One of each box. Of copies that differ in their flags, one that is not difficult stays."""
    distinct: dict[tuple[object, ...], Box] = {}
    for box in boxes:
        if box[:5] in distinct:
            notes.count("Duplicated boxes, merged", path)
        distinct[box[:5]] = min(box, distinct.get(box[:5], box))
    return list(distinct.values())


def _sample(name: str, entries: list[Entry], notes: Notes) -> Sample:
    path, margin = entries[0].path.absolute(), entries[0].margin
    header = read_header(path)
    boxes = merged([box for entry in entries for box in repaired(entry, header, notes)], path, notes)
    if not margin:
        sample = make_sample(name, partial(read_image, path), header.size, boxes, entries[0].id, path)
        return replace(sample, category_ids=entries[0].category_ids)
    size = header.size[0] + 2 * margin, header.size[1] + 2 * margin
    sample = make_sample(name, partial(_read_padded, path, margin), size, boxes, path=path)
    return replace(sample, boxes=sample.boxes + margin, padded=True)


def _read_padded(path: Path, margin: int) -> Tensor:
    border = (margin, margin)
    return torch.from_numpy(np.pad(read_image(path).numpy(), ((0, 0), border, border), mode="reflect"))


def _unique_names(paths: list[Path]) -> list[str]:
    """File stems, or paths below the common folder if stems repeat."""
    stems = [path.stem for path in paths]
    if len(set(stems)) == len(stems):
        return stems
    return [name.as_posix() for name in below_common_folder(paths)]
