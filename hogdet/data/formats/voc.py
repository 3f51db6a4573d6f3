"""PASCAL VOC XML, from the 2007 to 2012 challenges and from labelling tools."""

from pathlib import Path
from xml.etree.ElementTree import Element

from hogdet.data.formats.entries import Box, Entry
from hogdet.data.formats.per_image import PerImageFormat
from hogdet.data.formats.text import declared_size, flag, number, read_xml
from hogdet.errors import HogdetError

CORNERS = "xmin", "ymin", "xmax", "ymax"


class Voc(PerImageFormat):
    suffix = ".xml"

    def parse(self, file: Path, folders: list[Path]) -> Entry:
        annotation = read_xml(file)
        if annotation.tag.lower() != "annotation":
            raise HogdetError(f"{file}: holds <{annotation.tag}>, not VOC's <annotation>. Check the format.")
        objects = enumerate(annotation.findall("object"), 1)
        boxes = [_box(item, f"{file}, object {index}") for index, item in objects]
        size = declared_size(annotation.findtext("size/height"), annotation.findtext("size/width"))
        image = self.images.find([file.stem, annotation.findtext("filename", "")], folders, str(file))
        return Entry(image, boxes, size, first_pixel=1)


def _box(item: Element, where: str) -> Box:
    corners = item.find("bndbox")
    if corners is None:
        raise HogdetError(f"{where}: no <bndbox>. Add one, or remove the object.")
    x0, y0, x1, y1 = (number(corners.findtext(tag), f"{where}, <{tag}>") for tag in CORNERS)
    return Box(item.findtext("name", ""), x0, y0, x1, y1, flag(item.findtext("difficult"), where))
