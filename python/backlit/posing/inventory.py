"""The photos or videos that a source holds, among whatever else is in it."""

import os
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from backlit.io.errors import FileError, blaming
from backlit.io.files import size_of
from backlit.io.masks import is_mask_folder, photos_in
from backlit.io.photos import SUFFIXES, files_in

HEIF_SUFFIXES = (".heic", ".heif", ".hif")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".3gp", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts")

FEWEST_PHOTOS, MOST_PHOTOS = 3, 5000

_MOST_FOLDERS = 1000


class Inventory(NamedTuple):
    """It has photos or videos, but not both: the clips beside a phone's photos repeat them."""

    #: The folder to which the photos' names are relative.
    folder: Path
    photos: list[Path]
    videos: list[Path]

    def checksum(self) -> str:
        """Of the files' contents, in order."""
        checksum = 0
        for path in (*self.photos, *self.videos):
            size_of(path)
            with blaming(path), path.open("rb") as file:
                for block in iter(partial(file.read, 2**20), b""):
                    checksum = zlib.crc32(block, checksum)
        return f"{checksum:08x}"


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in (*SUFFIXES, *HEIF_SUFFIXES)


def take_inventory(source: Path, output: Path) -> Inventory:
    """The folder's own photos, or else its videos, or else the photos in its subfolders."""
    if not source.is_dir():
        if not is_video(source):
            raise FileError(source, "is one photo; give the folder that holds all of them")
        return Inventory(source.parent, [], [source])

    photos, folder = _photos_in(source), source
    if len(photos) < FEWEST_PHOTOS:
        if videos := files_in(source, VIDEO_SUFFIXES):
            return Inventory(source, [], videos)
        if (source / "images").is_dir() and source.resolve() != output.resolve():
            folder = source / "images"
        photos = [*islice(_photos_below(folder, output), MOST_PHOTOS + 1)]
    if not photos:
        raise FileError(
            source, "holds no photos such as JPEG, PNG or HEIC, no video and no capture"
        )
    if len(photos) > MOST_PHOTOS:
        raise FileError(source, f"holds more than the {MOST_PHOTOS} photos that can be posed")
    return Inventory(folder, photos, [])


def _photos_in(folder: Path) -> list[Path]:
    return photos_in(folder, (*SUFFIXES, *HEIF_SUFFIXES))


def _photos_below(top: Path, output: Path) -> Iterator[Path]:
    def may_hold_photos(folder: Path) -> bool:
        is_result = folder.resolve() == output.resolve() or (folder / "sparse").is_dir()
        return not (folder.name.startswith((".", "@")) or is_mask_folder(folder) or is_result)

    for count, (folder, subfolders, _) in enumerate(os.walk(top)):
        if count == _MOST_FOLDERS:
            raise FileError(top, f"has over {_MOST_FOLDERS} folders; give the one with the photos")
        subfolders[:] = sorted(name for name in subfolders if may_hold_photos(Path(folder, name)))
        yield from _photos_in(Path(folder))
