"""Tables of boxes as spreadsheets save them: finding the header, the delimiter and the decimal mark."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from hogdet.errors import HogdetError
from hogdet.storage import read_text

# Headers, in lower case and without punctuation, the most telling first.
HEADERS = {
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


def read_table(file: Path, label_column: str | None) -> tuple[tuple[str, ...], list[Row]]:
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
            rows = [(where, _row(cells, fields, delimiter, where)) for where, cells in lines if cells != header]
            _settle_decimals(rows, delimiter)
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
    for field, spellings in HEADERS.items():
        names = [_plain(label_column)] if field == "label" and label_column else spellings.split()
        if name := next((name for name in names if name in unclaimed), None):
            fields[unclaimed.pop(name)] = field
    return fields


def _row(cells: list[str], fields: list[str], delimiter: str, where: str) -> dict[str, str]:
    if any(cells[len(fields) :]):
        raise HogdetError(f"{where}: more cells than the header has. Quote those that hold {delimiter!r}.")
    return dict(zip(fields, cells + [""] * len(fields), strict=False))


def _settle_decimals(rows: list[Row], delimiter: str) -> None:
    """Turn decimal commas into points, unless a mark might be separating thousands."""
    numeric = [field for field in HEADERS if field not in ("path", "label")]
    cells = [(where, row, field) for where, row in rows for field in numeric if re.search("[.,]", row.get(field, ""))]
    marks = {mark for _, row, field in cells for mark in ".," if mark in row[field]}
    if delimiter == "," and "," not in marks:
        return
    doubtful = [(where, row[field]) for where, row, field in cells if re.match(r"[1-9]\d?[.,]\d{3}(?!\d)", row[field])]
    if doubtful and (len(doubtful) == len(cells) or len(marks) > 1):
        where, value = doubtful[0]
        raise HogdetError(f"{where}: {value!r} may have a thousands separator. Save the numbers without one.")
    for _, row, field in cells:
        row[field] = row[field].replace(",", ".")
