"""The PLY container, in all three encodings. What its elements mean is up to the caller.

Every count in the header is checked against the size of the file before anything is allocated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backlit.io.arrays import parse_reals
from backlit.io.errors import blaming
from backlit.io.files import read_bytes, warn_of_open_end

_CLASSIC_NAMES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "double": "float64",
}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}


class Lists(NamedTuple):
    """A property that has a list in each record."""

    lengths: NDArray[np.int64]
    #: All the lists, end to end.
    values: NDArray[Any]


@dataclass
class Ply:
    comments: list[str] = field(default_factory=list)
    #: By element and property, a number for each record.
    elements: dict[str, dict[str, NDArray[Any]]] = field(default_factory=dict)
    #: The same for the properties that are lists.
    lists: dict[str, dict[str, Lists]] = field(default_factory=dict)


class _Property(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    length_dtype: np.dtype[Any] | None


class _Element(NamedTuple):
    name: str
    records: int
    properties: list[_Property]


def read_ply(path: Path) -> Ply:
    ply, data = Ply(), read_bytes(path)
    with blaming(path):
        byte_order, elements = _read_header(file := BytesIO(data), ply.comments)
        body = _Body(memoryview(data)[file.tell() :], byte_order)
        for element in elements:
            if element.name in ply.elements:
                raise ValueError(f"declares the element `{element.name}` twice")
            columns = body.read(element)
            ply.elements[element.name] = {
                name: column for name, column in columns.items() if not isinstance(column, Lists)
            }
            ply.lists[element.name] = {
                name: column for name, column in columns.items() if isinstance(column, Lists)
            }
        if body.has_more():
            raise ValueError("holds more data than its header declares")
    if not byte_order and not data[-1:].isspace():
        warn_of_open_end(path)
    return ply


def write_ply(path: Path, vertex: Mapping[str, NDArray[Any]], comments: Sequence[str] = ()) -> None:
    """Writes a binary file with one element, `vertex`, from a column for each property."""
    names = {modern: classic for classic, modern in _CLASSIC_NAMES.items()}
    layout = [(name, column.dtype.newbyteorder("<")) for name, column in vertex.items()]
    records = np.rec.fromarrays(list(vertex.values()), dtype=layout)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(f"comment {comment}" for comment in comments),
        f"element vertex {len(records)}",
        *(f"property {names[column.dtype.name]} {name}" for name, column in vertex.items()),
        "end_header\n",
    ]
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        records.tofile(file)


def _read_header(file: BinaryIO, comments: list[str]) -> tuple[str, list[_Element]]:
    if file.readline(16).decode("utf-8-sig", "replace").strip().lower() != "ply":
        raise ValueError("is not a PLY file: its first line is not `ply`")
    byte_order = None
    elements: list[_Element] = []
    for raw in file:
        line = raw.decode(errors="replace").strip()
        match line.split():
            case ["format", encoding, _] if encoding in _BYTE_ORDERS:
                byte_order = _BYTE_ORDERS[encoding]
            case ["comment" | "obj_info", *words]:
                comments.append(" ".join(words))
            case ["element", name, count] if count.isdecimal():
                elements.append(_Element(name, int(count), []))
            case ["property", "list", length, item, name] if elements:
                elements[-1].properties.append(_Property(name, _dtype(item), _dtype(length)))
            case ["property", item, name] if elements:
                elements[-1].properties.append(_Property(name, _dtype(item), None))
            case ["end_header"] if byte_order is not None:
                return byte_order, elements
            case ["Created", *_] | []:  # Old versions of Blender leave out the word `comment`.
                pass
            case _:
                raise ValueError(f"is truncated or corrupt: its header has the line {line[:60]!r}")
    raise ValueError("is truncated: its header never ends")


def _dtype(name: str) -> np.dtype[Any]:
    name = _CLASSIC_NAMES.get(name, name)
    if name not in (*_CLASSIC_NAMES.values(), "int64", "uint64"):
        raise ValueError(f"has a property of the unknown type {name!r}")
    return np.dtype(name)


class _Body:
    """A cursor in the data. Text is turned into doubles first, and then read like binary."""

    def __init__(self, data: memoryview, byte_order: str) -> None:
        self._data = data if byte_order else parse_reals(bytes(data).split()).tobytes()
        self._byte_order = byte_order
        self._offset = 0

    def has_more(self) -> bool:
        rest = bytes(self._data[self._offset :])
        return bool(rest.strip(b"\r\n\0") if self._byte_order else rest)

    def read(self, element: _Element) -> dict[str, NDArray[Any] | Lists]:
        properties = element.properties
        if len({each.name for each in properties}) < len(properties):
            raise ValueError(f"names a property of `{element.name}` twice")
        smallest = sum(self._stored(p.length_dtype or p.dtype).itemsize for p in properties)
        if element.records * smallest > len(self._data) - self._offset:
            raise ValueError(
                f"is truncated: its header declares {element.records} of `{element.name}`, "
                "more than it holds"
            )

        # Records are read in runs whose lists have the same lengths: usually a single run.
        runs, left, guess = [], element.records if properties else 0, element.records
        while left:
            run = self._read_run(element, min(left, guess))
            runs.append(run)
            left, guess = left - len(run), 2 * len(run)

        columns: dict[str, NDArray[Any] | Lists] = {}
        for index, (name, dtype, length_dtype) in enumerate(properties):
            values = _joined([run[f"values {index}"] for run in runs], dtype, name)
            if length_dtype is None:
                columns[name] = values
            else:
                lengths = _joined([run[f"length {index}"] for run in runs], np.dtype("i8"), name)
                columns[name] = Lists(lengths, values)
        return columns

    def _read_run(self, element: _Element, most: int) -> NDArray[np.void]:
        """The next record, and up to `most` in all that are laid out like it."""
        fields: list[tuple[Any, ...]] = []
        end = self._offset
        for index, (_, dtype, length_dtype) in enumerate(element.properties):
            length = 1
            if length_dtype is not None:
                stored = self._stored(length_dtype)
                fields.append((f"length {index}", stored))
                start, end = end, self._advanced(end, stored.itemsize, element)
                (length,) = np.frombuffer(self._data, stored, 1, start).tolist()
                if length % 1 != 0:
                    raise ValueError(f"has a `{element.name}` with a list of length {length}")
                length = int(length)
            fields.append((f"values {index}", self._stored(dtype), (length,)))
            end = self._advanced(end, length * self._stored(dtype).itemsize, element)

        layout = np.dtype(fields)
        count = min(most, (len(self._data) - self._offset) // layout.itemsize)
        run = np.frombuffer(self._data, layout, count, self._offset)
        for name, *_ in fields:
            if name.startswith("length") and (differs := run[name] != run[name][0]).any():
                run = run[: differs.argmax()]
        self._offset += run.nbytes
        return run

    def _advanced(self, offset: int, size: int, element: _Element) -> int:
        if not 0 <= size <= len(self._data) - offset:
            raise ValueError(f"is truncated or corrupt: a `{element.name}` runs past its end")
        return offset + size

    def _stored(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        if not self._byte_order:
            return np.dtype(np.float64)
        return dtype.newbyteorder("<" if self._byte_order == "<" else ">")


def _joined(parts: list[NDArray[Any]], dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    stored = np.concatenate([part.ravel() for part in parts]) if parts else np.empty(0, dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        values = stored.astype(dtype, copy=False)
    if dtype.kind != "f" and not np.array_equal(values, stored):
        raise ValueError(f"has a value of `{name}` that is no {dtype}")
    return values
