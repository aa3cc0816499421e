"""Radiance pictures (`.hdr`): three mantissas and a shared exponent, in run-length coded rows."""

import re
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from backlit.io.errors import blaming
from backlit.io.files import read_bytes

_HEADER = re.compile(rb"#\?(.*?)\n\n-Y (\d{1,10}) \+X (\d{1,10})\n", re.DOTALL)

# Two bytes give a run of at most 127 bytes.
_BEST_COMPRESSION = 64


def read_radiance(path: Path) -> Tensor:
    with blaming(path):
        data = read_bytes(path)
        header = _HEADER.match(data)
        if header is None or b"_xyze" in header[1]:
            raise ValueError("is not a Radiance RGB picture stored from the top left")
        height, width, offset = int(header[2]), int(header[3]), header.end()
        if not 0 < 4 * height * width <= _BEST_COMPRESSION * (len(data) - offset):
            raise ValueError(f"is truncated: it cannot hold {width}x{height} pixels")
        rgbe = np.empty((height, width, 4), np.uint8)
        for row in rgbe:
            coded = 8 <= width < 2**15 and data.startswith(
                b"\2\2" + width.to_bytes(2, "big"), offset
            )
            if coded:
                values, offset = _expand_runs(data, offset + 4, 4 * width)
            else:
                values, offset = data[offset : offset + 4 * width], offset + 4 * width
            if len(values) != 4 * width:
                raise ValueError("is truncated or corrupt: a row has the wrong length")
            row[:] = np.frombuffer(values, np.uint8).reshape(width, 4, order="F" if coded else "C")
        if data[offset:].strip(b"\r\n\0"):
            raise ValueError(f"holds more than the {width}x{height} pixels that it declares")
    exponent = rgbe[..., 3:].astype(np.int32)
    radiance = np.ldexp(rgbe[..., :3].astype(np.float32), exponent - 136) * (exponent > 0)
    return torch.from_numpy(radiance)


def _expand_runs(data: bytes, offset: int, size: int) -> tuple[bytes, int]:
    values = bytearray()
    while len(values) < size and offset < len(data):
        count = data[offset]
        stored, repeats = (1, count - 128) if count > 128 else (count, 1)
        values += data[offset + 1 : offset + 1 + stored] * repeats
        offset += 1 + stored
    return bytes(values), offset
