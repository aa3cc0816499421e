"""A scene file as people want to see it, shared by `render` and `view`."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from backlit import io
from backlit.io.ellipsoids import PlyConvention
from backlit.scene import Camera, Mesh, render
from backlit.scene.defaults import default_device, framing_distance

_TRANSPARENT_LAYERS = 4

# Beyond these, float32 cannot hold the squares of a scene's areas, or tell its sides apart.
_LEAST_RADIUS, _GREATEST_RADIUS, _FARTHEST_RADII = 1e-10, 1e9, 1e6


class Subject:
    """A scene on its device, with what suits it: lamps, layers and a distance to be seen from."""

    def __init__(self, path: Path, device: str | None, convention: PlyConvention | None) -> None:
        self.device = default_device(device)
        scene = io.read_scene(path, ply_convention=convention).to(self.device)
        if not len(scene):
            raise io.FileError(path, "has no triangles or other primitives to draw")
        self.scene = scene.welded() if isinstance(scene, Mesh) else scene
        self.center, self.radius = scene.bounding_sphere()
        least = max(_LEAST_RADIUS, float(self.center.abs().max()) / _FARTHEST_RADII)
        if not least <= self.radius <= _GREATEST_RADIUS:
            raise io.FileError(
                path,
                f"cannot be drawn in float32: its radius is {self.radius:.3g}, and where it stands "
                f"must be from {least:.3g} to {_GREATEST_RADIUS:g}; scale it or centre it",
            )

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
                bare, camera, light=lambda normals: normals, supersample=scene.supersample
            )
            return normalize(image.color[0], dim=-1), image.alpha[0]
        else:
            layers = _TRANSPARENT_LAYERS if scene.is_transparent else 1
            image = render(
                scene,
                camera,
                light=scene.default_light(),
                layers=layers,
                supersample=scene.supersample,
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
