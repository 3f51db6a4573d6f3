"""CSV: a row for each box, with columns known by their header."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from hogdet.data.entries import Box, Entry
from hogdet.data.files import list_files
from hogdet.data.formats.base import Format
from hogdet.data.notes import some
from hogdet.data.text import declared_size, flag, number, read_text
from hogdet.errors import HogdetError

# Headers, in lower case and without punctuation, the most telling first.
_HEADERS = {
    "path": "filepath imagepath imgpath path filename file imagename imagefile image img imageid frame",
    "label": "classname labelname categoryname class label category classid categoryid",
    "x0": "xmin minx x0 x1 left xtl bboxx x",
    "y0": "ymin miny y0 y1 top ytl bboxy y",
    "x1": "xmax maxx x2 x1 right xbr",
    "y1": "ymax maxy y2 y1 bottom ybr",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "w": "bboxwidth boxwidth bboxw w width",
    "h": "bboxheight boxheight bboxh h height",
    "image_w": "imagewidth imgwidth",
    "image_h": "imageheight imgheight",
    "difficult": "difficult isdifficult ignore",
    "crowd": "iscrowd crowd isgroupof",
}
_LAYOUTS = ("x0", "y0", "x1", "y1"), ("cx", "cy", "w", "h"), ("x0", "y0", "w", "h")

Row = tuple[str, dict[str, str]]  # its place, and its cells by field


class Csv(Format):
    """`one_based` is for corners copied from VOC. `label_column` names the class's column."""

    def __init__(self, root: Path, *, one_based: bool = False, label_column: str | None = None) -> None:
        super().__init__(root)
        self.first_pixel = 1 if one_based else None
        self.label_column = label_column

    def splits(self) -> dict[str, Path]:
        return self.by_name(list_files(self.root, {".csv", ".tsv"}, depth=1))

    def read(self, split: Path) -> list[Entry]:
        layout, rows = _read_table(split, self.label_column)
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
            self.notes.say(f"Took the values in {split.name} as fractions of the image's size.")
            for entry in entries:
                entry.relative, entry.first_pixel = True, None
        return entries

    def _label_field(self, rows: list[Row], file: Path) -> str:
        """The class is under a usual header, or else in the only other column that holds words."""
        if not rows or "label" in rows[0][1]:
            return "label"
        others = [field for field in rows[0][1] if field not in _HEADERS]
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


def _read_table(file: Path, label_column: str | None) -> tuple[tuple[str, ...], list[Row]]:
    """The four fields that hold a box, and the rows. The delimiter is the one that reveals a header."""
    text = read_text(file)
    for delimiter in ",;\t|":
        lines = _lines(text, delimiter, file)
        for _, header in lines:
            fields = _fields(header, label_column)
            layout = next((layout for layout in _LAYOUTS if {"path", *layout} <= set(fields)), None)
            if layout is None:
                continue
            if label_column is not None and _plain(label_column) not in map(_plain, header):
                raise HogdetError(f"{file}: label_column={label_column} is not one of {', '.join(header)}.")
            rows = [
                (where, _row(cells, fields, delimiter, where)) for where, cells in lines if cells != header
            ]
            return layout, rows
    raise HogdetError(f"{file}: found no header. Start with a row like: filename,class,xmin,ymin,xmax,ymax")


def _lines(text: str, delimiter: str, file: Path) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield f"{file}:{reader.line_num}", [cell.strip() for cell in cells]
    except csv.Error as error:
        raise HogdetError(f"{file}:{reader.line_num}: {error}. Look for an unclosed quote.") from None


def _plain(header: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", str(header).lower())


def _fields(header: list[str], label_column: str | None) -> list[str]:
    """The field that each column holds. One that holds none keeps its header, in quotes."""
    fields = [repr(cell) for cell in header]
    unclaimed = {_plain(cell): index for index, cell in reversed(list(enumerate(header)))}
    for field, spellings in _HEADERS.items():
        names = [_plain(label_column)] if field == "label" and label_column else spellings.split()
        if name := next((name for name in names if name in unclaimed), None):
            fields[unclaimed.pop(name)] = field
    return fields


def _row(cells: list[str], fields: list[str], delimiter: str, where: str) -> dict[str, str]:
    if any(cells[len(fields) :]):
        raise HogdetError(f"{where}: more cells than the header has. Quote those that hold {delimiter!r}.")
    row = dict(zip(fields, cells + [""] * len(fields), strict=False))
    for field in row.keys() & _HEADERS.keys() - {"path", "label"}:
        # Where commas separate the cells, 1,234 may as well be a thousand, and is left to be refused.
        if delimiter != "," or not re.fullmatch(r"[1-9]\d{0,2},\d{3}", row[field]):
            row[field] = row[field].replace(",", ".")
    return row
