"""Reading text in whatever encoding it was saved, and writing files safely."""

import os
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import filelock
from charset_normalizer import from_bytes

from hogdet.errors import HogdetError

_NOT_IN_FILE_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_LONGEST_STEM = 200  # bytes; file systems allow 255


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise HogdetError(f"{path}: {error.strerror}.") from None
    if b"\0" not in data:  # which UTF-16 has
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")  # a guess may prefer another reading of a few odd characters
    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise HogdetError(f"{path}: not a text file. Save it as UTF-8.")
    return str(match)


def write_whole(path: Path, data: bytes, durable: bool = True) -> None:
    """Write the whole file or, if that fails, leave what was there. If `durable`, that holds after a power cut too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}.partial")  # its own name may be the longest
    try:
        with partial.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other jobs out of a folder. The lock ends with its process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise HogdetError(f"another job is working in {folder}; wait for it, or use another folder") from None
    try:
        yield
    finally:
        with suppress(OSError):  # on Windows, releasing the lock removes its file
            os.unlink(lock.lock_file)
        lock.release()


class FileNames:
    """Gives out paths whose names fit any file system, and differ even where case and accent form are ignored."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def claim(self, folder: Path, stem: str, suffix: str, usable: Callable[[Path], bool] = lambda path: True) -> Path:
        """`folder/stem+suffix`, with `~2`, `~3` and so on after the stem until the path is new and `usable`."""
        legal = _NOT_IN_FILE_NAMES.sub("_", stem).encode(errors="replace")
        base = legal[:_LONGEST_STEM].decode(errors="ignore")
        for copy in count(1):
            path = folder / (f"{base}~{copy}{suffix}" if copy > 1 else f"{base}{suffix}")
            key = unicodedata.normalize("NFD", str(path)).casefold()
            if key not in self._given and usable(path):
                break
        self._given.add(key)
        return path
