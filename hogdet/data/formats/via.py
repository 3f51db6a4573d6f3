"""The VGG Image Annotator's JSON, versions 1 and 2, and the regions that its CSV export holds too."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from hogdet.data.formats.documents import DocumentFormat
from hogdet.data.formats.entries import Box, Entry
from hogdet.data.formats.shapes import NOT_BOXES, ellipse, polygon, rectangle
from hogdet.data.formats.text import Record, items, number, numbers, read_json, record, records
from hogdet.data.layout.tree import Tree
from hogdet.data.notes import Notes, some
from hogdet.errors import HogdetError

Region = tuple[Entry, Record, Record]  # its image, its shape and its attributes

_CLASS_KEYS = "class", "class_name", "label", "category", "name", "type", "object"


class Via(DocumentFormat):
    """`label_column` names the region attribute that holds the class."""

    suffixes = (".json",)

    def __init__(self, tree: Tree, *, label_column: str | None = None) -> None:
        super().__init__(tree)
        self.label_column = label_column

    @staticmethod
    def looks_right(data: bytes) -> object:
        return data.startswith(b"{") and b'"shape_attributes"' in data

    def parse(self, file: Path) -> list[Entry]:
        document = record(read_json(file), str(file))
        entries, regions = [], []
        for key, value in record(document.get("_via_img_metadata", document), str(file)).items():
            image = record(value, where := f"{file}, {key}")
            entries.append(entry := Entry(written=str(image.get("filename", "")), where=where))
            found = image.get("regions")
            for region in records(list(found.values()) if isinstance(found, dict) else found, where):
                shape, attributes = (record(region.get(f"{part}_attributes"), where) for part in ("shape", "region"))
                regions.append((entry, shape, attributes))
        add_regions(regions, self.label_column, file, self.notes)
        return entries


def add_regions(regions: Sequence[Region], class_key: str | None, file: Path, notes: Notes) -> None:
    """Add each region's box to its entry. The class is under a usual name, or in the only attribute with values."""
    used: dict[str, set[str]] = defaultdict(set)
    for _, _, attributes in regions:
        for key, value in attributes.items():
            used[key] |= {_value(value)} - {""}
    keys = [key for key, values in used.items() if values]
    usual = [key for name in _CLASS_KEYS for key in keys if key.lower() == name]
    if class_key not in (None, *keys) or (not class_key and not usual and len(keys) > 1):
        raise HogdetError(f"{file}: the class could be in the attribute {some(keys)}. Set label_column to one.")
    chosen = class_key or next(iter(usual + keys), "")
    for entry, shape, attributes in regions:
        if shape.get("name") in ("point", "polyline"):
            notes.count(NOT_BOXES, file)
        elif shape:
            with entry.parsing():
                entry.boxes.append(_box(shape, _value(attributes.get(chosen)), entry.where))


def _value(attribute: object) -> str:
    """A set of checkboxes gives the first that is ticked."""
    if isinstance(attribute, dict):
        return next((str(option) for option, ticked in attribute.items() if ticked), "")
    return "" if attribute is None else str(attribute).strip()


def _box(shape: Record, label: str, where: str) -> Box:
    match shape.get("name"):
        case "rect":
            return rectangle(label, *numbers(shape, "x y width height", where))
        case "circle":
            return ellipse(label, *numbers(shape, "cx cy r r", where))
        case "ellipse":
            angle = math.degrees(number(shape.get("theta") or 0, where))
            x, y, radius_x, radius_y = numbers(shape, "cx cy rx ry", where)
            return ellipse(label, x, y, radius_x, radius_y, angle)
        case "polygon":
            points = zip(*(items(shape.get(f"all_points_{axis}"), where) for axis in "xy"), strict=False)
            return polygon(label, [number(value, where) for point in points for value in point], where)
    raise HogdetError(f"{where}: cannot put a box around a {shape.get('name')!r}.")
