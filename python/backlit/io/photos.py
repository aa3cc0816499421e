"""Photos as a fit wants them: a look at their headers first, and then their bytes, quickly."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backlit.io.images import is_deep, load_picture, open_picture, read_image, to_bytes
from backlit.io.orientation import orientation_of, stored_pixels, stored_size

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".tga", ".ppm")
#: Larger photos are reduced to this, unless a fit is told otherwise.
LONGEST_SIDE = 1600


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


def reduced(size: tuple[int, int], downscale: float | None = None) -> tuple[int, int]:
    factor = downscale or max(1, max(size) / LONGEST_SIDE)
    return max(1, round(size[0] / factor)), max(1, round(size[1] / factor))


def has_proportions(size: Sequence[int], other: Sequence[int]) -> bool:
    """A reduced copy may have had each side rounded by up to a pixel."""
    return abs(size[0] * other[1] - size[1] * other[0]) <= max(sum(size), sum(other))


def is_cut_out(pixels: NDArray[np.uint8]) -> bool:
    """Whether a photo's alpha clears part of it. Editors leave stray pixels a little short."""
    return pixels.shape[-1] == 4 and bool((pixels[..., 3] < 128).mean() > 1e-3)


def files_in(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """The ordinary files with these suffixes, by name. Hidden ones are other programs' notes."""
    names = sorted(os.listdir(folder)) if os.access(folder, os.R_OK) and folder.is_dir() else []
    paths = (folder / name for name in names if not name.startswith("."))
    return [path for path in paths if path.suffix.lower() in suffixes and path.is_file()]
