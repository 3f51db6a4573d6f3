"""The lists that OpenCV's cascade trainer takes: `image count x y width height ...`, and backgrounds."""

import re
from pathlib import Path

from hogdet.data.formats.documents import DocumentFormat
from hogdet.data.formats.entries import UNNAMED, Entry
from hogdet.data.formats.shapes import rectangle
from hogdet.data.formats.text import number, read_lines
from hogdet.data.layout.pairing import locate
from hogdet.data.layout.tree import Tree
from hogdet.data.names import is_backgrounds, role_of
from hogdet.errors import HogdetError

_ROW = r"(.+?\.[A-Za-z]\w{1,3})\"?\s+(\d+)((?:\s+-?[\d.]+)*)"


class OpenCv(DocumentFormat):
    """`label` is the class of every box. Backgrounds are in a list such as `bg.txt` or `negatives.txt`."""

    suffixes = (".dat", ".txt", ".lst", ".info", ".idx")

    def __init__(self, tree: Tree, *, label: str = UNNAMED) -> None:
        super().__init__(tree)
        self.label = str(label)
        self._taken: set[Path] = set()

    @staticmethod
    def looks_right(data: bytes) -> object:
        rows = [re.fullmatch(_ROW.encode(), line.strip()) for line in data[:8192].splitlines()[:20] if line.strip()]
        return 2 * sum(bool(row and len(row[3].split()) == 4 * int(row[2][:9])) for row in rows) > len(rows) and any(
            row and row[3] for row in rows
        )

    def parse(self, file: Path) -> list[Entry]:
        entries = []
        for where, line in read_lines(file):
            if line.startswith("#"):
                continue
            row = re.fullmatch(_ROW, line)
            entries.append(entry := Entry(written=(row[1] if row else line.split()[0]).strip('"'), where=where))
            with entry.parsing():
                values = [number(value, where) for value in row[3].split()] if row else []
                if not row or len(values) != 4 * number(row[2], where):
                    raise HogdetError(f"{where}: expected an image, a count, and that many times 'x y width height'.")
                entry.boxes = [rectangle(self.label, *values[start : start + 4]) for start in range(0, len(values), 4)]
        return entries

    def read(self, path: Path) -> list[Entry]:
        """With the backgrounds of the same role. A list that names none belongs to the training images."""
        entries = super().read(path)
        role = role_of(self.tree.name_of(path)) or "train"
        for file in self.tree.files(self.suffixes):
            name = self.tree.name_of(file)
            is_list = is_backgrounds(file.stem) and file not in self.files
            if is_list and (role_of(name) or "train") == role and file not in self._taken:
                self._taken.add(file)
                backgrounds = [Entry(written=line, where=where) for where, line in read_lines(file)]
                locate(backgrounds, file, self.finder)
                entries += backgrounds
        return entries
