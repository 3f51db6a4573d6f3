"""COCO JSON, in the official layout or as labelling tools export it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hogdet.data.formats.base import Format
from hogdet.data.formats.entries import Box, Entry
from hogdet.data.formats.files import list_files
from hogdet.data.formats.text import declared_size, flag, number, tidy
from hogdet.data.sample import CategoryIds
from hogdet.errors import HogdetError
from hogdet.storage import read_text

_OTHER_TASKS = ("captions_", "image_info_", "panoptic_", "person_keypoints_", "stuff_")


class Coco(Format):
    def splits(self) -> dict[str, Path]:
        files = list_files(self.root, {".json"}, depth=1)
        return self.by_name(file for file in files if not file.name.startswith(_OTHER_TASKS))

    def read(self, split: Path) -> list[Entry]:
        document = _read_json(split)
        names, category_ids = _categories(document, split)
        self.category_ids |= category_ids

        entries = {}
        folders = self.image_folders(split, split.stem.removeprefix("instances_"))
        for where, image in _records(document, "images", split):
            if (key := _key(image, "id", where)) in entries:
                raise HogdetError(f"{where}: image id {key} is used twice. Give each image its own.")
            path = self.images.find([_key(image, "file_name", where)], folders, where)
            size = declared_size(image.get("height"), image.get("width"))
            entries[key] = Entry(path, declared_size=size, id=image["id"], category_ids=category_ids)

        for where, annotation in _records(document, "annotations", split):
            image_id, category_id = (
                _key(annotation, "image_id", where),
                _key(annotation, "category_id", where),
            )
            if image_id not in entries:
                raise HogdetError(f"{where}: image_id {image_id} is not in 'images'. Add it, or remove this.")
            if category_id not in names:
                raise HogdetError(f"{where}: category_id {category_id} is not in 'categories'. Add it.")
            entries[image_id].boxes.append(coco_box(annotation, names[category_id], where))
        return list(entries.values())


def read_ids(file: Path) -> tuple[list[tuple[str, int | str]], CategoryIds]:
    """Each image's file name and id, and each class's id. The file needs no boxes, and its images need not be here."""
    document = _read_json(file)
    images = []
    for where, image in _records(document, "images", file):
        _key(image, "id", where)
        images.append((_key(image, "file_name", where), image["id"]))
    return images, _categories(document, file)[1]


def coco_box(annotation: Mapping[str, Any], label: str, where: str) -> Box:
    bbox = annotation.get("bbox")
    if not isinstance(bbox, list | tuple) or len(bbox) != 4:
        raise HogdetError(f"{where}: expected 'bbox': [x, y, width, height].")
    x, y, width, height = (number(value, where) for value in bbox)
    ignore, crowd = flag(annotation.get("ignore"), where), flag(annotation.get("iscrowd"), where)
    return Box(label, x, y, x + width, y + height, ignore, crowd)


def _read_json(file: Path) -> Any:
    try:
        return json.loads(read_text(file))
    except json.JSONDecodeError as error:
        raise HogdetError(f"{file}:{error.lineno}: not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError) as error:
        raise HogdetError(f"{file}: not usable JSON ({error}).") from None


def _categories(document: Any, file: Path) -> tuple[dict[str, str], CategoryIds]:
    """The class of each id as text, and the id of each class. Where a name has two ids, one that has boxes counts."""
    categories = _records(document, "categories", file)
    annotations = _records(document, "annotations", file) if "annotations" in document else []
    used = {_key(annotation, "category_id", where) for where, annotation in annotations}
    names, ids = {}, {}
    for where, category in categories:
        key, name = _key(category, "id", where), tidy(_key(category, "name", where))
        names[key] = name
        if name not in ids or key in used:
            ids[name] = category["id"]
    return names, ids


def _records(document: Any, section: str, file: Path) -> list[tuple[str, dict[str, Any]]]:
    records = document.get(section) if isinstance(document, dict) else None
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise HogdetError(f"{file}: expected a list of objects under {section!r}. Is it a COCO instances file?")
    return [(f"{file}, {section}[{index}]", record) for index, record in enumerate(records)]


def _key(record: dict[str, Any], field: str, where: str) -> str:
    """A field as text, so that the ids 7, 7.0 and "7" agree."""
    value = record.get(field)
    if not isinstance(value, int | float | str):
        raise HogdetError(f"{where}: {field!r} is missing, or neither a number nor a string.")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
