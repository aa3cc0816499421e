"""The PLY container, in all three encodings. What its elements mean is up to the caller.

Every count in the header is checked against the size of the file before anything is allocated.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from backlit import _core
from backlit.io.arrays import parse_reals
from backlit.io.errors import blaming
from backlit.io.files import read_bytes, warn_of_open_end
from backlit.io.origin import ZERO, Origin, format_origin, parse_origin

Columns = Mapping[str, NDArray[Any]]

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
_ORIGIN = "backlit origin"

# Columns are copied so many records at a time, which then stay in the cache for all of them.
_BLOCK = 2048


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

    def remark(self, start: str) -> str | None:
        """The rest of the first comment that starts with these words."""
        rests = (each[len(start) + 1 :] for each in self.comments if each.startswith(f"{start} "))
        return next(rests, None)

    @property
    def origin(self) -> Origin:
        """What backlit took off the positions when it wrote the file."""
        return ZERO if (text := self.remark(_ORIGIN)) is None else parse_origin(text)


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
            ply.elements[element.name], ply.lists[element.name] = body.read(element)
        if body.has_more():
            raise ValueError("holds more data than its header declares")
    if not byte_order and not data[-1:].isspace():
        warn_of_open_end(path)
    return ply


def stacked(columns: Columns, names: Sequence[str], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Some of an element's columns, side by side."""
    chosen, count = [columns[name] for name in names], len(next(iter(columns.values())))
    table = np.empty((count, len(names)), dtype)
    with np.errstate(all="ignore"):
        _copy_columns(chosen, list(table.T))
    return table


def encode_ply(elements: Mapping[str, Columns], comments: Sequence[str] = ()) -> bytes:
    """A binary file. A column with two axes becomes a property that has a list in each record."""
    types = {modern: classic for classic, modern in _CLASSIC_NAMES.items()}
    header = ["ply", "format binary_little_endian 1.0", *(f"comment {each}" for each in comments)]
    body = []
    for element, columns in elements.items():
        count, fields = len(next(iter(columns.values()))), {}
        header.append(f"element {element} {count}")
        for name, column in columns.items():
            if is_list := column.ndim == 2:
                fields[f"length of {name}"] = np.full(count, column.shape[1], np.uint8)
            fields[name] = column
            header.append(f"property {'list uchar ' * is_list}{types[column.dtype.name]} {name}")
        layout = [(k, each.dtype.newbyteorder("<"), each.shape[1:]) for k, each in fields.items()]
        records = np.empty(count, layout)
        _copy_columns(list(fields.values()), [records[name] for name in fields])
        body.append(records.view(np.uint8).data)
    return b"".join([os.fsencode("\n".join([*header, "end_header\n"])), *body])


def write_ply(path: Path, vertex: Columns, comments: Sequence[str] = ()) -> None:
    """Writes a file whose one element is `vertex`."""
    path.write_bytes(encode_ply({"vertex": vertex}, comments))


def origin_comments(origin: Origin) -> list[str]:
    return [f"{_ORIGIN} {format_origin(origin)}"] if any(origin) else []


def _copy_columns(sources: list[NDArray[Any]], targets: list[NDArray[Any]]) -> None:
    for start in range(0, max(map(len, sources), default=0), _BLOCK):
        for source, target in zip(sources, targets, strict=True):
            target[start : start + _BLOCK] = source[start : start + _BLOCK]


def _read_header(file: BinaryIO, comments: list[str]) -> tuple[str, list[_Element]]:
    if (first := file.readline(16).decode("utf-8-sig", "replace").strip().lower()) != "ply":
        if first.startswith("ply\r"):
            raise ValueError(
                "has lines that end in a carriage return alone; save it with LF or CRLF"
            )
        raise ValueError("is not a PLY file: its first line is not `ply`")
    byte_order = None
    elements: list[_Element] = []
    for raw in file:
        line = raw.decode(errors="surrogateescape").strip()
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
    """The data still to be read. Text is turned into doubles first, and then read like binary."""

    def __init__(self, data: memoryview, byte_order: str) -> None:
        self._rest = np.frombuffer(data if byte_order else parse_reals(data), np.uint8)
        self._byte_order = byte_order

    def has_more(self) -> bool:
        rest = self._rest.tobytes()
        return bool(rest.strip(b"\r\n\0") if self._byte_order else rest)

    def read(self, element: _Element) -> tuple[dict[str, NDArray[Any]], dict[str, Lists]]:
        properties = element.properties
        if len({each.name for each in properties}) < len(properties):
            raise ValueError(f"names a property of `{element.name}` twice")
        smallest = sum(self._stored(p.length_dtype or p.dtype).itemsize for p in properties)
        if element.records * smallest > len(self._rest):
            raise ValueError(
                f"is truncated: its header declares {element.records} of `{element.name}`, "
                "more than it holds"
            )
        if not properties:
            return {}, {}
        has_lists = any(each.length_dtype is not None for each in properties)
        size, stored = self._walk(element) if has_lists else self._view(element)
        self._rest = self._rest[size:]

        columns, lists = {}, {}
        for (name, dtype, length_dtype), (lengths, values) in zip(properties, stored, strict=True):
            if length_dtype is None:
                columns[name] = _converted(values, dtype, name)
            else:
                lists[name] = Lists(lengths, _converted(values, dtype, name))
        return columns, lists

    def _view(self, element: _Element) -> tuple[int, list[Lists]]:
        """The size of records that are all alike, and their columns, which are not copied."""
        layout = np.dtype([(name, self._stored(dtype)) for name, dtype, _ in element.properties])
        records, none = np.frombuffer(self._rest, layout, element.records), np.empty(0, np.int64)
        return records.nbytes, [Lists(none, records[each.name]) for each in element.properties]

    def _walk(self, element: _Element) -> tuple[int, list[Lists]]:
        """The same for records with lists."""
        dtypes = [self._stored(each.dtype) for each in element.properties]
        layout = []
        for dtype, (*_, length_dtype) in zip(dtypes, element.properties, strict=True):
            length = np.dtype("V0") if length_dtype is None else self._stored(length_dtype)
            layout.append((dtype.itemsize, length.kind, length.itemsize))
        swapped = not self._stored(np.dtype(np.int32)).isnative
        try:
            size, columns = _core.read_ply_records(self._rest, element.records, layout, swapped)
        except ValueError as error:
            raise ValueError(f"is truncated or corrupt: a `{element.name}` {error}") from error
        pairs = zip(columns, dtypes, strict=True)
        return size, [Lists(lengths, values.view(dtype)) for (lengths, values), dtype in pairs]

    def _stored(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        if not self._byte_order:
            return np.dtype(np.float64)
        return dtype.newbyteorder("<" if self._byte_order == "<" else ">")


def _converted(stored: NDArray[Any], dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    """Reals in text keep all their digits, since map coordinates are often declared as `float`."""
    if stored.dtype == dtype or (dtype.kind == "f" and stored.dtype == np.float64):
        return stored
    with np.errstate(invalid="ignore", over="ignore"):
        values = stored.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(values, stored):
        raise ValueError(f"has a value of `{name}` that is no {dtype}")
    return values
