"""DOTA: for each image, rows of four corners in pixels, a class and a difficult flag."""

import re
from pathlib import Path

from hogdet.data.formats.entries import Entry
from hogdet.data.formats.per_image import PerImageFormat
from hogdet.data.formats.shapes import polygon
from hogdet.data.formats.text import flag, is_number, number, read_lines
from hogdet.errors import HogdetError

_HEADER = re.compile(r"#|[A-Za-z][\w ]*:")  # such as imagesource: and gsd:


class Dota(PerImageFormat):
    suffixes = (".txt",)

    @staticmethod
    def looks_right(data: bytes) -> object:
        return re.search(rb"(?m)\A(imagesource|gsd):|^[ \t]*(-?[\d.]+[ \t,]+){8}(?!nan)[A-Za-z_\x80-\xff]", data[:2048])

    def parse(self, file: Path, entry: Entry) -> None:
        for where, line in read_lines(file):
            if _HEADER.match(line):
                continue
            cells = line.replace(",", " ").split()
            if len(cells) < 9:
                raise HogdetError(f"{where}: expected 'x1 y1 x2 y2 x3 y3 x4 y4 class difficult'.")
            difficult = len(cells) > 9 and is_number(cells[-1]) and flag(cells.pop(), where)
            box = polygon(" ".join(cells[8:]), [number(cell, where) for cell in cells[:8]], where, oriented=True)
            entry.boxes.append(box._replace(difficult=difficult))
