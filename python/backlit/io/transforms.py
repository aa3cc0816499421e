"""`transforms.json`, as Blender's NeRF scripts, instant-ngp and nerfstudio write it.

Each frame has a camera-to-world matrix in OpenGL's axes. Intrinsics stand in the frame or at the
top of the file, as focal lengths or as angles.
"""

import json
import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from torch import Tensor

from backlit.io.capture import REDUCTIONS, Capture, Frame, checked_camera, find_mask
from backlit.io.errors import FileWarning, blaming
from backlit.io.files import find, read_text, replacing
from backlit.io.images import opened
from backlit.io.ply import read_ply
from backlit.io.polygons import vertex_colors, vertex_positions
from backlit.scene import Camera

_MODELS = ("OPENCV", "OPENCV_FISHEYE", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")

# By whether the lens is a fisheye.
_COEFFICIENTS = {
    True: ("k1", "k2", "k3", "k4"),
    False: ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
}

# Blender's files give no size, and leave it to the photos. Theirs are usually this wide and high.
_USUAL_SIDE = 800


def find_transforms(folder: Path) -> list[Path]:
    """The file that lists a folder's frames, then any that lists its held-out frames."""
    if train := find(folder, "transforms_train.json"):
        test = find(folder, "transforms_test.json") or find(folder, "transforms_val.json")
        return [train, test] if test else [train]
    return [path] if (path := find(folder, "transforms.json")) else []


def read_transforms(path: Path, held_out_path: Path | None = None) -> Capture:
    frames, top = _read_frames(path)
    if held_out_path is not None:
        frames += [replace(frame, held_out=True) for frame in _read_frames(held_out_path)[0]]
    cameras = [frame.camera for frame in [each for each in frames if each.photo] or frames]
    calibrations = {(*camera._kind, *camera.intrinsics[0].tolist()) for camera in cameras}
    return Capture(frames, len(calibrations), *_read_points(path, top.get("ply_file_path")))


def write_cameras(path: Path, cameras: Mapping[str, Camera]) -> None:
    """Writes cameras, each a batch of one, under the names of their photos."""
    frames = []
    for name, camera in cameras.items():
        fisheye = camera.projection == "fisheye"
        coefficients = [] if camera.distortion is None else camera.distortion[0].tolist()
        to_world = camera.world_to_camera[0].cpu().inverse() * torch.tensor([1, -1, -1, 1])
        frames.append(
            {
                "file_path": name,
                "transform_matrix": to_world.tolist(),
                "camera_model": "OPENCV_FISHEYE" if fisheye else "OPENCV",
                "w": camera.width,
                "h": camera.height,
                **dict(
                    zip(("fl_x", "fl_y", "cx", "cy"), camera.intrinsics[0].tolist(), strict=True)
                ),
                **dict(zip(_COEFFICIENTS[fisheye], coefficients, strict=False)),
            }
        )
    with replacing(path) as partial:
        partial.write_text(json.dumps({"backlit_version": 1, "frames": frames}, indent=2) + "\n")


def _has_size(keys: Mapping[str, Any]) -> bool:
    return "w" in keys and "h" in keys


def _read_frames(path: Path) -> tuple[list[Frame], dict[str, Any]]:
    with blaming(path):
        top = json.loads(read_text(path))
        if not isinstance(top, dict) or not isinstance(top.get("frames"), list):
            raise ValueError("has no list of `frames`")
        entries = [{**top, **entry} for entry in top["frames"]]
        frames = [_frame(path.parent, keys) for keys in entries]
    if frames and not any(f.photo or _has_size(k) for f, k in zip(frames, entries, strict=True)):
        notice = f"gives no size and has no photos: assuming {_USUAL_SIDE}x{_USUAL_SIDE}"
        warnings.warn(FileWarning(path, notice), stacklevel=4)
    return frames, top


def _frame(root: Path, keys: Mapping[str, Any]) -> Frame:
    name = _tidy(keys["file_path"])
    photo = _find_photo(root, name)
    if _has_size(keys):
        size = round(float(keys["w"])), round(float(keys["h"]))
    elif photo is not None:
        with opened(photo) as image:
            size = image.size
    else:
        size = _USUAL_SIDE, _USUAL_SIDE

    model = keys.get("camera_model", "OPENCV")
    if model not in _MODELS:
        raise ValueError(f"has the camera model {model}, which is not one of {', '.join(_MODELS)}")
    fisheye = model == "OPENCV_FISHEYE" or bool(keys.get("is_fisheye"))
    if "distortion_params" in keys:
        names = ("k1", "k2", "k3", "k4", "p1", "p2")
        keys = {**keys, **dict(zip(names, keys["distortion_params"], strict=True))}
    if not fisheye and float(keys.get("k4", 0)) and "k6" not in keys:
        raise ValueError("has a `k4` but no fisheye lens, and tools disagree on what that means")
    distortion = [float(keys.get(key, 0)) for key in _COEFFICIENTS[fisheye]]

    pose = _world_to_camera(name, keys["transform_matrix"])
    camera = checked_camera(name, pose, _intrinsics(keys, *size), size, distortion, fisheye)
    mask = find_mask(root, photo.name) if photo else None
    if photo and "mask_path" in keys:
        mask = _find_photo(root, _tidy(keys["mask_path"])) or root / keys["mask_path"]
    held_out = keys.get("test_filenames") or keys.get("val_filenames") or ()
    return Frame(name, camera, photo, mask, name in map(_tidy, held_out))


def _tidy(name: object) -> str:
    return str(PurePosixPath(str(name).replace("\\", "/")))


def _find_photo(root: Path, name: str) -> Path | None:
    """Blender's names lack their extension, and only a folder of reduced copies may be left."""
    path = PurePosixPath(name)
    places = [name, *(f"{path.parent}{suffix}/{path.name}" for suffix in REDUCTIONS[1:])]
    if path.is_absolute() or ":" in name:  # A path on the machine that made the capture.
        places.append(f"{path.parent.name}/{path.name}")
    extensions = ("", ".png", ".jpg", ".jpeg")
    found = (find(root, place + extension) for place in places for extension in extensions)
    return next(filter(None, found), None)


def _intrinsics(keys: Mapping[str, Any], width: int, height: int) -> list[float]:
    def focal(axis: str, side: int) -> float | None:
        if f"fl_{axis}" in keys:
            return float(keys[f"fl_{axis}"])
        if f"camera_angle_{axis}" not in keys:
            return None
        angle = float(keys[f"camera_angle_{axis}"])
        if not 0 < angle < math.pi:
            raise ValueError(f"`camera_angle_{axis}` must be radians below π, but is {angle}")
        return side / 2 / math.tan(angle / 2)

    fx, fy = focal("x", width), focal("y", height)
    if (either := fy if fx is None else fx) is None:
        raise ValueError("gives neither `fl_x` nor `camera_angle_x`")
    center = float(keys.get("cx", width / 2)), float(keys.get("cy", height / 2))
    return [either, either if fy is None else fy, *center]


def _world_to_camera(name: str, rows: Any) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float64)
    if matrix.shape not in ((4, 4), (3, 4)):
        raise ValueError(
            f"the `transform_matrix` of {name} must be 4x4, but is {list(matrix.shape)}"
        )
    # Blender passes on the scale of the camera's object, which does not affect its pictures.
    axes = matrix[:3, :3] / matrix[:3, :3].norm(dim=0) * torch.tensor([1, -1, -1])
    pose = torch.eye(4, dtype=torch.float64)
    rigid = torch.allclose(axes.T @ axes, pose[:3, :3], atol=0.02) and axes.det() > 0
    if not rigid or matrix[3:, :3].abs().sum() > 1e-6:
        raise ValueError(f"the `transform_matrix` of {name} is not a rotation and a translation")
    pose[:3, :3], pose[:3, 3] = axes.T, -axes.T @ matrix[:3, 3]
    return pose


def _read_points(path: Path, name: object) -> tuple[Tensor, Tensor]:
    cloud = None if name is None else find(path.parent, str(name))
    if cloud is None:
        if name is not None:
            warnings.warn(FileWarning(path, f"its point cloud {name} is missing"), stacklevel=4)
        return torch.zeros(0, 3), torch.zeros(0, 3)
    with blaming(cloud):
        vertex = read_ply(cloud).elements["vertex"]
        points, colors = vertex_positions(vertex), vertex_colors(vertex)
    return points, torch.full_like(points, 0.5) if colors is None else colors[:, :3]
