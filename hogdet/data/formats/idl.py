"""The `.idl` lists of the ETH and TUD pedestrian sets: `"image": (x1, y1, x2, y2):score, ...;`"""

import re
from pathlib import Path

from hogdet.data.formats.documents import DocumentFormat
from hogdet.data.formats.entries import UNNAMED, Box, Entry
from hogdet.data.formats.text import number, read_lines
from hogdet.data.layout.tree import Tree
from hogdet.errors import HogdetError

_RECORD = re.compile(r'"([^"]+)"\s*:?(.*)')
_BOX = re.compile(r"\(([^,()]*),([^,()]*),([^,()]*),([^,()]*)\)(?:\s*:\s*[-+.\deE]+)?(?:/-?\d+)?")


class Idl(DocumentFormat):
    """`label` is the class of every box. Frames that a file does not list are not used."""

    suffixes = (".idl",)

    def __init__(self, tree: Tree, *, label: str = UNNAMED) -> None:
        super().__init__(tree)
        self.label = str(label)

    @staticmethod
    def looks_right(data: bytes) -> object:
        return data.startswith(b'"')

    def parse(self, file: Path) -> list[Entry]:
        entries = []
        for where, line in read_lines(file):
            record = _RECORD.fullmatch(line)
            entries.append(entry := Entry(written=record[1] if record else line, where=where))
            with entry.parsing():
                if not record or _BOX.sub("", record[2]).strip(",;. \t"):
                    raise HogdetError(f'{where}: expected "image": (x1, y1, x2, y2), ...;')
                entry.boxes = [self._box(corners, where) for corners in _BOX.findall(record[2])]
        return entries

    def _box(self, corners: tuple[str, ...], where: str) -> Box:
        x0, y0, x1, y1 = (number(value, where) for value in corners)
        return Box(self.label, min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))
