"""COLMAP's sparse models, as text or binary (https://colmap.github.io/format.html)."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from trimesh.transformations import quaternion_matrix

from backlit.io.capture import REDUCTIONS, Capture, Frame, checked_camera, find_mask
from backlit.io.errors import blaming
from backlit.io.files import find, read_text

# By COLMAP's number for each model: its name, and its parameters. `f` is both focal lengths.
_MODELS = {
    0: ("SIMPLE_PINHOLE", "f cx cy"),
    1: ("PINHOLE", "fx fy cx cy"),
    2: ("SIMPLE_RADIAL", "f cx cy k1"),
    3: ("RADIAL", "f cx cy k1 k2"),
    4: ("OPENCV", "fx fy cx cy k1 k2 p1 p2"),
    5: ("OPENCV_FISHEYE", "fx fy cx cy k1 k2 k3 k4"),
    6: ("FULL_OPENCV", "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"),
    8: ("SIMPLE_RADIAL_FISHEYE", "f cx cy k1"),
    9: ("RADIAL_FISHEYE", "f cx cy k1 k2"),
}
_PARAMETERS = {name: parameters.split() for name, parameters in _MODELS.values()}


class _Lens(NamedTuple):
    model: str
    size: tuple[int, int]
    parameters: Sequence[float]


class _Image(NamedTuple):
    name: str
    lens_id: int
    #: A quaternion (w, x, y, z) and a translation, from the world to the camera.
    pose: Sequence[float]


def find_model(folder: Path) -> Path | None:
    """The `cameras` file of the model in or under a folder."""
    places = ("sparse/0", "sparse", ".", "0", "colmap/sparse/0")
    found = (find(folder, f"{place}/cameras.{kind}") for place in places for kind in ("bin", "txt"))
    return next(filter(None, found), None)


def read_colmap(cameras_path: Path) -> Capture:
    model, suffix = cameras_path.parent, cameras_path.suffix.lower()
    images_path = find(model, f"images{suffix}") or model / f"images{suffix}"
    points_path = find(model, f"points3D{suffix}")
    binary = suffix == ".bin"

    with blaming(cameras_path):
        lenses = dict((_binary_lenses if binary else _text_lenses)(cameras_path))
    points = torch.zeros(0, 6)
    if points_path is not None:
        with blaming(points_path):
            rows = list((_binary_points if binary else _text_points)(points_path))
            points = torch.tensor(rows, dtype=torch.float32).reshape(-1, 6)
            if not points.isfinite().all():
                raise ValueError("has a point that is not finite")
    with blaming(images_path):
        images = list((_binary_images if binary else _text_images)(images_path))
        folder = _photo_folder(model, images)
        frames = [_frame(image, lenses, folder) for image in images]
    return Capture(frames, len(lenses), points[:, :3].contiguous(), points[:, 3:] / 255)


def _photo_folder(model: Path, images: list[_Image]) -> Path | None:
    """The nearest folder of photos, beside the model or up to three levels above it."""
    roots = [model, *model.resolve().parents[:3]]
    for folder in (root / f"images{suffix}" for root in roots for suffix in REDUCTIONS):
        if folder.is_dir() and any(find(folder, image.name) for image in images):
            return folder
    return None


def _frame(image: _Image, lenses: dict[int, _Lens], folder: Path | None) -> Frame:
    if image.lens_id not in lenses:
        raise ValueError(f"{image.name} uses camera {image.lens_id}, which the model lacks")
    if not any(image.pose[:4]):
        raise ValueError(f"the rotation of {image.name} is zero")
    model, size, values = lenses[image.lens_id]
    values = [values[0], *values] if _PARAMETERS[model][0] == "f" else values
    with np.errstate(all="ignore"):
        pose = quaternion_matrix(image.pose[:4])
    pose[:3, 3] = image.pose[4:]
    camera = checked_camera(
        image.name, torch.from_numpy(pose), values[:4], size, values[4:], "FISHEYE" in model
    )
    if folder is None:
        return Frame(image.name, camera, None)
    return Frame(image.name, camera, find(folder, image.name), find_mask(folder.parent, image.name))


def _parameter_count(model: str) -> int:
    if model not in _PARAMETERS:
        raise ValueError(
            f"has the camera model {model}, which is not one of {', '.join(_PARAMETERS)}; "
            "`colmap image_undistorter` converts it"
        )
    return len(_PARAMETERS[model])


def _text_records(path: Path, fewest: int, lines_each: int = 1) -> Iterator[list[str]]:
    """The first line of each record, as `fewest` or more fields; the last field holds the rest."""
    lines = enumerate(read_text(path).splitlines(), 1)
    declared, count = None, 0
    for number, line in lines:
        if line.startswith("# Number of"):
            declared = int(line.partition(":")[2].partition(",")[0])
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        fields = line.strip().split(maxsplit=fewest - 1)
        if len(fields) < fewest:
            raise ValueError(f"line {number} has {len(fields)} fields, but needs {fewest}")
        yield fields
        count += 1
        for _ in range(lines_each - 1):
            number, line = next(lines, (0, ""))
            if len(line.split()) % 3:
                raise ValueError(f"line {number} is not a list of 2D points")
    if declared is not None and count < declared:
        raise ValueError(
            f"is truncated: its header declares {declared} records, but it holds {count}"
        )


def _text_lenses(path: Path) -> Iterator[tuple[int, _Lens]]:
    for lens_id, model, width, height, rest in _text_records(path, 5):
        values = [float(value) for value in rest.split()]
        if len(values) != (count := _parameter_count(model)):
            raise ValueError(
                f"camera {lens_id} has {len(values)} parameters; {model} needs {count}"
            )
        yield int(lens_id), _Lens(model, (int(width), int(height)), values)


def _text_images(path: Path) -> Iterator[_Image]:
    for _, *pose, lens_id, name in _text_records(path, 10, lines_each=2):
        yield _Image(name, int(lens_id), [float(value) for value in pose])


def _text_points(path: Path) -> Iterator[Sequence[float]]:
    for fields in _text_records(path, 8):
        yield [float(value) for value in fields[1:7]]


class _Binary:
    """A file that is a count and then that many records."""

    def __init__(self, path: Path) -> None:
        self._data = path.read_bytes()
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


def _binary_lenses(path: Path) -> Iterator[tuple[int, _Lens]]:
    file = _Binary(path)
    for lens_id, number, width, height in file.records("IiQQ"):
        model = _MODELS[number][0] if number in _MODELS else f"number {number}"
        yield lens_id, _Lens(model, (width, height), file.take(f"{_parameter_count(model)}d"))


def _binary_images(path: Path) -> Iterator[_Image]:
    file = _Binary(path)
    for _, *pose, lens_id in file.records("I7dI"):
        yield _Image(file.take_name(), lens_id, pose)
        file.skip(24 * file.take("Q")[0])


def _binary_points(path: Path) -> Iterator[Sequence[float]]:
    file = _Binary(path)
    for _, *position_and_color, _, track_length in file.records("Q3d3BdQ"):
        yield position_and_color
        file.skip(8 * track_length)
