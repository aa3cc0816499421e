"""`transforms.json`, as Blender's NeRF scripts, instant-ngp and nerfstudio write it.

Each frame has a camera-to-world matrix in OpenGL's axes. Intrinsics stand in the frame or at the
top of the file, as focal lengths or as angles.
"""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch
from torch import Tensor

from backlit.io.arrays import real_tensor, vertex_colors
from backlit.io.capture import (
    REDUCTIONS,
    Capture,
    Frame,
    attempted,
    checked_camera,
    completed,
    count_calibrations,
    inverted_pose,
    is_lost,
    survivors,
)
from backlit.io.distortion import brown_of, corner_reach, rational_of
from backlit.io.errors import FileError, blaming, check_version, warn
from backlit.io.fields import Fields, parse_json
from backlit.io.files import find, read_bytes, replacing
from backlit.io.images import picture_size
from backlit.io.origin import ZERO, Origin
from backlit.io.ply import read_ply
from backlit.scene import Camera

# Version 1 named the photos as their capture did, and wrote OpenCV's k4 to k6 as such.
_VERSION = 2
_MODELS = (
    *("OPENCV", "OPENCV_FISHEYE", "FULL_OPENCV"),
    *("PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL"),
)
# instant-ngp chooses a lens by the mere presence of a key.
_OTHER_LENSES = ("latlong", "equirectangular", "orthographic", "ftheta_p0")

# By whether the lens is a fisheye.
_COEFFICIENTS = {
    True: ("k1", "k2", "k3", "k4"),
    False: ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
}
_RADIAL = ("k1", "k2", "k3", "k4", "k5", "k6")

# Blender's files give no size, and leave it to the photos. Theirs are usually this wide and high.
_USUAL_SIDE = 800
_GL_AXES = torch.tensor([1, -1, -1])
#: In pixels, how far a lens may be off without a warning.
_LENS_TOLERANCE = 0.1


def find_transforms(folder: Path) -> list[Path]:
    """The file that lists a folder's frames, then any that lists its held-out frames."""
    if train := find(folder, "transforms_train.json"):
        test = find(folder, "transforms_test.json") or find(folder, "transforms_val.json")
        return [train, test] if test else [train]
    return [path] if (path := find(folder, "transforms.json")) else []


def read_transforms(paths: Sequence[Path], origin: Origin | None) -> Capture:
    """From the files that `find_transforms` gives."""
    path, *held_out_paths = paths
    frames, top = _read_frames(path)
    for each in held_out_paths:
        frames += [replace(frame, held_out=True) for frame in _read_frames(each)[0]]
    with blaming(path):
        split, cloud = bool(top.texts("train_filenames")), top.text("ply_file_path", "")
    capture = Capture(frames, count_calibrations(frames), *_read_points(path, cloud))
    return completed(path, path.parent, capture, origin, split)


def write_cameras(
    path: Path, frames: Sequence[Frame], origin: Origin = ZERO, folder: Path | None = None
) -> None:
    """Writes frames as nerfstudio reads them, in their capture's own coordinates.

    Paths are relative to the file's folder, or to the `folder` that it is about to be moved to.
    """
    home = (folder or path.parent).resolve()

    def relative(file: Path) -> str:
        return Path(os.path.relpath(file.parent.resolve(), home), file.name).as_posix()

    # nerfstudio wants masks for all frames or for none, and knows no inverted ones.
    masked = all(frame.mask and not frame.mask_inverted for frame in frames)
    entries = [
        {
            "file_path": relative(frame.photo) if frame.photo else frame.name,
            **({"mask_path": relative(frame.mask)} if masked and frame.mask else {}),
            **_camera_keys(frame.camera, origin),
        }
        for frame in frames
    ]
    models = [entry["camera_model"] for entry in entries]
    top: dict[str, Any] = {
        "backlit_version": _VERSION,
        "camera_model": max(models, key=models.count, default="OPENCV"),
    }
    names: dict[bool, list[str]] = {False: [], True: []}
    for frame, entry in zip(frames, entries, strict=True):
        names[frame.held_out].append(entry["file_path"])
    if all(names.values()):
        top["train_filenames"] = names[False]
        top["val_filenames"] = top["test_filenames"] = names[True]
    with replacing(path) as partial:
        partial.write_text(json.dumps(top | {"frames": entries}, indent=2) + "\n")


def _camera_keys(camera: Camera, origin: Origin) -> dict[str, Any]:
    to_world = camera.world_to_camera[0].detach().cpu().double().inverse()
    to_world[:3, :3] *= _GL_AXES
    to_world[:3, 3] += to_world.new_tensor(origin)
    fisheye, intrinsics = camera.projection == "fisheye", camera.intrinsics[0].tolist()
    coefficients = [] if camera.distortion is None else camera.distortion[0].tolist()
    lens: dict[str, Any] = dict(zip(_COEFFICIENTS[fisheye], coefficients, strict=False))
    if any(coefficients[5:]):  # nerfstudio has no denominator, so it gets the nearest polynomial.
        reach = corner_reach(intrinsics, (camera.width, camera.height))
        brown = brown_of([lens[name] for name in _RADIAL], reach)
        lens |= dict(zip(_RADIAL, brown, strict=False), opencv_distortion=coefficients)
    return {
        "transform_matrix": to_world.tolist(),
        "camera_model": "OPENCV_FISHEYE" if fisheye else "OPENCV",
        "w": camera.width,
        "h": camera.height,
        **dict(zip(("fl_x", "fl_y", "cx", "cy"), intrinsics, strict=True)),
        **{name: value for name, value in lens.items() if name not in ("k5", "k6")},
    }


def _read_frames(path: Path) -> tuple[list[Frame], Fields]:
    with blaming(path):
        top = Fields(parse_json(read_bytes(path)))
        if (version := top.integer("backlit_version", _VERSION)) != 1:
            check_version(version, _VERSION)
        if "frames" not in top:
            raise ValueError("has no list of `frames`")
        entries = top.items("frames", inheriting=True)
        frames = survivors(attempted(_frame, path, keys) for keys in entries)
        if not any(frame.photo for frame in frames) and not all("w" in keys for keys in entries):
            warn(path, f"gives no size and has no photos: assuming {_USUAL_SIDE}x{_USUAL_SIDE}")
        return _split(frames, top), top


def _split(frames: list[Frame], top: Fields) -> list[Frame]:
    """Where the frames to train on are listed, one that is in no list is not to be used."""
    train = set(map(_tidy, top.texts("train_filenames")))
    test = set(map(_tidy, top.texts("test_filenames") or top.texts("val_filenames")))
    if not train:
        return [replace(frame, held_out=frame.name in test) for frame in frames]
    if train.isdisjoint(frame.name for frame in frames):
        raise ValueError(
            f"has `train_filenames` that name none of its frames, such as {min(train)}"
        )
    used = [frame for frame in frames if not test or frame.name in train or frame.name in test]
    return [replace(frame, held_out=frame.name not in train) for frame in used]


def _frame(path: Path, keys: Fields) -> Frame:
    root, name = path.parent, _tidy(keys.text("file_path"))
    photo = _find_photo(root, name)
    if "w" in keys or "h" in keys:
        size = round(keys.number("w")), round(keys.number("h"))
    else:
        size = picture_size(photo) if photo else (_USUAL_SIDE, _USUAL_SIDE)
    matrix = torch.from_numpy(keys.matrix("transform_matrix", (4, 4), (3, 4)))
    pose = inverted_pose(name, matrix[:3, :3] * _GL_AXES, matrix[:3, 3])
    if not is_lost(pose) and not torch.allclose(matrix[3:], pose[3:], atol=1e-6):
        raise ValueError(f"the pose of {name} is not a rotation and a translation")
    intrinsics = _intrinsics(keys, *size)
    pinhole = name, pose, intrinsics, size
    checked_camera(*pinhole)  # Converting the lens relies on it.
    camera = checked_camera(*pinhole, *_lens(path, keys, intrinsics, size))

    find(root, keys.text("depth_file_path", ""))  # It is not read, but must not be written over.
    if photo is None or "mask_path" not in keys:
        return Frame(name, camera, photo)
    if (mask := _find_photo(root, _tidy(keys.text("mask_path")))) is None:
        raise FileError(path, f"the mask {keys.text('mask_path')} of {name} is missing")
    return Frame(name, camera, photo, mask)


def _tidy(name: str) -> str:
    return str(PurePosixPath(name.replace("\\", "/")))


def _find_photo(root: Path, name: str) -> Path | None:
    """Blender's names lack their extension, and only a folder of reduced copies may be left."""
    path = PurePosixPath(name)
    places = [name, *(f"{path.parent}{suffix}/{path.name}" for suffix in REDUCTIONS[1:])]
    if path.is_absolute() or ":" in name:  # A path on the machine that made the capture.
        places.append(f"{path.parent.name}/{path.name}")
    extensions = ("", ".png", ".jpg", ".jpeg")
    found = (find(root, place + extension) for place in places for extension in extensions)
    return next(filter(None, found), None)


def _lens(
    path: Path, keys: Fields, intrinsics: Sequence[float], size: tuple[int, int]
) -> tuple[list[float], bool]:
    """The distortion coefficients, and whether they are a fisheye's."""
    for key in _OTHER_LENSES:
        if key in keys:
            raise ValueError(f"has `{key}`, a kind of lens that backlit cannot read")
    if "opencv_distortion" in keys:
        return keys.array("opencv_distortion", (8,)).tolist(), False
    model = keys.choice("camera_model", _MODELS, "OPENCV")
    fisheye = model == "OPENCV_FISHEYE" or keys.flag("is_fisheye")
    values = {name: keys.number(name, 0) for name in _COEFFICIENTS[False]}
    if "distortion_params" in keys:
        names = ("k1", "k2", "k3", "k4", "p1", "p2")
        values |= zip(names, keys.array("distortion_params", (6,)).tolist(), strict=True)
    if fisheye and (values["p1"] or values["p2"]):
        raise ValueError("has a fisheye lens with `p1` or `p2`, which backlit cannot read")

    # With k5 and k6, k4 is in OpenCV's denominator. Alone, it is the coefficient of r⁸.
    if values["k4"] and not fisheye and "k5" not in keys and "k6" not in keys:
        brown = [values[name] for name in _RADIAL[:4]]
        with np.errstate(all="ignore"):
            rational, error = rational_of(brown, corner_reach(intrinsics, size))
        if not error * intrinsics[0] < _LENS_TOLERANCE:
            warn(path, f"has a `k4` that is matched only to {error * intrinsics[0]:.1f} pixels")
        values |= zip(_RADIAL, rational, strict=True)
    return [values[name] for name in _COEFFICIENTS[fisheye]], fisheye


def _intrinsics(keys: Fields, width: int, height: int) -> list[float]:
    def focal(axis: str, side: int) -> float | None:
        length, field_of_view = f"fl_{axis}", f"camera_angle_{axis}"
        # A length wins over an angle, except that the frame's wins over the file's.
        if length in keys and keys.has_own(length) >= keys.has_own(field_of_view):
            return keys.number(length)
        if field_of_view not in keys:
            return None
        angle = keys.number(field_of_view)
        if not 0 < angle / 2 < math.pi / 2:
            raise ValueError(f"`{field_of_view}` must be radians below π, but is {angle}")
        return side / 2 / math.tan(angle / 2)

    fx, fy = focal("x", width), focal("y", height)
    if (either := fy if fx is None else fx) is None:
        raise ValueError("gives neither `fl_x` nor `camera_angle_x`")
    center = keys.number("cx", width / 2), keys.number("cy", height / 2)
    return [either, either if fy is None else fy, *center]


def _read_points(path: Path, name: str) -> tuple[Tensor, Tensor]:
    if (cloud := find(path.parent, name)) is None:
        if name:
            warn(path, f"its point cloud {name} is missing")
        return torch.zeros(0, 3, dtype=torch.float64), torch.zeros(0, 3)
    with blaming(cloud):
        vertex = read_ply(cloud).elements["vertex"]
        points = np.stack([vertex[axis] for axis in "xyz"], -1, dtype=np.float64)
        grey, colors = torch.full_like(real_tensor(points, "vertex"), 0.5), vertex_colors(vertex)
    return torch.from_numpy(points), grey if colors is None else colors[:, :3]
