"""Text, numbers, JSON and XML out of annotation files, with errors that say where."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from hogdet.errors import HogdetError
from hogdet.storage import decoded, read_bytes, read_text

NOTHING = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none"})  # as tables spell a missing value
_LARGEST_NUMBER = 1e9
_DECLARATION = re.compile(rb"\s*<\?xml[^>]*encoding\s*=\s*[\"']([\w.-]+)")

Record = Mapping[str, Any]


def read_lines(path: Path) -> list[tuple[str, str]]:
    """Each line that is not blank, stripped, after its place as `file:line`."""
    name, lines = str(path), enumerate(read_text(path).splitlines(), 1)
    return [(f"{name}:{index}", line.strip()) for index, line in lines if line.strip()]


def read_xml(path: Path) -> ElementTree.Element:
    data = read_bytes(path)
    declared = _DECLARATION.match(data)  # the parser itself knows no encodings of several bytes, such as GB2312
    try:
        return ElementTree.fromstring(decoded(data, path, declared and declared[1].decode()).strip())
    except (ElementTree.ParseError, ValueError) as error:
        raise HogdetError(f"{path}: not valid XML ({error}). Correct or remove it.") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise HogdetError(f"{where}:{error.lineno}: not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError) as error:
        raise HogdetError(f"{where}: not usable JSON ({error}).") from None


def record(value: object, where: str) -> Record:
    """A JSON object. Absent means empty."""
    if value and not isinstance(value, Mapping):
        raise HogdetError(f"{where}: expected an object, found {repr(value)[:40]}.")
    return value if isinstance(value, Mapping) else {}


def items(value: object, where: str) -> list[Any]:
    """A JSON list. Absent means empty."""
    if value and not isinstance(value, list | tuple):
        raise HogdetError(f"{where}: expected a list, found {repr(value)[:40]}.")
    return list(value) if isinstance(value, list | tuple) else []


def records(value: object, where: str) -> list[Record]:
    return [record(item, where) for item in items(value, where)]


def first(source: Record, *keys: str) -> Any:
    """The value under the first of a key's names that has one."""
    return next((source[key] for key in keys if source.get(key) is not None), None)


def number(value: Any, where: str) -> float:
    """A finite number, out of text or JSON."""
    try:
        result = float(value)
    except (OverflowError, TypeError, ValueError):
        result = float("nan")
    if not abs(result) < _LARGEST_NUMBER:
        found = "nothing" if value in (None, "") else repr(value)[:40]
        raise HogdetError(f"{where}: expected a number, found {found}.")
    return result


def numbers(source: Record, keys: str, where: str) -> list[float]:
    """The numbers under keys that are given with spaces between them."""
    return [number(source.get(key), f"{where}, {key}") for key in keys.split()]


def coordinates(points: object, where: str) -> list[float]:
    """x and y in turn, of a JSON list of pairs."""
    return [number(value, where) for point in items(points, where) for value in items(point, where)]


def is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan", text, re.IGNORECASE) is not None


def is_background(values: Iterable[object]) -> bool:
    """Whether coordinates only say that there is no object, by all being missing, NaN or -1."""
    return all((word := str(value).strip().lower()) in NOTHING or re.fullmatch(r"-1(\.0*)?", word) for value in values)


def is_prediction(score: object) -> bool:
    """Labels have no score, or one of 1 or 100, or -1 for none."""
    return score is not None and is_number(str(score)) and float(str(score)) > 0 and float(str(score)) not in (1, 100)


def flag(value: object, where: str) -> bool:
    """A yes or no. Absent and unknown (-1) mean no."""
    word = str(value).strip().lower()
    if word in NOTHING or word in ("0", "false", "no", "unspecified"):
        return False
    return word in ("true", "yes") or number(value, where) > 0


def declared_size(height: object, width: object) -> tuple[int, int] | None:
    """`(H, W)` if both are usable. Anything else counts as absent."""
    if not height or not width:
        return None
    try:
        size = round(number(height, "")), round(number(width, ""))
    except HogdetError:
        return None
    return size if min(size) > 1 else None


def tidy(name: str) -> str:
    """One spelling for a name, however its accents and spaces were typed."""
    return " ".join(unicodedata.normalize("NFC", name).split())
