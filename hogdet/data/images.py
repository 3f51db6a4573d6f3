"""Image files as upright RGB bytes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image, UnidentifiedImageError
from torch import Tensor

from hogdet.errors import HogdetError

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_END_MARKERS = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}


class Header(NamedTuple):
    """The `(H, W)` of an upright picture, and the EXIF orientation (1 to 8) that it is stored in."""

    size: tuple[int, int]
    orientation: int


def read_image(path: str | os.PathLike[str]) -> Tensor:
    """Decode an image file to uint8 `[3, H, W]`, turned upright by its EXIF orientation.

    Alpha is dropped, and 16-bit and float images are scaled to 0..255.
    """
    with _opened(path) as (picture, _):
        return from_pillow(_upright(picture))


def read_header(path: Path) -> Header:
    """Measure an image and check that it is whole, decoding it only if it lacks an end marker."""
    with _opened(path) as (picture, file):
        orientation = _orientation(picture)
        marker = _END_MARKERS.get(picture.format or "")
        if marker:
            file.seek(-len(marker), os.SEEK_END)
            if file.read() == marker:
                width, height = picture.size
                return Header((width, height) if orientation >= 5 else (height, width), orientation)
        width, height = _upright(picture).size
        return Header((height, width), orientation)


def from_pillow(picture: Image.Image) -> Tensor:
    """A Pillow image of any mode as uint8 `[3, H, W]`."""
    if picture.mode.startswith(("I", "F")):
        picture = _to_eight_bits(picture)
    if picture.mode == "P":
        picture = picture.convert("RGBA")
    if picture.mode not in ("RGB", "RGBA"):
        picture = picture.convert("RGB")
    # Packing one band at a time gives planes directly, which is faster than transposing afterwards.
    planes = bytearray().join(picture.tobytes("raw", band) for band in "RGB")
    return torch.frombuffer(planes, dtype=torch.uint8).view(3, picture.height, picture.width)


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[Image.Image, BinaryIO]]:
    try:
        # Given a path instead of a file, Pillow scrambles rotated TIFFs.
        with open(path, "rb") as file:
            yield Image.open(file), file
    except UnidentifiedImageError:
        raise HogdetError(f"{path}: empty or not an image. Replace or remove it.") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise HogdetError(f"{path}: {error.strerror}.") from None
    except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as error:
        raise HogdetError(f"{path}: cannot be decoded ({error}). Replace or remove it.") from None


def _orientation(picture: Image.Image) -> int:
    # PNG's own getexif() decodes the whole picture to look for tags after the pixels.
    orientation = Image.Image.getexif(picture).get(ExifTags.Base.Orientation)
    return int(orientation) if orientation in _UPRIGHT else 1


def _upright(picture: Image.Image) -> Image.Image:
    orientation = _orientation(picture)
    picture.load()
    if orientation == 1 or picture.format == "TIFF":  # loading has turned a TIFF already
        return picture
    return picture.transpose(_UPRIGHT[orientation])


def _to_eight_bits(picture: Image.Image) -> Image.Image:
    """Scale by the least usual white level that fits, since files do not say how many bits they use."""
    values = np.nan_to_num(np.asarray(picture, dtype=np.float32), posinf=0, neginf=0)
    values = values - min(values.min(), 0)
    peak = float(values.max())
    # Resampling leaves float images a little over 1.
    white = 1 if peak < 2 else next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if peak < 2**bits), peak)
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
