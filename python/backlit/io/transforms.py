"""`transforms.json`, as Blender's NeRF scripts, instant-ngp and nerfstudio write it.

Each frame has a camera-to-world matrix in OpenGL's axes. Intrinsics stand in the frame or at the
top of the file, as focal lengths or as angles.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

import torch
from torch import Tensor

from backlit.io.arrays import vertex_colors, vertex_positions
from backlit.io.capture import REDUCTIONS, Capture, Frame, checked_camera, find_mask
from backlit.io.errors import blaming, check_version, warn
from backlit.io.fields import Fields, parse_json
from backlit.io.files import find, read_bytes, replacing
from backlit.io.images import picture_size
from backlit.io.ply import read_ply
from backlit.scene import Camera

_VERSION = 1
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

# Blender's files give no size, and leave it to the photos. Theirs are usually this wide and high.
_USUAL_SIDE = 800


def find_transforms(folder: Path) -> list[Path]:
    """The file that lists a folder's frames, then any that lists its held-out frames."""
    if train := find(folder, "transforms_train.json"):
        test = find(folder, "transforms_test.json") or find(folder, "transforms_val.json")
        return [train, test] if test else [train]
    return [path] if (path := find(folder, "transforms.json")) else []


def read_transforms(path: Path, held_out_path: Path | None = None) -> Capture:
    frames, cloud = _read_frames(path)
    if held_out_path is not None:
        frames += [replace(frame, held_out=True) for frame in _read_frames(held_out_path)[0]]
    cameras = [frame.camera for frame in [each for each in frames if each.photo] or frames]
    calibrations = {(*camera._kind, *camera.intrinsics[0].tolist()) for camera in cameras}
    return Capture(frames, len(calibrations), *_read_points(path, cloud))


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
        partial.write_text(
            json.dumps({"backlit_version": _VERSION, "frames": frames}, indent=2) + "\n"
        )


def _read_frames(path: Path) -> tuple[list[Frame], str]:
    """The frames, and the name of the point cloud if there is one."""
    with blaming(path):
        top = Fields(parse_json(read_bytes(path)))
        check_version(top.integer("backlit_version", _VERSION), _VERSION)
        if "frames" not in top:
            raise ValueError("has no list of `frames`")
        entries = top.items("frames", inheriting=True)
        frames = [_frame(path.parent, keys) for keys in entries]
        if not any(frame.photo for frame in frames) and not all("w" in keys for keys in entries):
            warn(path, f"gives no size and has no photos: assuming {_USUAL_SIDE}x{_USUAL_SIDE}")
        held_out = set(map(_tidy, top.texts("test_filenames") or top.texts("val_filenames")))
        frames = [replace(frame, held_out=frame.name in held_out) for frame in frames]
        return frames, top.text("ply_file_path", "")


def _frame(root: Path, keys: Fields) -> Frame:
    name = _tidy(keys.text("file_path"))
    photo = _find_photo(root, name)
    if "w" in keys or "h" in keys:
        size = round(keys.number("w")), round(keys.number("h"))
    else:
        size = picture_size(photo) if photo else (_USUAL_SIDE, _USUAL_SIDE)
    pose = _world_to_camera(name, torch.from_numpy(keys.array("transform_matrix", (4, 4), (3, 4))))
    camera = checked_camera(name, pose, _intrinsics(keys, *size), size, *_lens(keys))

    if photo is None or "mask_path" not in keys:
        return Frame(name, camera, photo, photo and find_mask(root, photo.name))
    if (mask := _find_photo(root, _tidy(keys.text("mask_path")))) is None:
        raise ValueError(f"the mask {keys.text('mask_path')} of {name} is missing")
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


def _lens(keys: Fields) -> tuple[list[float], bool]:
    """The distortion coefficients, and whether they are a fisheye's."""
    for key in _OTHER_LENSES:
        if key in keys:
            raise ValueError(f"has `{key}`, a kind of lens that backlit cannot read")
    model = keys.choice("camera_model", _MODELS, "OPENCV")
    fisheye = model == "OPENCV_FISHEYE" or keys.flag("is_fisheye")
    values = {name: keys.number(name, 0) for name in _COEFFICIENTS[False]}
    if "distortion_params" in keys:
        names = ("k1", "k2", "k3", "k4", "p1", "p2")
        values |= zip(names, keys.array("distortion_params", (6,)).tolist(), strict=True)
    if not fisheye and values["k4"] and "k6" not in keys:
        raise ValueError("has a `k4` but no fisheye lens, and tools disagree on what that means")
    if fisheye and (values["p1"] or values["p2"]):
        raise ValueError("has a fisheye lens with `p1` or `p2`, which backlit cannot read")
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


def _world_to_camera(name: str, matrix: Tensor) -> Tensor:
    # Blender passes on the scale of the camera's object, which does not affect its pictures.
    axes = matrix[:3, :3] / matrix[:3, :3].norm(dim=0) * torch.tensor([1, -1, -1])
    pose = torch.eye(4, dtype=torch.float64)
    rigid = torch.allclose(axes.T @ axes, pose[:3, :3], atol=0.02) and axes.det() > 0
    if not rigid or not torch.allclose(matrix[3:], pose[3:], atol=1e-6):
        raise ValueError(f"the `transform_matrix` of {name} is not a rotation and a translation")
    pose[:3, :3], pose[:3, 3] = axes.T, -axes.T @ matrix[:3, 3]
    return pose


def _read_points(path: Path, name: str) -> tuple[Tensor, Tensor]:
    if (cloud := find(path.parent, name)) is None:
        if name:
            warn(path, f"its point cloud {name} is missing")
        return torch.zeros(0, 3), torch.zeros(0, 3)
    with blaming(cloud):
        vertex = read_ply(cloud).elements["vertex"]
        points, colors = vertex_positions(vertex), vertex_colors(vertex)
    return points, torch.full_like(points, 0.5) if colors is None else colors[:, :3]
