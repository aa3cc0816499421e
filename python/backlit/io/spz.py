"""Niantic's SPZ: a column of quantised numbers for each field, compressed.

Versions 1 to 3 are one gzip stream, and version 4 has a Zstandard stream for each column. Its axes
are right, up and back. Splats are turned to and from those of the other formats: right, down and
forward. Niantic's library is not packaged for Python, hence this reader.
"""

import gzip
import math
import struct
import zlib
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from backlit.io.errors import blaming
from backlit.io.files import read_bytes
from backlit.io.splats import (
    check_expansion,
    from_smallest_three,
    morton_order,
    packed,
    reordered,
    rounded,
    smallest_three,
    stored_gaussians,
    unpacked,
)
from backlit.scene import Gaussians
from backlit.scene.turning import turned

#: The bytes of a colour span 1 / this of the first coefficient.
COLOR_SCALE = 0.15
#: The bytes of a scale are sixteenths of its logarithm, from this one up.
LEAST_LOGARITHM = -10
#: Between its axes and those of the other formats, either way.
HALF_TURN = ((1.0, 0, 0), (0, -1, 0), (0, 0, -1))

_MAGIC, _WRITTEN_VERSION = b"NGSP", 3  # Version 4 is new to most viewers.
_HEADER, _HEADER_4 = struct.Struct("<4sIIBBBB"), struct.Struct("<4sIIBBBBI12x")
_ANTIALIASED, _HAS_EXTENSIONS = 1, 2
_AXES_EXTENSION, _UNSPECIFIED, _RIGHT_UP_BACK = 0xADBE0003, 0, 4
_ROTATION = (2, 10, 10, 10)

# Harmonics in steps of four of their byte's 256 pack far better than all eight bits.
_HARMONIC_STEP = 4


class _Header(NamedTuple):
    magic: bytes
    version: int
    splats: int
    degree: int
    fraction_bits: int
    flags: int
    streams: int = 0
    table_offset: int = 0

    def check(self, versions: range, size: int) -> None:
        if self.magic != _MAGIC:
            raise ValueError("is no SPZ file: it does not begin with `NGSP`")
        if self.version not in versions:
            raise ValueError(f"is SPZ version {self.version}; backlit reads versions 1 to 4")
        if self.degree > 4 or self.fraction_bits > 31:
            raise ValueError("is corrupt: its header has a degree above 4, or too many bits")
        check_expansion(sum(self.column_sizes), size)

    @property
    def widths(self) -> list[int]:
        """The bytes of a splat's position, opacity, colour, scale, rotation and harmonics."""
        position, rotation = 6 if self.version == 1 else 9, 3 if self.version < 3 else 4
        return [position, 1, 3, 3, rotation, 3 * ((self.degree + 1) ** 2 - 1)]

    @property
    def column_sizes(self) -> list[int]:
        return [self.splats * width for width in self.widths]


def read_spz(path: Path) -> Gaussians:
    data = read_bytes(path)
    with blaming(path):
        try:
            header, columns, extensions = _decompressed(data)
        except (EOFError, struct.error, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"is truncated, corrupt or no SPZ file: {error}") from error
        if [*map(len, columns)] != header.column_sizes:
            raise ValueError(
                f"is truncated or corrupt: it does not hold its {header.splats} splats"
            )
        if header.flags & _HAS_EXTENSIONS:
            _check_axes(extensions)

        positions, opacities, colors, scales, rotations, rest = (
            np.frombuffer(column, np.uint8).reshape(header.splats, width)
            for column, width in zip(columns, header.widths, strict=True)
        )
        constant = (torch.tensor(colors) / 255 - 0.5) / COLOR_SCALE
        features = torch.cat([constant, torch.tensor(rest) / 128 - 1], 1)
        scene = stored_gaussians(
            path,
            _positions(positions, header),
            (torch.tensor(scales) / 16 + LEAST_LOGARITHM).exp(),
            _rotations(rotations).roll(1, -1),
            torch.tensor(opacities[:, 0]) / 255,
            features.unflatten(1, (features.shape[1] // 3, 3)),
            antialiased=bool(header.flags & _ANTIALIASED),
        )
    return turned(scene, torch.tensor(HALF_TURN))


def encode_spz(gaussians: Gaussians) -> bytes:
    scene = gaussians.detach().to("cpu")
    scene = turned(reordered(scene, morton_order(scene.means)), torch.tensor(HALF_TURN))

    # A position has 24 bits. As many go to its fraction as the farthest splat leaves.
    reach = float(scene.means.abs().max()) if len(scene) else 0
    if (fraction_bits := min(23 - math.frexp(1.001 * reach)[1], 23)) < 0:
        raise ValueError(f"SPZ cannot hold a splat as far out as {reach:.3g}")
    fixed = (scene.means.double() * 2**fraction_bits).round().numpy().astype("<i4", order="C")

    largest, others = smallest_three(scene.quats.roll(-1, -1))
    signed = rounded(511 * others.abs(), 511) + 512 * (others < 0)
    steps = (128 * scene.features[:, 1:] / _HARMONIC_STEP).round()
    columns = [
        fixed[..., None].view(np.uint8)[..., :3],
        rounded(255 * scene.opacities).numpy(),
        rounded(255 * (COLOR_SCALE * scene.features[:, 0] + 0.5)).numpy(),
        rounded(16 * (scene.scales.abs().log() - LEAST_LOGARITHM)).numpy(),
        packed(torch.column_stack([largest, signed]), _ROTATION),
        rounded(_HARMONIC_STEP * steps + 128).numpy(),
    ]
    flags = _ANTIALIASED * scene.antialiased
    header = _HEADER.pack(
        _MAGIC, _WRITTEN_VERSION, len(scene), scene.degree, fraction_bits, flags, 0
    )
    return gzip.compress(b"".join([header, *(each.tobytes() for each in columns)]), 6, mtime=0)


def _decompressed(data: bytes) -> tuple[_Header, list[bytes], bytes]:
    """The header, the columns and the extensions. A download may have undone the gzip already."""
    is_bare = data.startswith(_MAGIC)
    if is_bare and _Header(*_HEADER.unpack_from(data)).version > 3:
        return _unzstd(data)
    with BytesIO(data) if is_bare else gzip.open(BytesIO(data)) as stream:
        header = _Header(*_HEADER.unpack(stream.read(_HEADER.size)))
        header.check(range(1, 4), len(data))
        columns = [stream.read(size) for size in header.column_sizes]
        extensions = stream.read(2**20)
        if stream.read(1) or (extensions and not header.flags & _HAS_EXTENSIONS):
            raise ValueError("holds more data than its header declares")
    return header, columns, extensions


def _unzstd(data: bytes) -> tuple[_Header, list[bytes], bytes]:
    import zstandard

    header = _Header(*_HEADER_4.unpack_from(data))
    header.check(range(4, 5), len(data))
    columns, entry, start = [], header.table_offset, header.table_offset + 16 * header.streams
    for size in header.column_sizes:
        if not size:  # An empty column has no stream.
            columns.append(b"")
            continue
        (length,) = struct.unpack_from("<Q", data, entry)
        try:
            columns.append(
                zstandard.ZstdDecompressor().stream_reader(data[start:][:length]).read(size + 1)
            )
        except zstandard.ZstdError as error:
            raise ValueError(f"is corrupt: {error}") from error
        entry, start = entry + 16, start + length
    if start > len(data):
        raise ValueError("is truncated: a stream runs past its end")
    return header, columns, data[_HEADER_4.size : header.table_offset]


def _check_axes(extensions: bytes) -> None:
    """An extension is a type, a length and its content. Only one changes what the data mean."""
    start = 0
    while start + 12 <= len(extensions):
        kind, length, axes = struct.unpack_from("<III", extensions, start)
        if kind == _AXES_EXTENSION and axes not in (_UNSPECIFIED, _RIGHT_UP_BACK):
            raise ValueError("has axes other than right, up and back; save it with those")
        start += 8 + length


def _positions(stored: NDArray[np.uint8], header: _Header) -> NDArray[Any]:
    if header.version == 1:
        return stored.view("<f2")
    words = np.zeros((len(stored), 3, 4), np.uint8)
    words[..., 1:] = stored.reshape(-1, 3, 3)  # In the high bytes, so that the sign is kept.
    return np.asarray(words.view("<i4")[..., 0] / 2.0 ** (8 + header.fraction_bits))


def _rotations(stored: NDArray[np.uint8]) -> Tensor:
    """[P, 4] as x, y, z, w."""
    if stored.shape[1] == 3:
        return from_smallest_three(
            torch.full((len(stored),), 3), math.sqrt(2) * (torch.tensor(stored) / 127.5 - 1)
        )
    largest, signed = unpacked(stored.view("<u4")[:, 0], _ROTATION).split([1, 3], 1)
    return from_smallest_three(largest[:, 0], (signed & 511) / 511 * (1 - 2 * (signed >> 9)))
