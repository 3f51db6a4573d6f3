"""Listing folders, and the names of image files."""

import os
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import unquote

from hogdet.data.formats.text import tidy
from hogdet.data.notes import some
from hogdet.errors import HogdetError

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".gif", ".webp", ".avif", ".tif", ".tiff"}
    | {".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm"}
    | {".bmp", ".dib", ".pcx", ".qoi", ".ras", ".sgi", ".tga"}
    | {".jif", ".dds", ".blp", ".dcx", ".im", ".msp", ".pxr", ".xbm", ".xpm", ".bw", ".rgb", ".rgba"}
    | {".icb", ".vda", ".vst"}
)
# Pictures that Pillow cannot decode, or of which it gives a preview or a guess. They are reported, and not read.
OTHER_PICTURE_SUFFIXES = frozenset(
    {".heic", ".heif", ".hif", ".jxl", ".exr", ".hdr", ".dcm", ".fit", ".fits", ".psd", ".xcf", ".svg", ".eps", ".ico"}
    | {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".raw", ".rw2", ".srw"}
)


def list_files(folder: Path, suffixes: Collection[str], depth: int = 0) -> list[Path]:
    """The files with these suffixes, in any case, down to `depth` folders below `folder`."""
    files = [folder / name for name in _names(folder) if os.path.splitext(name)[1].lower() in suffixes]
    if depth:
        files += [file for child in list_folders(folder) for file in list_files(child, suffixes, depth - 1)]
    return files


def list_folders(folder: Path) -> list[Path]:
    return [folder / name for name in _names(folder, folders=True)]


def below_common_folder(paths: Sequence[Path]) -> list[Path]:
    """Each file's path from the deepest folder that holds them all."""
    whole = [Path(os.path.abspath(path)) for path in paths]
    top = os.path.commonpath([path.parent for path in whole]) if whole else ""
    return [path.relative_to(top) for path in whole]


def subfolder(folder: Path, *names: str) -> Path | None:
    """The first of these subfolders that exists, in any case."""
    children = {child.name.lower(): child for child in list_folders(folder)}
    return next((children[name.lower()] for name in names if name.lower() in children), None)


def descend(root: Path, *landmarks: str) -> Path:
    """The folder that holds one of the `landmarks`: `root`, or the only one a level or two below."""
    level = [root]
    for _ in range(3):
        found = [folder for folder in level if subfolder(folder, *landmarks)]
        if len(found) > 1:
            names = some([str(folder.relative_to(root)) for folder in found])
            raise HogdetError(f"{root} holds several datasets ({names}). Set root to one of them.")
        if found:
            return found[0]
        level = [child for folder in level for child in list_folders(folder)]
    return root


def _names(folder: Path, folders: bool = False) -> list[str]:
    """Sorted names of the files or the subfolders, without what operating systems leave behind."""
    if not os.path.isdir(folder):
        return []
    try:
        with os.scandir(folder) as children:
            names = [child.name for child in children if child.is_dir() == folders]
    except OSError as error:
        raise HogdetError(f"{folder}: {error.strerror}.") from None
    return sorted(name for name in names if not name.startswith((".", "__MACOSX")))


def stem_key(name: str) -> str:
    """What the spellings of one image's name share. Only an image suffix is cut, as names hold dots."""
    name = unicodedata.normalize("NFKC", name)
    stem, dot, suffix = name.rpartition(".")
    return tidy(unquote(stem if f"{dot}{suffix.lower()}" in IMAGE_SUFFIXES else name)).casefold()
