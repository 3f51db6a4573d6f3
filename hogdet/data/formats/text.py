"""Text, numbers and XML out of annotation files, with errors that say where."""

import re
import unicodedata
from pathlib import Path
from xml.etree import ElementTree

from hogdet.errors import HogdetError
from hogdet.storage import read_text

_LARGEST_NUMBER = 1e9


def read_lines(path: Path) -> list[tuple[str, str]]:
    """Each line that is not blank, stripped, after its place as `file:line`."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return [(f"{path}:{index}", line.strip()) for index, line in lines if line.strip()]


def read_xml(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_text(path).strip())
    except ElementTree.ParseError as error:
        raise HogdetError(f"{path}: not valid XML ({error}). Correct or remove it.") from None


def number(value: object, where: str) -> float:
    """A finite number, out of text or JSON."""
    try:
        result = float(str(value))
    except ValueError:
        result = float("nan")
    if not abs(result) < _LARGEST_NUMBER:
        found = "nothing" if value in (None, "") else repr(value)[:40]
        raise HogdetError(f"{where}: expected a number, found {found}.")
    return result


def flag(value: object, where: str) -> bool:
    """A yes or no. Absent means no."""
    word = str(value).strip().lower()
    if word in ("", "none", "false", "no", "unspecified"):
        return False
    return word in ("true", "yes") or number(value, where) != 0


def declared_size(height: object, width: object) -> tuple[int, int] | None:
    """`(H, W)` if both are usable. It is only a cross-check, so anything else counts as absent."""
    try:
        size = round(number(height, "")), round(number(width, ""))
    except HogdetError:
        return None
    return size if min(size) > 0 else None


def tidy(name: str) -> str:
    """One spelling for a name, however its accents and spaces were typed."""
    return re.sub(r"\s+", " ", unicodedata.normalize("NFC", name)).strip()
