"""Pictures of linear values without a limit, Radiance's and OpenEXR's, through OpenImageIO."""

from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from backlit.io.errors import blaming, warn
from backlit.io.files import replacing, size_of

#: OpenImageIO's name for each format, and the most pixels that a byte of it is trusted to hold.
_FORMATS = {".hdr": ("hdr", 16), ".exr": ("openexr", 2**14)}
SUFFIXES = tuple(_FORMATS)
_MOST_PIXELS = 179_000_000  # About where Pillow stops, for the other formats.


def read_hdr(path: Path) -> Tensor:
    name, pixels_per_byte = _FORMATS[path.suffix.lower()]
    size, library = size_of(path), _library()
    # Left to choose, the library would try every decoder that it has on a foreign file.
    with blaming(path), closing(library.ImageInput.create(name)) as file:
        if not file.valid_file(str(path)):
            raise ValueError(f"is corrupt, or no {path.suffix} picture")
    with blaming(path):
        if (file := library.ImageInput.open(str(path))) is None:
            raise ValueError(f"cannot be decoded: {library.geterror()}")
        with closing(file):
            spec = file.spec()
            if not 0 < spec.width * spec.height <= pixels_per_byte * size:
                raise ValueError(f"is truncated: it cannot hold {spec.width}x{spec.height} pixels")
            if spec.width * spec.height > _MOST_PIXELS:
                raise ValueError(f"has {spec.width}x{spec.height} pixels, over {_MOST_PIXELS:,}")
            channels = min(spec.nchannels, 4 if spec.alpha_channel == 3 else 3)
            if (pixels := file.read_image(0, 0, 0, channels, "float")) is None:
                raise ValueError(f"is truncated or corrupt: {file.geterror()}")
    image = torch.from_numpy(pixels)
    if channels == 4:  # OpenEXR's colours are premultiplied.
        image[..., :3] /= image[..., 3:].where(image[..., 3:] > 0, 1)
    return image if channels > 2 else image[..., :1].repeat(1, 1, 3)


def write_hdr(path: Path, image: Tensor) -> None:
    """Of finite values [H, W, C], with straight alpha. OpenEXR keeps all the digits of float32."""
    color, alpha = image.tensor_split([3 if image.shape[2] > 2 else 1], -1)
    color = color.expand(-1, -1, 3)
    with blaming(path):
        if path.suffix.lower() == ".exr":
            color = torch.cat([color * alpha, alpha], -1) if alpha.numel() else color
        elif (alpha < 1).any():
            raise ValueError("cannot hold transparency; write .exr, or blend in a background")
        elif color.min() < 0:
            warn(path, f"values from {float(color.min()):.4g} are clipped to 0")
            color = color.clamp(min=0)
        library, pixels = _library(), np.ascontiguousarray(color.numpy())
        spec = library.ImageSpec(pixels.shape[1], pixels.shape[0], pixels.shape[2], "float")
        with replacing(path) as partial:
            file = library.ImageOutput.create(_FORMATS[path.suffix.lower()][0])
            if not (file.open(str(partial), spec) and file.write_image(pixels) and file.close()):
                raise ValueError(f"cannot be written: {file.geterror()}")


def _library() -> Any:
    """It takes a while to load, and few programs need it."""
    return import_module("OpenImageIO")
