"""Pictures of a scene file for people to look at, shared by `render` and `view`."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
import torch
from PIL import Image, ImageColor
from torch import Tensor
from torch.nn.functional import normalize, pad

from backlit import io
from backlit._core import ArgumentError
from backlit.io.ellipsoids import PlyConvention
from backlit.io.errors import blaming
from backlit.io.files import replacing
from backlit.io.images import encode
from backlit.scene import Camera, Mesh, render
from backlit.scene.defaults import (
    MESH_SUPERSAMPLE,
    bounding_sphere,
    default_device,
    default_light,
    framing_distance,
)

_TRANSPARENT_LAYERS = 4
_LOOP_FRAME_MILLISECONDS = 40
_WITH_ALPHA, _LOOPS = (".png", ".webp", ".tif", ".tiff", ".tga"), (".gif", ".webp")


class Subject:
    """A scene on its device, with what suits it: lamps, layers and a distance to be seen from."""

    def __init__(self, path: Path, device: str | None, convention: PlyConvention | None) -> None:
        self.device = default_device(device)
        scene = io.read_scene(path, ply_convention=convention).to(self.device)
        if not len(scene):
            raise io.FileError(path, "has no triangles or other primitives to draw")
        self.scene = scene.welded() if isinstance(scene, Mesh) else scene
        self.center, self.radius = bounding_sphere(scene)

    def framed(
        self, azimuth: float, elevation: float, up: Sequence[float], width: int, height: int
    ) -> Camera:
        distance = framing_distance(self.radius, width, height)
        return Camera.orbit(
            azimuth, elevation, distance, self.center, up, width=width, height=height
        )

    @torch.no_grad()
    def channels(self, camera: Camera, show: str) -> tuple[Tensor, Tensor]:
        """Colour or normals [H, W, 3] or depth [H, W], not premultiplied; and alpha [H, W]."""
        scene, camera = self.scene, camera.to(self.device)
        if not isinstance(scene, Mesh):
            image = render(scene, camera)
        elif show == "depth":
            image = render(scene, camera, antialias=False)
        elif show == "normals":
            bare = Mesh(scene.vertices, scene.triangles)
            image = render(
                bare, camera, light=lambda normals: normals, supersample=MESH_SUPERSAMPLE
            )
            return normalize(image.color[0], dim=-1), image.alpha[0]
        else:
            layers = _TRANSPARENT_LAYERS if scene.is_transparent else 1
            image = render(
                scene,
                camera,
                light=default_light(scene),
                layers=layers,
                supersample=MESH_SUPERSAMPLE,
            )
        color, alpha, depth = (each[0] for each in image)
        if show == "color":
            return color / alpha[..., None].clamp(min=1e-6), alpha
        return depth if show == "depth" else _normals_of_depth(depth, camera), alpha

    def picture(self, camera: Camera, show: str, background: Sequence[float] | None) -> Tensor:
        """[H, W, 3] in front of a background, or [H, W, 4] with straight alpha."""
        values, alpha = self.channels(camera, show)
        if show == "normals":
            values = values / 2 + 0.5
        elif show == "depth":
            # The scene's bounding sphere spans the greys, near to far from white to black.
            middle = camera.to(self.device).to_camera(self.center[None])[0, 0, 2]
            values = (0.5 + (middle - values) / (2 * self.radius))[..., None].expand(-1, -1, 3)
        alpha = alpha[..., None].clamp(0, 1)
        if background is None:
            return torch.cat([values * (alpha > 0), alpha], -1)
        return values.new_tensor(background).lerp(values, alpha)


def _normals_of_depth(depth: Tensor, camera: Camera) -> Tensor:
    """A medium has no surface; these are the normals of its mean depth."""
    origins, directions = (each[0] for each in camera.rays())
    points = (
        origins + directions * (depth / (directions @ camera.world_to_camera[0, 2, :3]))[..., None]
    )
    padded = pad(points.movedim(-1, 0), (1, 1, 1, 1), "replicate").movedim(0, -1)
    down, right = padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]
    return normalize(torch.linalg.cross(down, right), dim=-1, eps=1e-30)


def capture_cameras(path: Path, size: tuple[int, int] | None) -> dict[str, Camera]:
    """By the stem of each photo's name, or by more of that name where stems repeat."""
    frames = io.read_capture(path).frames
    paths = [PurePosixPath(frame.name.replace("\\", "/")) for frame in frames]
    choices = (
        [each.stem for each in paths],
        [f"{each.parent.name}_{each.stem}" for each in paths],
        [f"{index:04}_{each.stem}" for index, each in enumerate(paths)],
    )
    names = next(names for names in choices if len(set(names)) == len(frames))
    cameras = (frame.camera.resized(*size) if size else frame.camera for frame in frames)
    return dict(zip(names, cameras, strict=True))


def write_pictures(
    subject: Subject,
    cameras: Mapping[str, Camera],
    output: Path,
    show: str,
    background: str | None,
    many: bool,
) -> None:
    suffix = "" if output.is_dir() else output.suffix.lower()
    known = suffix == ".npy" or Image.registered_extensions().get(suffix) in Image.SAVE
    if not many and not known:
        raise io.FileError(output, "must end in .png, .jpg, .npy or another picture format")
    if background is None and known and suffix not in _WITH_ALPHA:
        background = "white"
    try:
        color = None if background is None else [c / 255 for c in ImageColor.getrgb(background)[:3]]
    except ValueError as error:
        raise ArgumentError(f"--background: {error}") from error

    if many and suffix in _LOOPS:
        first, *rest = (encode(subject.picture(each, show, color)) for each in cameras.values())
        with blaming(output), replacing(output) as partial:
            first.save(
                partial,
                save_all=True,
                append_images=rest,
                duration=_LOOP_FRAME_MILLISECONDS,
                loop=0,
            )
        return
    for name, camera in cameras.items():
        path = output / f"{name}.png"
        if known:
            path = output.with_stem(f"{output.stem}_{name}") if many else output
        if suffix == ".npy":
            with blaming(path), replacing(path) as partial:
                np.save(partial, subject.channels(camera, show)[0].cpu().numpy())
        else:
            io.write_image(path, subject.picture(camera, show, color))
