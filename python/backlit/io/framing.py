"""Two JSON files beside a scene file: the framing that a fit found, and a crop box.

They are apart because the viewer sets the box while a fit is rewriting the framing. Both record the
origin about which their coordinates are, which need not be the one that the scene is read with.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import torch
from torch import Tensor

from backlit.io.errors import blaming, check_version
from backlit.io.fields import Fields, parse_json
from backlit.io.files import find, read_bytes, replacing
from backlit.scene import Camera, Scene
from backlit.scene.box import Box
from backlit.scene.camera import Projection
from backlit.scene.framing import Framing
from backlit.scene.protocol import Origin

FRAMING_SUFFIX, CROP_SUFFIX = ".framing.json", ".crop.json"

_VERSION = 1


def read_framing(path: Path, scene: Scene) -> Framing:
    """Of the scene that was read from `path`: a fit's own, or else that of the scene's shape."""
    framing = _fitted(file, scene.origin) if (file := _beside(path, FRAMING_SUFFIX)) else None
    return replace(framing or Framing.of(scene), crop=read_crop(path, scene.origin))


def read_crop(path: Path, origin: Origin) -> Box | None:
    """Of the scene file `path`."""
    if (file := _beside(path, CROP_SUFFIX)) is None:
        return None
    with blaming(file):
        fields, shift = _read(file, origin)
        box = parse_box(fields)
    return box._replace(center=box.center + shift)


def write_framing(
    path: Path, framing: Framing, origin: Origin, folder: Path, inputs: Iterable[Path]
) -> None:
    """Beside the scene file `path`, which was made from `inputs` and is to move to `folder`."""
    fields = {
        "up": framing.up.tolist(),
        "center": framing.center.tolist(),
        "radius": framing.radius,
        "background": framing.background,
        "source": framing.source and _relative(framing.source, folder),
        "inputs": [_relative(each, folder) for each in inputs],
        "cameras": [_camera_fields(name, camera) for name, camera in framing.cameras.items()],
    }
    _write(Path(f"{path}{FRAMING_SUFFIX}"), fields, origin)


def write_crop(path: Path, crop: Box | None, origin: Origin) -> None:
    """Beside the scene file `path`. None takes the box away."""
    file = Path(f"{path}{CROP_SUFFIX}")
    if crop is None:
        with blaming(file):
            file.unlink(missing_ok=True)
    else:
        _write(file, box_fields(crop), origin)


def box_fields(box: Box) -> dict[str, Any]:
    return {name: each.tolist() for name, each in box._asdict().items()}


def parse_box(fields: Fields) -> Box:
    center, half_extents = _tensor(fields, "center", (3,)), _tensor(fields, "half_extents", (3,))
    return Box(_tensor(fields, "axes", (3, 3)), center, half_extents)


def _beside(path: Path, suffix: str) -> Path | None:
    return find(path.parent, path.name + suffix)


def _relative(source: Path, folder: Path) -> str:
    """So that the two can move together. Between Windows' drives there is no such path."""
    source, folder = source.resolve(), folder.resolve()
    return Path(
        os.path.relpath(source, folder) if source.drive == folder.drive else source
    ).as_posix()


def _write(path: Path, fields: dict[str, Any], origin: Origin) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps({"version": _VERSION, "origin": origin, **fields}) + "\n")


def _read(path: Path, origin: Origin) -> tuple[Fields, Tensor]:
    """The fields, and what to add to their positions to have them about `origin`."""
    fields = Fields(parse_json(read_bytes(path)))
    check_version(fields.integer("version"), _VERSION)
    return fields, _tensor(fields, "origin", (3,)) - torch.tensor(origin, dtype=torch.float64)


def _fitted(path: Path, origin: Origin) -> Framing:
    with blaming(path):
        fields, shift = _read(path, origin)
        up, radius = _tensor(fields, "up", (3,)), fields.number("radius")
        if not (up.any() and radius > 0):
            raise ValueError("must have an `up` that is not zero, and a positive `radius`")
        for name in fields.texts("inputs"):
            find(path.parent, name)  # So that no picture of the scene replaces one of its photos.
        return Framing(
            up / up.norm(),
            _tensor(fields, "center", (3,)) + shift,
            radius,
            {each.text("name"): _camera(each, shift) for each in fields.items("cameras")},
            fields.number("background"),
            path.parent / fields.text("source") if "source" in fields else None,
        )


def _camera_fields(name: str, camera: Camera) -> dict[str, Any]:
    return {
        "name": name,
        "world_to_camera": camera.world_to_camera[0].tolist(),
        "intrinsics": camera.intrinsics[0].tolist(),
        "width": camera.width,
        "height": camera.height,
        "projection": camera.projection,
        "distortion": None if camera.distortion is None else camera.distortion[0].tolist(),
    }


def _camera(fields: Fields, shift: Tensor) -> Camera:
    pose, intrinsics = (
        _tensor(fields, "world_to_camera", (4, 4)),
        _tensor(fields, "intrinsics", (4,)),
    )
    pose[:3, 3] -= pose[:3, :3] @ shift
    if not (intrinsics[:2] > 0).all():
        raise ValueError("has a focal length that is not positive")
    distortion = _tensor(fields, "distortion", (4,), (8,)) if "distortion" in fields else None
    return Camera(
        pose[None].float(),
        intrinsics[None].float(),
        fields.integer("width"),
        fields.integer("height"),
        projection=fields.choice("projection", get_args(Projection)),
        distortion=None if distortion is None else distortion[None].float(),
    )


def _tensor(fields: Fields, key: str, *shapes: tuple[int, ...]) -> Tensor:
    return torch.from_numpy(fields.array(key, *shapes))
