"""PASCAL Annotation Version 1.00 text files, as in VOC2006 and Penn-Fudan."""

import re
from pathlib import Path

from hogdet.data.formats.entries import Box, Entry
from hogdet.data.formats.per_image import PerImageFormat
from hogdet.data.formats.text import declared_size, number
from hogdet.errors import HogdetError
from hogdet.storage import decoded, read_bytes

_PAIR = r"\(([^,()]*),([^,()]*)\)"
_BOX = re.compile(rf'Bounding box for object[^"]*"([^"]*)"[^:]*:\s*{_PAIR}\s*-\s*{_PAIR}')
_ORIGIN = re.compile(r"#\s*Top left pixel[^:]*:\s*\(\s*([01])\s*,")
_SIZE = re.compile(r"Image size[^:]*:\s*(\d+)\s*x\s*(\d+)")
_FILENAME = re.compile(r'Image filename\s*:\s*"(.*)"')


class PascalText(PerImageFormat):
    suffixes = (".txt",)

    @staticmethod
    def looks_right(data: bytes) -> object:
        return b"PASCAL Annotation" in data[:4096] or b"Image filename" in data[:4096]

    def parse(self, file: Path, entry: Entry) -> None:
        parse_pascal_text(file, entry)


def parse_pascal_text(file: Path, entry: Entry) -> None:
    entry.first_pixel = 1
    for index, text in enumerate(decoded(read_bytes(file), file, "latin-1").splitlines(), 1):
        where, line = f"{entry.where}:{index}", text.strip()
        if line.startswith("Bounding box"):
            if not (match := _BOX.match(line)):
                raise HogdetError(f'{where}: expected "label" ... : (Xmin, Ymin) - (Xmax, Ymax).')
            if not match[1].startswith("PASnull"):
                x0, y0, x1, y1 = (number(value, where) for value in match.groups()[1:])
                entry.boxes.append(Box(_class_name(match[1]), x0, y0, x1, y1, "Difficult" in match[1]))
        elif match := _ORIGIN.match(line):
            entry.first_pixel = int(match[1])
        elif match := _SIZE.match(line):
            entry.declared_size = declared_size(match[2], match[1])
        elif match := _FILENAME.match(line):
            entry.written = match[1]
    if not entry.written:
        raise HogdetError(f"{file}: no 'Image filename' line, so not a PASCAL annotation. Check the format.")


def _class_name(label: str) -> str:
    """`PAScarRearTrunc` is a car: capitals start the pose and the flags."""
    return re.split(r"(?<=.)[A-Z]", label[3:])[0] if label.startswith("PAS") else label
