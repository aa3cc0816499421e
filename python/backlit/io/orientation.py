"""EXIF's orientation: a number from 1 to 8 for the turn or flip that makes a photo upright."""

import struct
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

UPRIGHT = 1

# The axes to flip. From 5 on, rows and columns are swapped first.
_FLIPS = {1: (), 2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}


def exif_of(image: Image.Image) -> Image.Exif:
    """Of a picture that is not yet decoded. Damaged tags count as none, as they do in viewers."""
    with suppress(SyntaxError, ValueError, struct.error):
        # PNG's own method would decode the whole picture, in search of tags behind it.
        return Image.Image.getexif(image)
    return Image.Exif()


def orientation_of(image: Image.Image) -> int:
    tag = exif_of(image).get(ExifTags.Base.Orientation)
    return int(tag) if tag in _FLIPS else UPRIGHT


def inverse(orientation: int) -> int:
    return {6: 8, 8: 6}.get(orientation, orientation)


def turned(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation == UPRIGHT:
        return pixels
    return np.flip(pixels.swapaxes(0, 1) if orientation > 4 else pixels, _FLIPS[orientation]).copy()


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation > 4 else size


def stored_size(image: Image.Image) -> tuple[int, int]:
    return turned_size(image.size, _applied(image))


def stored_pixels(image: Image.Image, mode: str | None = None) -> NDArray[Any]:
    """Decodes a picture, in its own mode or another."""
    back = inverse(_applied(image))
    return turned(np.array(image if mode in (None, image.mode) else image.convert(mode)), back)


def _applied(image: Image.Image) -> int:
    """Pillow leaves other formats as they are stored, but turns a TIFF upright by itself."""
    return orientation_of(image) if image.format == "TIFF" else UPRIGHT
