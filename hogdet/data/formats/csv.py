"""CSV: a row for each box, with columns known by their header."""

import re
from pathlib import Path

from hogdet.data.formats.base import Format
from hogdet.data.formats.entries import Box, Entry
from hogdet.data.formats.files import list_files
from hogdet.data.formats.table import HEADERS, Row, read_table
from hogdet.data.formats.text import declared_size, flag, number
from hogdet.data.notes import some
from hogdet.errors import HogdetError


class Csv(Format):
    """`one_based` is for corners copied from VOC. `label_column` names the class's column."""

    def __init__(self, root: Path, *, one_based: bool = False, label_column: str | None = None) -> None:
        super().__init__(root)
        self.first_pixel = 1 if one_based else None
        self.label_column = label_column

    def splits(self) -> dict[str, Path]:
        return self.by_name(list_files(self.root, {".csv", ".tsv"}, depth=1))

    def read(self, split: Path) -> list[Entry]:
        layout, rows = read_table(split, self.label_column)
        label = self._label_field(rows, split)
        folders = self.image_folders(split)
        entries = []
        for where, row in rows:
            size = _image_size(row, layout)
            entry = Entry(self.images.find([row["path"]], folders, where), [], size, self.first_pixel)
            if any(row[field] for field in layout):
                entry.boxes.append(self._box(row, layout, row.get(label, ""), where))
            entries.append(entry)

        boxes = [box for entry in entries for box in entry.boxes]
        if 2 * sum(box.x1 < box.x0 or box.y1 < box.y0 for box in boxes) > len(boxes) > 1:
            raise HogdetError(
                f"{split}: most boxes end before they begin, so they are probably x, y, width, height. "
                "If so, give the columns those names."
            )
        if boxes and all(abs(value) < 1.5 for box in boxes for value in box[1:5]):
            if self.first_pixel:
                raise HogdetError(f"{split}: the values are fractions of the image, so one_based does not apply.")
            self.notes.say(f"Took the values in {split.name} as fractions of the image's size.")
            for entry in entries:
                entry.relative = True
        return entries

    def _label_field(self, rows: list[Row], file: Path) -> str:
        """The class is under a usual header, or else in the only other column that holds words."""
        if not rows or "label" in rows[0][1]:
            return "label"
        others = [field for field in rows[0][1] if field not in HEADERS]
        worded = [field for field in others if any(re.search(r"[^\W\d]", row[field]) for _, row in rows)]
        if len(worded) > 1:
            raise HogdetError(f"{file}: the class could be in column {some(worded)}. Set label_column.")
        if worded:
            self.notes.say(f"Took the classes in {file.name} from column {worded[0]}.")
        return worded[0] if worded else "label"

    def _box(self, row: dict[str, str], layout: tuple[str, ...], label: str, where: str) -> Box:
        x0, y0, x1, y1 = (number(row[field], where) for field in layout)
        if "cx" in layout:
            x0, y0 = x0 - x1 / 2, y0 - y1 / 2
        if "w" in layout:
            last = 1 if self.first_pixel else 0
            x1, y1 = x0 + x1 - last, y0 + y1 - last
        return Box(label, x0, y0, x1, y1, flag(row.get("difficult"), where), flag(row.get("crowd"), where))


def _image_size(row: dict[str, str], layout: tuple[str, ...]) -> tuple[int, int] | None:
    beside_corners = None if "w" in layout else declared_size(row.get("h"), row.get("w"))
    return declared_size(row.get("image_h"), row.get("image_w")) or beside_corners
