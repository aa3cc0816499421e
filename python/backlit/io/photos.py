"""Photos as a fit wants them: a look at their headers first, and then their bytes, quickly."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backlit.io.images import is_deep, load_picture, open_picture, read_image, to_bytes
from backlit.io.orientation import orientation_of, stored_pixels, stored_size

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".tga", ".ppm")


class Header(NamedTuple):
    #: The width and height as stored.
    size: tuple[int, int]
    orientation: int
    has_alpha: bool


def read_header(path: Path) -> Header:
    with open_picture(path) as image:
        return Header(stored_size(image), orientation_of(image), image.has_transparency_data)


def read_photo(path: Path, reduction: float = 1) -> NDArray[np.uint8]:
    """[H, W, 3], or [H, W, 4] with straight alpha, as stored.

    A JPEG is decoded up to `reduction` times smaller, which takes a fraction of the time.
    """
    with load_picture(path) as image:
        if not is_deep(image):
            width, height = image.size
            # Any other factor would pad the picture, and so move its centre.
            exact = (f for f in (8, 4, 2) if f <= reduction and width % f == height % f == 0)
            factor = next(exact, 1)
            image.draft(None, (width // factor, height // factor))
            return stored_pixels(image, "RGBA" if image.has_transparency_data else "RGB")
    return to_bytes(read_image(path)).numpy()


def files_in(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """The ordinary files with these suffixes, by name. Hidden ones are other programs' notes."""
    names = sorted(os.listdir(folder)) if os.access(folder, os.R_OK) and folder.is_dir() else []
    paths = (folder / name for name in names if not name.startswith("."))
    return [path for path in paths if path.suffix.lower() in suffixes and path.is_file()]
