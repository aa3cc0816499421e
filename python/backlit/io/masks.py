"""Mask files: finding each photo's, and reading them however they are stored."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backlit.io.errors import blaming, warn
from backlit.io.files import find
from backlit.io.images import is_deep, load_picture
from backlit.io.npy import read_npy
from backlit.io.orientation import stored_pixels
from backlit.io.photos import SUFFIXES, files_in

_SUFFIXES = (*SUFFIXES, ".gif", ".pgm", ".pbm", ".npy")
# With nerfstudio's reduced copies, RealityScan's layers and DAVIS's annotations.
_FOLDER = re.compile(r"[._]?masks?(_[248])?|annotations", re.IGNORECASE)
# How a name may say that it is a mask's, round the name or the stem of its photo.
_MARKED = re.compile(r"(?:dynamic_)?mask[_-](.+)|(.+)[._-]mask", re.IGNORECASE)

_LOSSY = ("JPEG", "MPO", "AVIF")
_MOST_LABELS = 64


class Mask(NamedTuple):
    path: Path
    #: Whether it is white where others are black, as instant-ngp's are.
    inverted: bool


def find_masks(
    root: Path, photos: Collection[Path], known: Collection[Path] = ()
) -> dict[Path, Mask]:
    """The masks of the photos under `root`. Warns of any others, but for those that are `known`."""
    folders = {photo.parent for photo in photos}
    subfolders, listing = cache(_mask_folders), cache(_masks_by_name)
    found: dict[Path, list[Path]] = {}
    claims: dict[Path, set[Path]] = defaultdict(set)
    for folder in folders:
        places = [listing(folder, True)]
        for level, below in _levels(root, folder):
            places += [listing(each / below, False) for each in subfolders(level)]
        # Photos without a pose have masks too, which are not strays.
        for photo in {*files_in(folder), *(each for each in photos if each.parent == folder)}:
            names = _folded(photo.name), _folded(photo.stem)
            masks = (mask for place in places for name in names for mask in place.get(name, ()))
            found[photo] = [mask for mask in masks if mask != photo]
            for mask in found[photo]:
                claims[mask].add(folder)

    # masks/0.png is neither left/0.png's nor right/0.png's.
    owned = {mask for mask, claimants in claims.items() if len(claimants) == 1}
    levels = {level for folder in folders for level, _ in _levels(root, folder)}
    trees = [tree for level in levels for tree in subfolders(level)]
    every = {
        mask
        for place in (
            *(listing(folder, True) for folder in folders),
            *(listing(Path(each), False) for tree in trees for each, *_ in os.walk(tree)),
        )
        for masks in place.values()
        for mask in masks
    }
    if strays := sorted(every - owned - {*photos, *known}):
        count = f"{len(strays)} mask files match" if len(strays) > 1 else "a mask file matches"
        warn(root, f"{count} no photo, or more than one: {os.path.relpath(strays[0], root)}")

    result = {}
    for photo in photos:
        for mask in found[photo]:
            if mask in owned and mask not in photos and find(mask.parent, mask.name):
                result[photo] = Mask(mask, mask.name.lower().startswith("dynamic_mask_"))
                break
    return result


def photos_in(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """The pictures in a folder, but for the masks that lie beside their photos."""
    files = files_in(folder, suffixes)
    names = {_folded(name) for path in files for name in (path.name, path.stem)}
    return [path for path in files if _photo_named(path, beside=True) not in names]


def is_mask_folder(folder: Path) -> bool:
    return bool(_FOLDER.fullmatch(folder.name))


def read_mask(path: Path) -> NDArray[np.float32]:
    """[H, W] as stored: 0 outside, 1 inside, and between the two along a soft edge."""
    if path.suffix.lower() == ".npy":
        with blaming(path):
            if (values := read_npy(path).squeeze()).ndim != 2:
                raise ValueError(f"must hold one mask, but has the shape {list(values.shape)}")
            return _coverage(values)
    with load_picture(path) as image:
        if is_deep(image) or (image.mode == "L" and not image.has_transparency_data):
            return _coverage(stored_pixels(image), image.format in _LOSSY)
        pixels, palette = stored_pixels(image, "RGBA"), image.getpalette()
        if pixels[..., 3].min() < 128:  # A cut-out.
            return _coverage(pixels[..., 3])
        brightest = pixels[..., :3].max(-1)
        if image.format in _LOSSY or (pixels[..., :3] == brightest[..., None]).all():
            return _coverage(brightest, image.format in _LOSSY)
        # Colours are labels. The background is black, or else the first in the palette.
        background = palette[:3] if palette and brightest.min() else 0
        inside: NDArray[np.bool_] = (pixels[..., :3] != background).any(-1)
        return inside.astype(np.float32)


def _coverage(values: NDArray[Any], lossy: bool = False) -> NDArray[np.float32]:
    """Grey levels may be shares of a pixel, or labels of which all but 0 are inside."""
    values = values.astype(np.float32)
    if not np.isfinite(values).all():
        raise ValueError("has a value that is not finite")
    if values.min() < 0:  # A network's logits.
        return (values > 0).astype(np.float32)
    if lossy:
        return np.asarray(values / 255)
    if not (top := values.max()):
        return values
    if (values == values.round()).all() and (top < 128 or _has_plateaus(values, top)):
        return (values > 0).astype(np.float32)
    return np.asarray(values / max(top, 1))


def _has_plateaus(values: NDArray[np.float32], top: float) -> bool:
    """Labels fill areas, whereas the levels of a soft edge change from each pixel to the next."""
    here = values[:-1, :-1]
    between = (here > 0) & (here < top)
    flat = between & (here == values[1:, :-1]) & (here == values[:-1, 1:])
    return bool(2 * flat.sum() > between.sum() and len(np.unique(here[between])) <= _MOST_LABELS)


def _levels(root: Path, folder: Path) -> Iterator[tuple[Path, Path]]:
    """Each folder that may hold a folder of masks for the photos in `folder`, with a path in that.

    So images/left may have them in images/left/masks, masks/images/left, masks/left or masks.
    """
    parts = folder.relative_to(root).parts if folder.is_relative_to(root) else ()
    if ".." in parts or not folder.is_relative_to(root):
        yield root, Path()
        root, parts = folder.parent, (folder.name,)
    for depth in range(len(parts), -1, -1):
        for start in range(depth, len(parts) + 1):
            yield root.joinpath(*parts[:depth]), Path(*parts[start:])


def _mask_folders(parent: Path) -> list[Path]:
    """Larger copies come first."""
    _, names, _ = next(os.walk(parent), ("", [], []))
    return [parent / name for name in sorted(names) if is_mask_folder(parent / name)]


def _masks_by_name(folder: Path, beside: bool) -> dict[str, list[Path]]:
    masks = defaultdict(list)
    for path in files_in(folder, _SUFFIXES):
        for name in {_photo_named(path, beside), None if beside else _folded(path.stem)}:
            if name is not None:
                masks[name].append(path)
    return masks


def _photo_named(mask: Path, beside: bool) -> str | None:
    """The name or stem of a mask's photo. Beside the photos, only a mark tells a mask from them."""
    if marked := _MARKED.fullmatch(mask.stem):
        return _folded(marked[1] or marked[2])
    colmaps = mask.suffix.lower() == ".png" and Path(mask.stem).suffix.lower() in SUFFIXES
    return _folded(mask.stem) if colmaps or not beside else None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
