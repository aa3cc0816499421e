"""The container of glTF 2.0 and GLB: JSON, and the arrays that it lays out in buffers."""

import base64
import binascii
import struct
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from backlit.io.fields import Fields, parse_json
from backlit.io.files import find, read_bytes, size_of

_UNSIGNED = {5121: "u1", 5123: "<u2", 5125: "<u4"}
_DTYPES = {5120: "i1", 5122: "<i2", 5126: "<f4", **_UNSIGNED}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}

# The extensions that are read, and those that only concern lighting.
_KNOWN = (
    "KHR_mesh_quantization",
    "KHR_texture_transform",
    "EXT_texture_webp",
    "EXT_mesh_gpu_instancing",
)
_LIGHTING = ("KHR_materials_", "KHR_lights_")


class Document(Fields):
    def __init__(self, path: Path, data: bytes) -> None:
        text, self._binary = _chunks(data) if data.startswith(b"glTF") else (data, None)
        super().__init__(parse_json(text))
        self._folder, self._own_bytes = path.parent, len(data)
        self._buffer, self._file = cache(self._read_buffer), cache(read_bytes)
        #: What was skipped or approximated.
        self.notices: set[str] = set()

        asset = self.object("asset")
        version, least = asset.text("version"), asset.text("minVersion", "2.0")
        if version.partition(".")[0] != "2" or least != "2.0":
            raise ValueError(f"is glTF version {version}; backlit reads version 2.0")
        for extension in self.texts("extensionsRequired"):
            if not extension.startswith(_KNOWN + _LIGHTING):
                raise ValueError(f"needs the extension {extension}, which backlit cannot read")
        for image in self.items("images"):  # Whether read or not, they are the user's to keep.
            self._find(image.text("uri", ""))

    @cached_property
    def stored_bytes(self) -> int:
        """In this file and its buffers' files, which are not read for this."""
        files = (self._find(buffer.text("uri", "")) for buffer in self.items("buffers"))
        return self._own_bytes + sum(map(size_of, {file for file in files if file}))

    def count(self, index: int) -> int:
        """The elements that an accessor claims to have."""
        return self.item("accessors", index).integer("count")

    def reals(self, index: int, *types: str) -> NDArray[np.float64]:
        """An accessor of one of these types, as [count, width]."""
        accessor = self.item("accessors", index)
        values = self._accessor(accessor, types, _DTYPES)
        if accessor.flag("normalized") and values.dtype.kind != "f":
            return np.asarray(values / np.iinfo(values.dtype).max).clip(min=-1)
        return values.astype(np.float64)

    def attribute(self, owner: Fields, name: str, count: int, *types: str) -> NDArray[np.float64]:
        """The accessor that `owner` gives this name, which must have `count` elements."""
        if (own := self.count(index := owner.integer(name))) != count:
            raise ValueError(f"has a primitive with {own} of {name} for its {count} elements")
        return self.reals(index, *types)

    def indices(self, index: int) -> NDArray[Any]:
        return self._accessor(self.item("accessors", index), ("SCALAR",), _UNSIGNED)[:, 0]

    def view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        data, start = self._buffer(view.integer("buffer")), view.integer("byteOffset", 0)
        if (end := start + view.integer("byteLength")) > len(data):
            raise ValueError(f"is truncated: buffer view {index} runs past the end of its buffer")
        return memoryview(data)[start:end]

    def _accessor(
        self, accessor: Fields, types: tuple[str, ...], dtypes: dict[int, str]
    ) -> NDArray[Any]:
        dtype = np.dtype(dtypes[accessor.choice("componentType", dtypes)])
        count, width = accessor.integer("count"), _WIDTHS[accessor.choice("type", types)]
        if "sparse" not in accessor:
            return self._array(accessor, count, dtype, width)

        if "bufferView" in accessor:
            values = self._array(accessor, count, dtype, width).copy()
        elif count <= self.stored_bytes:
            values = np.zeros((count, width), dtype)
        else:
            raise ValueError(f"has a sparse accessor of {count} elements, more than it has bytes")
        sparse = accessor.object("sparse")
        place, changed = sparse.object("indices"), sparse.integer("count")
        index_dtype = np.dtype(_UNSIGNED[place.choice("componentType", _UNSIGNED)])
        rows = self._array(place, changed, index_dtype, 1)[:, 0]
        if (rows >= count).any():
            raise ValueError(f"has a sparse accessor with an index beyond its {count} elements")
        values[rows] = self._array(sparse.object("values"), changed, dtype, width)
        return values

    def _array(self, place: Fields, count: int, dtype: np.dtype[Any], width: int) -> NDArray[Any]:
        index, start = place.integer("bufferView"), place.integer("byteOffset", 0)
        view, size = self.view(index), width * dtype.itemsize
        stride = self.item("bufferViews", index).integer("byteStride", 0) or size
        if stride < size:
            raise ValueError(f"has elements of {size} bytes in a view whose stride is {stride}")
        if start + max(0, (count - 1) * stride + size) > len(view):
            raise ValueError(f"has an accessor that declares {count} elements, more than it holds")
        return np.ndarray((count, width), dtype, view, start, (stride, dtype.itemsize))

    def _read_buffer(self, index: int) -> bytes:
        buffer = self.item("buffers", index)
        if index == 0 and self._binary is not None and "uri" not in buffer:
            data = self._binary
        elif (uri := buffer.text("uri")).startswith("data:"):
            data = decode_data_uri(uri)
        elif path := self._find(uri):
            data = self._file(path)
        else:
            raise ValueError(f"its buffer {uri} is missing, or not a local file")
        if len(data) < (declared := buffer.integer("byteLength", 0)):
            raise ValueError(f"is truncated: buffer {index} has {len(data)} of {declared} bytes")
        return data

    def _find(self, uri: str) -> Path | None:
        path = None if uri.startswith("data:") else find(self._folder, unquote(uri))
        return path and path.resolve()


def decode_data_uri(uri: str) -> bytes:
    header, _, payload = uri.partition(",")
    if not header.endswith(";base64"):
        raise ValueError("has a data URI that is not base64")
    try:
        return base64.b64decode("".join(payload.split()).encode("ascii", "replace"), validate=True)
    except binascii.Error as error:
        raise ValueError(f"has a data URI that is truncated or corrupt: {error}") from error


def _chunks(data: bytes) -> tuple[bytes, bytes | None]:
    """A GLB file's JSON and its binary buffer. Chunks of other types are for extensions."""
    if len(data) < 12 or struct.unpack_from("<I", data, 8)[0] > len(data):
        raise ValueError("is truncated: it is shorter than its header declares")
    version, length = struct.unpack_from("<II", data, 4)
    if version != 2:
        raise ValueError(f"is glTF version {version}; backlit reads version 2.0")
    chunks: dict[bytes, bytes] = {}
    offset = 12
    while offset + 8 <= length:
        size, kind = struct.unpack_from("<I4s", data, offset)
        start, offset = offset + 8, offset + 8 + size
        if offset > length:
            raise ValueError("is truncated: a chunk runs past its end")
        chunks.setdefault(kind, data[start:offset])
    if b"JSON" not in chunks:
        raise ValueError("has no JSON chunk")
    return chunks[b"JSON"], chunks.get(b"BIN\0")
