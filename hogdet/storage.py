"""Reading text in whatever encoding it was saved, and writing files safely."""

import os
from pathlib import Path

from charset_normalizer import from_bytes

from hogdet.errors import HogdetError


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise HogdetError(f"{path}: {error.strerror}.") from None
    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise HogdetError(f"{path}: not a text file. Save it as UTF-8.")
    return str(match)


def write_whole(path: Path, data: bytes) -> None:
    """Write the whole file or, if that fails, leave what was there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
