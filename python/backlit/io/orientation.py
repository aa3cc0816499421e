"""EXIF's orientation: a number from 1 to 8 for the turn or flip that makes a photo upright."""

import struct
from contextlib import suppress

from PIL import ExifTags, Image
from PIL.Image import Transpose

UPRIGHT = 1

_TURNS = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}


def orientation_of(image: Image.Image) -> int:
    """Of a picture that is not yet decoded. A damaged tag counts as none, as it does in viewers."""
    with suppress(SyntaxError, ValueError, struct.error):
        # PNG's own method would decode the whole picture, in search of a tag behind it.
        tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        if tag in _TURNS:
            return int(tag)
    return UPRIGHT


def inverse(orientation: int) -> int:
    return {6: 8, 8: 6}.get(orientation, orientation)


def turned(image: Image.Image, orientation: int) -> Image.Image:
    return image if orientation == UPRIGHT else image.transpose(_TURNS[orientation])


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation > 4 else size


def as_stored(image: Image.Image) -> Image.Image:
    """Pillow leaves other formats as they are stored, but turns a TIFF upright by itself."""
    return turned(image, inverse(orientation_of(image))) if image.format == "TIFF" else image


def stored_size(image: Image.Image) -> tuple[int, int]:
    return turned_size(image.size, orientation_of(image)) if image.format == "TIFF" else image.size
