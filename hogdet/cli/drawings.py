"""`hogdet-detect --out`: copies of the images with their boxes. They replace nothing but earlier drawings."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from hogdet.data.formats.files import below_common_folder
from hogdet.storage import FileNames, write_whole

DRAWN = ".boxes"  # ends the stem of a drawing's name
_MARK = "Drawn by hogdet-detect"  # a comment in the file, since a photo may have such a name too
_HEADER_BYTES = 256


def is_drawing(path: Path) -> bool:
    if not (path.stem.endswith(DRAWN) and os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(_HEADER_BYTES)


def targets(paths: Sequence[Path], out: Path) -> dict[Path, Path]:
    """A file of its own for each image's drawing, in the same tree of folders below `out`."""

    def is_replaceable(path: Path) -> bool:
        return not os.path.lexists(path) or (is_drawing(path) and os.path.realpath(path) not in inputs)

    inputs = set(map(os.path.realpath, paths))
    names = FileNames()
    found = {}
    out.mkdir(parents=True, exist_ok=True)
    for path, name in zip(paths, below_common_folder(paths), strict=True):
        keeps_format = name.suffix.lower() in (".jpg", ".jpeg", ".png")
        stem, suffix = (name.stem, name.suffix) if keeps_format else (name.name, ".png")
        found[path] = names.claim(out / name.parent, stem, DRAWN + suffix, is_replaceable)
    return found


def draw(image: Tensor, found: dict[str, Tensor], classes: list[str], target: Path) -> None:
    from hogdet.plotting.drawing import draw_detections  # matplotlib is slow to import

    picture = draw_detections(image, found, classes)
    data = io.BytesIO()
    if target.suffix.lower() == ".png":
        text = PngInfo()
        text.add_text("Comment", _MARK)
        picture.save(data, "PNG", compress_level=1, pnginfo=text)
    else:
        picture.save(data, "JPEG", quality=90, comment=_MARK)
    write_whole(target, data.getvalue(), durable=False)
