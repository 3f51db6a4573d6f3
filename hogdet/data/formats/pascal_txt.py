"""PASCAL Annotation Version 1.00 text files, as in VOC2006 and Penn-Fudan."""

import re
from pathlib import Path

from hogdet.data.formats.entries import Box, Entry
from hogdet.data.formats.files import ImageFinder
from hogdet.data.formats.per_image import PerImageFormat
from hogdet.data.formats.text import declared_size, number, read_lines
from hogdet.errors import HogdetError

_PAIR = r"\(([^,()]*),([^,()]*)\)"
_BOX = re.compile(rf'Bounding box for object[^"]*"([^"]*)"[^:]*:\s*{_PAIR}\s*-\s*{_PAIR}')
_ORIGIN = re.compile(r"#\s*Top left pixel[^:]*:\s*\(\s*([01])\s*,")
_SIZE = re.compile(r"Image size[^:]*:\s*(\d+)\s*x\s*(\d+)")
_FILENAME = re.compile(r'Image filename\s*:\s*"(.*)"')


class PascalText(PerImageFormat):
    suffix = ".txt"

    def parse(self, file: Path, folders: list[Path]) -> Entry:
        return parse_pascal_text(file, folders, self.images)


def parse_pascal_text(file: Path, folders: list[Path], images: ImageFinder) -> Entry:
    names, boxes, size, first_pixel = [file.stem], [], None, 1
    for where, line in read_lines(file):
        if line.startswith("Bounding box"):
            if not (match := _BOX.match(line)):
                raise HogdetError(f'{where}: expected "label" ... : (Xmin, Ymin) - (Xmax, Ymax).')
            if not match[1].startswith("PASnull"):
                x0, y0, x1, y1 = (number(value, where) for value in match.groups()[1:])
                boxes.append(Box(_class_name(match[1]), x0, y0, x1, y1, "Difficult" in match[1]))
        elif match := _ORIGIN.match(line):
            first_pixel = int(match[1])
        elif match := _SIZE.match(line):
            size = declared_size(match[2], match[1])
        elif match := _FILENAME.match(line):
            names.append(match[1])
    if len(names) == 1:
        raise HogdetError(f"{file}: no 'Image filename' line, so not a PASCAL annotation. Check the format.")
    return Entry(images.find(names, folders, str(file)), boxes, size, first_pixel)


def _class_name(label: str) -> str:
    """`PAScarRearTrunc` is a car: capitals start the pose and the flags."""
    return re.split(r"(?<=.)[A-Z]", label[3:])[0] if label.startswith("PAS") else label
