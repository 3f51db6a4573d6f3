"""The `.idl` lists of the ETH and TUD pedestrian sets: `"image": (x1, y1, x2, y2):score, ...;`"""

import re
from pathlib import Path

from hogdet.data.formats.base import Format
from hogdet.data.formats.entries import UNNAMED, Box, Entry
from hogdet.data.formats.files import list_files
from hogdet.data.formats.text import number, read_lines
from hogdet.errors import HogdetError

_RECORD = re.compile(r'"([^"]+)"\s*:?(.*)')
_BOX = re.compile(r"\(([^,()]*),([^,()]*),([^,()]*),([^,()]*)\)(?:\s*:\s*[-+.\deE]+)?(?:/-?\d+)?")


class Idl(Format):
    """`label` is the class of every box. Frames that a file does not list are not used."""

    def __init__(self, root: Path, *, label: str = UNNAMED) -> None:
        super().__init__(root)
        self.label = str(label)

    def splits(self) -> dict[str, Path]:
        return self.by_name(list_files(self.root, {".idl"}, depth=1))

    def read(self, split: Path) -> list[Entry]:
        folders = self.image_folders(split)
        entries = []
        for where, line in read_lines(split):
            record = _RECORD.fullmatch(line)
            if not record or _BOX.sub("", record[2]).strip(",;. \t"):
                raise HogdetError(f'{where}: expected "image": (x1, y1, x2, y2), ...;')
            boxes = [self._box(corners, where) for corners in _BOX.findall(record[2])]
            entries.append(Entry(self.images.find([record[1]], folders, where), boxes))
        return entries

    def _box(self, corners: tuple[str, ...], where: str) -> Box:
        x0, y0, x1, y1 = (number(value, where) for value in corners)
        return Box(self.label, min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))
