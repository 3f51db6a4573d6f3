"""KITTI's object labels: for each image, rows of a class, three values, the box in pixels, and the 3D pose."""

import re
from pathlib import Path

from hogdet.data.formats.entries import Box, Entry
from hogdet.data.formats.per_image import PerImageFormat
from hogdet.data.formats.text import is_number, is_prediction, number, read_lines
from hogdet.errors import HogdetError

_VALUES = 14  # a result file has a score after them
_ROW = re.compile(rb"[A-Za-z\x80-\xff][^:\r\n]*?[ \t]+-?[\d.]+[ \t]+-?\d(\.0*)?([ \t]+[-\d.e]+){12,13}[ \t]*(\r|\n|\Z)")


class Kitti(PerImageFormat):
    suffixes = (".txt",)

    @staticmethod
    def looks_right(data: bytes) -> object:
        return _ROW.match(data[:512])

    def parse(self, file: Path, entry: Entry) -> None:
        for where, line in read_lines(file):
            cells = line.split()
            start = next((index for index in range(1, len(cells)) if is_number(cells[index])), len(cells))
            label, values = " ".join(cells[:start]), cells[start:]
            if len(values) not in (7, _VALUES, _VALUES + 1):
                raise HogdetError(f"{where}: expected a class and {_VALUES} values, the box being the 4th to 7th.")
            x0, y0, x1, y1 = (number(value, where) for value in values[3:7])
            ignored = label.lower() == "dontcare"
            predicted = len(values) > _VALUES and is_prediction(values[-1])
            entry.boxes.append(Box("" if ignored else label, x0, y0, x1, y1, ignored, predicted=predicted))
