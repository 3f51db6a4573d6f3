"""PASCAL VOC XML, from the 2007 to 2012 challenges and from labelling tools."""

from pathlib import Path
from xml.etree.ElementTree import Element

from hogdet.data.entries import Box, Entry
from hogdet.data.formats.per_image import PerImageFormat
from hogdet.data.text import declared_size, flag, number, read_xml
from hogdet.errors import HogdetError


class Voc(PerImageFormat):
    suffix = ".xml"

    def parse(self, file: Path, folders: list[Path]) -> Entry:
        annotation = read_xml(file)
        if annotation.tag.lower() != "annotation":
            raise HogdetError(f"{file}: holds <{annotation.tag}>, not VOC's <annotation>. Check the format.")
        boxes, size = voc_boxes(annotation, str(file))
        image = self.images.find([file.stem, annotation.findtext("filename", "")], folders, str(file))
        return Entry(image, boxes, size, first_pixel=1)


def voc_boxes(annotation: Element, where: str) -> tuple[list[Box], tuple[int, int] | None]:
    boxes = []
    for index, item in enumerate(annotation.findall("object"), 1):
        place = f"{where}, object {index}"
        corners = item.find("bndbox")
        if corners is None:
            raise HogdetError(f"{place}: no <bndbox>. Add one, or remove the object.")
        x0, y0, x1, y1 = (
            number(corners.findtext(t), f"{place}, <{t}>") for t in ("xmin", "ymin", "xmax", "ymax")
        )
        boxes.append(Box(item.findtext("name", ""), x0, y0, x1, y1, flag(item.findtext("difficult"), place)))
    return boxes, declared_size(annotation.findtext("size/height"), annotation.findtext("size/width"))
