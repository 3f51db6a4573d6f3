"""dlib's imglab XML."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from hogdet.data.formats.documents import DocumentFormat
from hogdet.data.formats.entries import UNNAMED, Box, Entry
from hogdet.data.formats.shapes import rectangle
from hogdet.data.formats.text import declared_size, flag, number, read_xml
from hogdet.data.layout.tree import Tree
from hogdet.errors import HogdetError


class Imglab(DocumentFormat):
    """`label` is the class of the boxes that have none."""

    suffixes = (".xml",)

    def __init__(self, tree: Tree, *, label: str = UNNAMED) -> None:
        super().__init__(tree)
        self.label = str(label)

    @staticmethod
    def looks_right(data: bytes) -> object:
        return b"<dataset" in data[:4096]

    def parse(self, file: Path) -> list[Entry]:
        dataset = read_xml(file)
        if dataset.find("images") is None:
            raise HogdetError(f"{file}: no <images>, so not an imglab file. Check the format.")
        entries = []
        for index, image in enumerate(dataset.iterfind("images/image"), 1):
            size = declared_size(image.get("height"), image.get("width"))
            entries.append(
                entry := Entry(declared_size=size, written=image.get("file", ""), where=f"{file}, image {index}")
            )
            with entry.parsing():
                entry.boxes = [_box(box, entry.where) for box in image.findall("box")]
        return entries


def _box(box: Element, where: str) -> Box:
    x, y, width, height = (number(box.get(key), f"{where}, {key}") for key in ("left", "top", "width", "height"))
    ignored = flag(box.get("ignore"), where) or flag(box.get("difficult"), where)
    angle = math.degrees(number(box.get("angle") or 0, f"{where}, angle"))
    return rectangle(box.findtext("label", "").strip(), x, y, width, height, angle)._replace(difficult=ignored)
