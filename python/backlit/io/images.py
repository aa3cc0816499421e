"""Pictures as tensors [H, W, C], with row 0 on top."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from os import PathLike
from pathlib import Path, PureWindowsPath

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from backlit.io.errors import FileError, FileWarning, blaming
from backlit.io.files import find, replacing
from backlit.io.radiance import read_radiance


def read_image(path: str | PathLike[str]) -> Tensor:
    """[H, W, 3], or [H, W, 4] with straight alpha, from 0 to 1 as stored (usually sRGB).

    A Radiance `.hdr` file gives linear values without a limit.
    """
    path = Path(path)
    if path.suffix.lower() == ".hdr":
        return read_radiance(path)
    with opened(path) as image:
        return decode(image)


def write_image(path: str | PathLike[str], image: Tensor) -> None:
    """Writes [H, W] or [H, W, 3 or 4] in 8 bits, in the format that the suffix names."""
    with blaming(path), replacing(Path(path)) as partial:
        encode(image).save(partial)


def read_texture(owner: Path, name: str) -> Tensor | None:
    """The picture that a model file names, or a warning. It may have moved to beside that file."""
    path = find(owner.parent, name) or find(owner.parent, PureWindowsPath(name).name)
    if path is None:
        warnings.warn(FileWarning(owner, f"its texture {name} is missing"), stacklevel=2)
    return None if path is None else read_image(path)


@contextmanager
def opened(path: Path, embedded: bytes | None = None) -> Iterator[Image.Image]:
    """The picture in a file, or one that is embedded in it."""
    try:
        with blaming(path), Image.open(path if embedded is None else BytesIO(embedded)) as image:
            yield image
    except (Image.DecompressionBombError, SyntaxError) as error:
        raise FileError(path, str(error)) from error


def decode(image: Image.Image) -> Tensor:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255.
        grey = np.array(image, np.float32) / (1 if image.mode == "F" else 65535)
        return torch.from_numpy(grey)[..., None].repeat(1, 1, 3)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return torch.from_numpy(np.array(image.convert(mode))) / 255


def encode(image: Tensor) -> Image.Image:
    return Image.fromarray(to_bytes(image).cpu().numpy())


def to_bytes(image: Tensor) -> Tensor:
    return (image.detach().clamp(0, 1) * 255).round().to(torch.uint8)
