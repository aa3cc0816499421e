"""The three files of a COLMAP model, as text or binary (https://colmap.github.io/format.html).

Newer models also have `rigs` and `frames`. Those are not needed: `images` holds each whole pose.
"""

import re
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from backlit.io.files import read_bytes, read_text, warn_of_open_end

_Record = TypeVar("_Record")

# In the order of COLMAP's numbers, each model with its parameters if backlit has such a lens.
_MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "FOV": "",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": "",
    "RAD_TAN_THIN_PRISM_FISHEYE": "",
    "SIMPLE_DIVISION": "",
    "DIVISION": "",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
    "EUCM": "",
    "EQUIRECTANGULAR": "",
}


class Lens(NamedTuple):
    id: int
    size: tuple[int, int]
    #: fx, fy, cx, cy.
    intrinsics: Sequence[float]
    distortion: Sequence[float]
    fisheye: bool


class Image(NamedTuple):
    name: str
    lens_id: int
    #: A quaternion (w, x, y, z) and a translation, from the world to the camera.
    pose: Sequence[float]


def read_lenses(path: Path) -> Iterator[Lens]:
    if _is_binary(path):
        file = _Binary(path)
        for lens_id, number, *size in file.records("IIQQ"):
            model = list(_MODELS)[number] if number < len(_MODELS) else f"number {number}"
            yield _lens(lens_id, model, size, file.take(f"{len(_parameters(model))}d"))
    else:
        yield from _text_records(path, 5, _text_lens)


def read_images(path: Path) -> Iterator[Image]:
    if _is_binary(path):
        file = _Binary(path)
        for _, *pose, lens_id in file.records("I7dI"):
            yield Image(file.take_name(), lens_id, pose)
            file.skip(24 * file.take("Q")[0])
    else:
        yield from _text_records(path, 10, _text_image, with_observations=True)


def read_points(path: Path) -> Iterator[Sequence[float]]:
    """x, y, z, red, green and blue."""
    if _is_binary(path):
        file = _Binary(path)
        for _, *position_and_color, _, track_length in file.records("Q3d3BdQ"):
            yield position_and_color
            file.skip(8 * track_length)
    else:
        yield from _text_records(path, 8, lambda fields: [*map(float, fields[1:7])])


def _is_binary(path: Path) -> bool:
    return path.suffix.lower() == ".bin"


def _parameters(model: str) -> list[str]:
    if not _MODELS.get(model):
        raise ValueError(
            f"has the camera model {model}, which backlit cannot read; "
            "`colmap image_undistorter` makes a pinhole capture from most"
        )
    return _MODELS[model].split()


def _lens(lens_id: int, model: str, size: Sequence[int], values: Sequence[float]) -> Lens:
    names = _parameters(model)
    if len(values) != len(names):
        raise ValueError(
            f"camera {lens_id} has {len(values)} parameters; {model} needs {len(names)}"
        )
    values = [values[0], *values] if names[0] == "f" else values
    return Lens(lens_id, (size[0], size[1]), values[:4], values[4:], "FISHEYE" in model)


def _text_lens(fields: list[str]) -> Lens:
    lens_id, model, *size, rest = fields
    return _lens(int(lens_id), model, [*map(int, size)], [*map(float, rest.split())])


def _text_image(fields: list[str]) -> Image:
    _, *pose, lens_id, name = fields
    return Image(name, int(lens_id), [*map(float, pose)])


def _text_records(
    path: Path, fewest: int, parse: Callable[[list[str]], _Record], with_observations: bool = False
) -> Iterator[_Record]:
    """Parses each line as `fewest` fields, the last of which holds the rest of it.

    The line after an image lists its observations, and is blank if there are none.
    """
    text = read_text(path)
    lines, count = enumerate(text.split("\n"), 1), 0
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        fields = line.strip().split(maxsplit=fewest - 1)
        if len(fields) < fewest:
            raise ValueError(f"line {number} has {len(fields)} fields, but needs {fewest}")
        try:
            record = parse(fields)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error
        yield record
        count += 1
        if with_observations:
            number, line = next(lines, (0, ""))
            words = line.split()
            if words and (len(words) % 3 or not words[-1].lstrip("-").isdecimal()):
                raise ValueError(f"line {number} is not a list of 2D points")

    declared = re.search(r"^# Number of \w+: *(\d{1,20})", text, re.MULTILINE)
    if declared and count < int(declared[1]):
        raise ValueError(
            f"is truncated: its header declares {declared[1]} records, but it holds {count}"
        )
    if text and not text[-1].isspace():
        warn_of_open_end(path)


class _Binary:
    """A file that is a count and then that many records."""

    def __init__(self, path: Path) -> None:
        self._data = read_bytes(path)
        self._offset = 0

    def records(self, layout: str) -> Iterator[tuple[Any, ...]]:
        """The fixed start of each record. The caller reads the rest before asking for the next."""
        (count,) = self.take("Q")
        if count * struct.calcsize(f"<{layout}") > len(self._data):
            raise ValueError(
                f"is truncated: its header declares {count} records, more than it holds"
            )
        for _ in range(count):
            yield self.take(layout)
        if self._offset < len(self._data):
            raise ValueError(f"holds more than the {count} records that its header declares")

    def take(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(
            f"<{layout}", self._data, self.skip(struct.calcsize(f"<{layout}"))
        )

    def take_name(self) -> str:
        start = self.skip(self._data.find(b"\0", self._offset) + 1 - self._offset)
        return self._data[start : self._offset - 1].decode(errors="surrogateescape")

    def skip(self, size: int) -> int:
        start = self._offset
        self._offset += size
        if not start <= self._offset <= len(self._data):
            raise ValueError("is truncated: it ends in the middle of a record")
        return start
