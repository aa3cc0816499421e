"""Two JSON files beside a scene file: the framing that a fit found, and a crop box.

They are apart because the viewer sets the box while a fit is rewriting the framing. Both record the
origin about which their coordinates are, which need not be the one that the scene is read with.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from backlit.io.errors import blaming, check_version
from backlit.io.files import find, read_text, replacing
from backlit.scene import Camera, Scene
from backlit.scene.box import Box
from backlit.scene.framing import Framing
from backlit.scene.protocol import Origin

FRAMING_SUFFIX, CROP_SUFFIX = ".framing.json", ".crop.json"

_VERSION = 1


def read_framing(path: Path, scene: Scene) -> Framing:
    """Of the scene that was read from `path`: a fit's own, or else that of the scene's shape."""
    framing = _fitted(file, scene.origin) if (file := _beside(path, FRAMING_SUFFIX)) else None
    crop = _crop(file, scene.origin) if (file := _beside(path, CROP_SUFFIX)) else None
    return replace(framing or Framing.of(scene), crop=crop)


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
        "cameras": {name: _camera_fields(camera) for name, camera in framing.cameras.items()},
    }
    _write(Path(f"{path}{FRAMING_SUFFIX}"), fields, origin)


def write_crop(path: Path, crop: Box | None, origin: Origin) -> None:
    """Beside the scene file `path`. None takes the box away."""
    file = Path(f"{path}{CROP_SUFFIX}")
    if crop is None:
        with blaming(file):
            file.unlink(missing_ok=True)
    else:
        _write(file, {name: each.tolist() for name, each in crop._asdict().items()}, origin)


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


def _read(path: Path, origin: Origin) -> tuple[dict[str, Any], Tensor]:
    """The fields, and what to add to their positions to have them about `origin`."""
    try:
        fields = dict(json.loads(read_text(path)))
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    check_version(fields["version"], _VERSION)
    return fields, _numbers(fields, "origin", 3) - torch.tensor(origin, dtype=torch.float64)


def _fitted(path: Path, origin: Origin) -> Framing:
    with blaming(path):
        fields, shift = _read(path, origin)
        up, radius = _numbers(fields, "up", 3), float(_numbers(fields, "radius"))
        if not (up.any() and radius > 0):
            raise ValueError("must have an `up` that is not zero, and a positive `radius`")
        for name in fields["inputs"]:
            find(path.parent, str(name))  # So that no picture of the scene replaces its photo.
        return Framing(
            up / up.norm(),
            _numbers(fields, "center", 3) + shift,
            radius,
            {name: _camera(each, shift) for name, each in dict(fields["cameras"]).items()},
            float(_numbers(fields, "background")),
            None if fields["source"] is None else path.parent / fields["source"],
        )


def _crop(path: Path, origin: Origin) -> Box:
    with blaming(path):
        fields, shift = _read(path, origin)
        center = _numbers(fields, "center", 3) + shift
        return Box(_numbers(fields, "axes", 3, 3), center, _numbers(fields, "half_extents", 3))


def _camera_fields(camera: Camera) -> dict[str, Any]:
    return {
        "world_to_camera": camera.world_to_camera[0].tolist(),
        "intrinsics": camera.intrinsics[0].tolist(),
        "width": camera.width,
        "height": camera.height,
        "projection": camera.projection,
        "distortion": None if camera.distortion is None else camera.distortion[0].tolist(),
    }


def _camera(fields: dict[str, Any], shift: Tensor) -> Camera:
    pose, intrinsics = _numbers(fields, "world_to_camera", 4, 4), _numbers(fields, "intrinsics", 4)
    pose[:3, 3] -= pose[:3, :3] @ shift
    if not (intrinsics[:2] > 0).all():
        raise ValueError("has a focal length that is not positive")
    distortion = None
    if fields["distortion"] is not None:
        distortion = _numbers(fields, "distortion", len(fields["distortion"]))[None].float()
    size = int(fields["width"]), int(fields["height"])
    lens = {"projection": fields["projection"], "distortion": distortion}
    return Camera(pose[None].float(), intrinsics[None].float(), *size, **lens)


def _numbers(fields: dict[str, Any], name: str, *shape: int) -> Tensor:
    numbers = torch.tensor(fields[name], dtype=torch.float64)
    if numbers.shape != shape or not numbers.isfinite().all():
        raise ValueError(f"`{name}` must be {' x '.join(map(str, shape or [1]))} finite numbers")
    return numbers
