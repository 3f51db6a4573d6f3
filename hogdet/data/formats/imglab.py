"""dlib's imglab XML."""

from pathlib import Path
from xml.etree.ElementTree import Element

from hogdet.data.formats.base import Format
from hogdet.data.formats.entries import UNNAMED, Box, Entry
from hogdet.data.formats.files import list_files
from hogdet.data.formats.text import declared_size, flag, number, read_xml
from hogdet.errors import HogdetError


class Imglab(Format):
    """`label` is the class of the boxes that have none."""

    def __init__(self, root: Path, *, label: str = UNNAMED) -> None:
        super().__init__(root)
        self.label = str(label)

    def splits(self) -> dict[str, Path]:
        return self.by_name(list_files(self.root, {".xml"}, depth=1))

    def read(self, split: Path) -> list[Entry]:
        dataset = read_xml(split)
        if dataset.find("images") is None:
            raise HogdetError(f"{split}: no <images>, so not an imglab file. Check the format.")
        folders = self.image_folders(split)
        entries = []
        for index, image in enumerate(dataset.iterfind("images/image"), 1):
            where = f"{split}, image {index}"
            path = self.images.find([image.get("file", "")], folders, where)
            boxes = [_box(box, where) for box in image.findall("box")]
            entries.append(Entry(path, boxes, declared_size(image.get("height"), image.get("width"))))

        classes = sorted({box.label or self.label for e in entries for box in e.boxes if not box.difficult})
        for entry in entries:
            entry.boxes = [named for box in entry.boxes for named in self._named(box, classes)]
        return entries

    def _named(self, box: Box, classes: list[str]) -> list[Box]:
        """An ignore region without a label holds for every class."""
        labels = classes if classes and box.difficult and not box.label else [box.label or self.label]
        return [box._replace(label=label) for label in labels]


def _box(box: Element, where: str) -> Box:
    x, y, width, height = (number(box.get(key), f"{where}, {key}") for key in ("left", "top", "width", "height"))
    ignored = flag(box.get("ignore"), where) or flag(box.get("difficult"), where)
    return Box(box.findtext("label", "").strip(), x, y, x + width, y + height, ignored)
