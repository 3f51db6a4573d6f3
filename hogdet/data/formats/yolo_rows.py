"""What the numbers after a YOLO row's class are. A box comes alone, or with a score, a track id or keypoints."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from hogdet.data.formats.entries import Box
from hogdet.data.formats.meanings import LARGEST_FRACTION, fits
from hogdet.data.formats.shapes import centred, is_parallelogram, polygon
from hogdet.data.formats.text import is_background, is_number, is_prediction, number
from hogdet.errors import HogdetError

Layout = Literal["box first", "box second", "box and score", "score and box", "polygon"]

_MOST = 0.8


class Row(NamedTuple):
    where: str
    label: str
    values: list[float]


def split_row(line: str, where: str) -> Row | None:
    """None for a comment, or a row that only says that there is no object."""
    cells = line.split()
    if "," in line or ";" in line:
        cells = [cell.strip(",;").replace(",", ".") for cell in cells]
        if len(cells) < 5:  # the commas separate the values, and are not decimal
            cells = line.replace(",", " ").replace(";", " ").split()
    if line.startswith("#") or not cells or is_background(cells[1:] or cells):
        return None
    start = 1
    if not is_number(cells[0]):  # a name, which may have several words
        start = next((index for index, cell in enumerate(cells) if is_number(cell)), len(cells))
    if len(cells) < start + 4:
        raise HogdetError(f"{where}: expected 'class x y width height', or a class and a polygon.")
    return Row(where, " ".join(cells[:start]), [number(cell, where) for cell in cells[start:]])


def row_box(row: Row, label: str, layout: Layout) -> Box:
    values = row.values
    if layout == "polygon":
        used, score = values[: len(values) // 2 * 2], values[-1] if len(values) % 2 else None
    elif layout in ("box second", "score and box"):
        used, score = values[1:5], values[0] if layout == "score and box" else None
    else:
        used, score = values[:4], values[4] if layout == "box and score" else None
    if max(map(abs, used)) > LARGEST_FRACTION:
        raise HogdetError(f"{row.where}: these values look like pixels. Divide them by the image's size.")
    box = polygon(label, used, row.where) if layout == "polygon" else centred(label, *used)
    return box._replace(predicted=True) if is_prediction(score) and not float(score or 0).is_integer() else box


def layout_of_five(files: Sequence[Sequence[Row]]) -> Layout:
    """For the rows of five numbers in each file of a folder."""
    rows = [row for some in files for row in some]
    firsts, lasts = [row.values[0] for row in rows], [row.values[4] for row in rows]
    if all(map(float.is_integer, firsts)) and not all(map(float.is_integer, lasts)):
        return "box second"
    if all(0 <= value <= 1 for value in lasts):
        misfits = [sum(not fits(centred("", *row.values[at : at + 4]), (1, 1)) for row in rows) for at in (0, 1)]
        return "score and box" if misfits[0] > len(rows) / 2 and not misfits[1] else "box and score"
    ids = [[(row.label, row.values[4]) for row in some if row.values[4] != -1] for some in files]
    if all(value.is_integer() and value >= -1 for value in lasts) and all(len(set(some)) == len(some) for some in ids):
        return "box first"
    raise HogdetError(
        f"{rows[0].where}: the sixth values are neither scores nor track ids. If they are angles of rotation, their "
        "unit and direction are unknown: write each box as its class and four corners."
    )


def layout_of_many(rows: Sequence[Row]) -> Layout:
    """For the rows of six or more numbers in a folder: polygons, or boxes followed by more."""
    all_values = [row.values for row in rows]
    lengths = set(map(len, all_values))
    if all(len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2} for values in all_values):
        return "box first"  # keypoints with visibility flags
    if lengths == {6} and all(values[5].is_integer() for values in all_values):
        return "box and score"  # and a track id
    if lengths == {6} and all(values[0].is_integer() for values in all_values):
        return "box second"
    if all(map(is_parallelogram, all_values)):
        return "polygon"

    def mostly(found: Sequence[bool]) -> bool:
        return sum(found) >= _MOST * len(found)

    strides = [step for step in (2, 3) if all((length - 4) % step == 0 for length in lengths)]
    if not any(mostly([_holds_its_points(values, step) for values in all_values]) for step in strides):
        return "polygon"
    hidden = any((0, 0) in zip(values[4::2], values[5::2], strict=False) for values in all_values)
    if (
        hidden
        or any(length % 2 for length in lengths)
        or not mostly([_starts_like_polygon(values) for values in all_values])
    ):
        return "box first"
    if len(lengths) > 1:
        return "polygon"
    raise HogdetError(
        f"{rows[0].where}: these rows could be polygons, or boxes followed by keypoints. "
        "Say which in a data.yaml, with 'kpt_shape: [count, 2]' or 'task: segment'."
    )


def _holds_its_points(values: list[float], step: int) -> bool:
    """Whether the first four numbers are a box in the image, with the rest as keypoints spread over it."""
    x, y, width, height = values[:4]
    points = [point for point in zip(values[4::step], values[5::step], strict=True) if max(point) > 0]
    reach = [max(abs(px - x) / max(width, 1e-9), abs(py - y) / max(height, 1e-9)) for px, py in points]
    return fits(centred("", x, y, width, height), (1, 1)) and max(reach, default=0) <= 0.6


def _starts_like_polygon(values: list[float]) -> bool:
    """Whether the second pair lies among the others, as a vertex would and a width and height would not."""
    for axis in (0, 1):
        others = [values[axis], *values[4 + axis :: 2]]
        slack = (max(others) - min(others)) / 2
        if not min(others) - slack <= values[2 + axis] <= max(others) + slack:
            return False
    return True
