"""The pictures that are posed and then fitted: upright copies that every tool can read."""

import shutil
from collections.abc import Hashable
from io import BytesIO
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import IFD, Base

from backlit.io.errors import blaming
from backlit.io.files import read_bytes
from backlit.io.images import open_picture
from backlit.io.masks import Mask, read_mask
from backlit.io.orientation import UPRIGHT, exif_of, orientation_of, stored_size, turned
from backlit.io.photos import has_proportions, is_cut_out, read_photo, reduced
from backlit.posing.inventory import HEIF_SUFFIXES

# What COLMAP reads a focal length from, as far as it stays true of a reduced copy.
_CAMERA_TAGS, _LENS_TAGS = (Base.Make, Base.Model), (Base.FocalLength, Base.FocalLengthIn35mmFilm)
_PLAIN = {("JPEG", ".jpg"), ("JPEG", ".jpeg"), ("PNG", ".png")}


class Still(NamedTuple):
    #: What it will be called in the model.
    name: str
    path: Path
    #: Stills with equal lenses share their intrinsics.
    lens: Hashable
    #: A mask file's copy, white on what to use.
    mask: Path | None = None
    #: Whether it has alpha that clears part of it.
    is_cut_out: bool = False


def copy_photo(photo: Path, name: str, mask: Mask | None, stem: Path, reduce: bool) -> Still:
    """Writes to `stem` with a suffix. A photo that needs no change keeps its bytes."""
    if photo.suffix.lower() in HEIF_SUFFIXES:
        pixels, exif = _read_heif(photo)
        size, orientation, is_plain = (pixels.shape[1], pixels.shape[0]), UPRIGHT, False
    else:
        with open_picture(photo) as image:
            size, orientation, exif = stored_size(image), orientation_of(image), _lens_tags(image)
            is_plain = (image.format, photo.suffix.lower()) in _PLAIN
            is_plain &= image.mode in ("RGB", "RGBA", "L") and orientation == UPRIGHT
        pixels = read_photo(photo, size[0] / reduced(size)[0] if reduce else 1)

    cut_out = is_cut_out(pixels)
    picture = Image.fromarray(turned(pixels if cut_out else pixels[..., :3], orientation))
    if is_plain and not (reduce and reduced(size) != size):
        path = stem.with_suffix(photo.suffix.lower())
        with blaming(photo):
            shutil.copyfile(photo, path)
    else:
        path = save_still(picture, stem, reduce, exif)
        if photo.suffix.lower().replace("jpeg", "jpg") != path.suffix:
            name += path.suffix

    with open_picture(path) as copy:
        lens = (copy.size, exif.tobytes())
        mask_copy = mask and _copy_mask(mask, size, orientation, copy.size, stem)
    return Still(name, path, lens, mask_copy, cut_out)


def save_still(picture: Image.Image, stem: Path, reduce: bool, exif: Image.Exif) -> Path:
    if reduce:
        picture = picture.resize(reduced(picture.size), Image.Resampling.LANCZOS)
    path = stem.with_suffix(".png" if picture.mode == "RGBA" else ".jpg")
    with blaming(path):
        picture.save(path, quality=97, subsampling="4:4:4", exif=exif)
    return path


def _read_heif(path: Path) -> tuple[NDArray[np.uint8], Image.Exif]:
    """HEIF has turns of its own, which its decoder applies. Its EXIF only repeats them."""
    import pi_heif  # type: ignore[import-untyped]

    data = read_bytes(path)
    with blaming(path):
        try:
            image = pi_heif.open_heif(BytesIO(data)).to_pillow()
        except (EOFError, RuntimeError, SyntaxError, ValueError) as error:
            raise ValueError(f"cannot be decoded: {error}") from error
    return np.array(image.convert("RGBA" if "A" in image.mode else "RGB")), _lens_tags(image)


def _lens_tags(image: Image.Image) -> Image.Exif:
    """Nothing else is passed on, such as where the photo was taken."""
    tags, kept = exif_of(image), Image.Exif()
    kept.update({tag: tags[tag] for tag in _CAMERA_TAGS if isinstance(tags.get(tag), str)})
    details = tags.get_ifd(IFD.Exif)
    if lens := {tag: details[tag] for tag in _LENS_TAGS if isinstance(details.get(tag), Real)}:
        kept[IFD.Exif] = lens
    return kept


def _copy_mask(
    mask: Mask, stored: tuple[int, int], orientation: int, size: tuple[int, int], stem: Path
) -> Path:
    """A mask may follow its photo as that is stored, or as it is shown."""
    values = read_mask(mask.path)
    if has_proportions(values.shape[::-1], stored):
        values = turned(values, orientation)
    with blaming(mask.path):
        if not has_proportions(values.shape[::-1], size):
            raise ValueError("is unlike its photo in shape")
    levels = (255 * (1 - values if mask.inverted else values)).round().astype(np.uint8)
    path = stem.with_suffix(".mask.png")
    Image.fromarray(levels).resize(size, Image.Resampling.BILINEAR).save(path)
    return path
