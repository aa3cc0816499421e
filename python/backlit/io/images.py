"""Pictures as tensors [H, W, C], with row 0 on top."""

import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import torch
from PIL import Image, UnidentifiedImageError
from torch import Tensor

from backlit._core import ArgumentError
from backlit.io import hdr
from backlit.io.arrays import on_the_host, real_tensor
from backlit.io.errors import FileError, blaming, warn
from backlit.io.files import read_bytes, replacing, size_of
from backlit.io.orientation import stored_pixels, stored_size

# Pillow goes by content, not by name, and hands some formats to other programs: PostScript to
# Ghostscript, which runs it. These it decodes itself.
_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "JPEG2000", "TIFF", "BMP", "TGA", "GIF", "PPM", "DDS")

#: The suffixes that keep a picture's size and its 8 bits, by whether they hold alpha.
WITH_ALPHA = (".png", ".apng", ".webp", ".tif", ".tiff", ".tga", ".jp2", ".j2k", ".dds", ".avif")
_WITHOUT_ALPHA = (".jpg", ".jpeg", ".jfif", ".bmp", ".ppm", ".pgm", ".pnm")
# Pillow's own choice is lossy for WebP, and a quality of 75 with half the chroma for the others.
_SAVING: dict[str, dict[str, Any]] = {
    "WEBP": {"lossless": True, "exact": True},
    "JPEG": {"quality": 95, "subsampling": "4:4:4"},
    "AVIF": {"quality": 95, "subsampling": "4:4:4"},
}

#: For a photo or a texture, a fifth of the time of Pillow's own choice, and about the same size.
QUICK_PNG: dict[str, Any] = {"compress_type": zlib.Z_RLE}

# A larger picture needs a byte for so many pixels, which is twice what a blank PNG can pack.
_PIXELS_ON_TRUST, _PIXELS_PER_BYTE = 4096**2, 2**14


@on_the_host()
def read_image(path: str | PathLike[str]) -> Tensor:
    """[H, W, 3], or [H, W, 4] with straight alpha, from 0 to 1 as stored (usually sRGB).

    An `.hdr` or `.exr` file gives linear values without a limit.
    """
    path = Path(path)
    if path.suffix.lower() in hdr.SUFFIXES:
        return hdr.read_hdr(path)
    return decode_image(path, read_bytes(path))


def picture_size(path: Path) -> tuple[int, int]:
    """The width and height, from the header alone."""
    with open_picture(path) as image:
        return stored_size(image)


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """A picture of which only the header has been read. What fails within is blamed on its file."""
    size = size_of(path)
    with blaming(path), path.open("rb") as file, _opened(file, size) as image:
        yield image


@contextmanager
def load_picture(path: Path) -> Iterator[Image.Image]:
    """As `open_picture`, but in memory, where it is safe to decode."""
    data = read_bytes(path)
    with blaming(path), open_bytes(data) as image:
        yield image


def open_bytes(data: bytes, subject: str = "") -> AbstractContextManager[Image.Image]:
    """A picture from within another file. `subject` begins any `ValueError` about it."""
    return _opened(BytesIO(data), len(data), subject)


def is_deep(image: Image.Image) -> bool:
    """Whether it has more than 8 bits, which Pillow's own conversions would clip at 255."""
    return image.mode.startswith(("I", "F"))


@on_the_host()
def write_image(path: str | PathLike[str], image: Tensor) -> None:
    """Writes [H, W] or [H, W, 3 or 4] in 8 bits, in the format that the suffix names.

    Real values run from 0 to 1, and bytes are written as they are. JPEG and AVIF compress with
    loss. Any other change of values gives a warning, and a loss of transparency is refused.
    `.hdr` and `.exr` hold linear values without a limit instead.
    """
    path, suffix = Path(path), Path(path).suffix.lower()
    if not is_picture_name(path) and suffix not in hdr.SUFFIXES:
        raise FileError(path, "must end in .png, .jpg or another picture format")
    if image.ndim not in (2, 3) or image.shape[2:] > (4,) or not image.numel():
        raise ArgumentError(
            f"write_image: `image` must be [H, W] or [H, W, 3 or 4], but is {list(image.shape)}"
        )
    if suffix in hdr.SUFFIXES:
        return hdr.write_hdr(path, torch.atleast_3d(_checked_reals(image).cpu()))
    pixels = _checked_bytes(path, image).cpu()
    if pixels.shape[2:] in ((2,), (4,)) and suffix not in WITH_ALPHA:
        if pixels[..., -1].min() < 255:
            raise FileError(path, "cannot hold transparency; write .png, or blend in a background")
        pixels = pixels[..., :-1]
    if suffix not in (*WITH_ALPHA, *_WITHOUT_ALPHA):
        warn(path, "its format may reduce the picture's colours or its size")
    picture = Image.fromarray((pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).numpy())
    with replacing(path) as partial:
        picture.save(partial, **_SAVING.get(Image.registered_extensions()[suffix], {}))


def is_picture_name(path: Path) -> bool:
    return Image.registered_extensions().get(path.suffix.lower()) in Image.SAVE


def _checked_reals(image: Tensor) -> Tensor:
    if image.dtype == torch.uint8:
        return image / 255
    if not (image.is_floating_point() or image.dtype == torch.bool):
        raise ArgumentError(f"write_image: `image` must be real or uint8, but is {image.dtype}")
    image = image.detach().float()  # In 16 bits, the product with 255 would round twice.
    if not image.isfinite().all():
        raise ArgumentError("write_image: `image` has values that are not finite")
    return image


def _checked_bytes(path: Path, image: Tensor) -> Tensor:
    if image.dtype == torch.uint8:
        return image
    image = _checked_reals(image)
    least, greatest = map(float, image.aminmax())
    if max(-least, greatest - 1) > 0.5 / 255:
        warn(path, f"values from {least:.4g} to {greatest:.4g} are clipped to between 0 and 1")
    return to_bytes(image)


def encode(image: Tensor) -> Image.Image:
    return Image.fromarray(to_bytes(image).cpu().numpy())


def to_bytes(image: Tensor) -> Tensor:
    return (image.detach().clamp(0, 1) * 255).round().to(torch.uint8)


@contextmanager
def _opened(file: BinaryIO, size: int, subject: str = "") -> Iterator[Image.Image]:
    """The picture in a file of `size` bytes. `subject` begins any complaint about it."""
    if not size:
        raise ValueError(f"{subject}is empty")
    Image.init()
    formats = [each for each in _FORMATS if each in Image.OPEN]
    try:
        with Image.open(file, formats=formats) as image:
            width, height = image.size
            if width * height > max(_PIXELS_ON_TRUST, _PIXELS_PER_BYTE * size):
                raise ValueError(f"{size} bytes are too few for {width}x{height} pixels")
            yield image
    except UnidentifiedImageError:
        raise ValueError(f"{subject}is corrupt, or none of {', '.join(formats)}") from None
    except MemoryError:
        raise
    except Exception as error:  # Each of Pillow's decoders fails in its own way.
        raise ValueError(f"{subject}cannot be decoded: {error}") from error


def decode_image(path: Path, data: bytes, subject: str = "") -> Tensor:
    """From memory, since Pillow would allocate for a read from disk whatever a chunk claims."""
    with blaming(path), open_bytes(data, subject) as image:
        deep = is_deep(image)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        pixels = stored_pixels(image, None if deep else mode)
    if not deep:
        return torch.from_numpy(pixels) / 255
    with blaming(path):
        grey = real_tensor(pixels, "pixel")
        if pixels.dtype.kind != "f":
            if grey.min() < 0 or grey.max() > 65535:
                raise ValueError("has integer pixels that do not fit 16 bits")
            grey /= 65535
    return grey[..., None].repeat(1, 1, 3)
