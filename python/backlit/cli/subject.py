"""A scene as people want to see it, shared by `render` and `view`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from backlit import io
from backlit.io.ellipsoids import PlyConvention
from backlit.io.formats import scene_file
from backlit.io.framing import read_framing
from backlit.scene import (
    Camera,
    Lights,
    Mesh,
    Scene,
    prefilter_environment,
    render,
    studio_environment,
)
from backlit.scene.box import Box
from backlit.scene.framing import Framing

# Beyond these, float32 cannot hold the squares of a scene's areas, or tell its sides apart.
_LEAST_RADIUS, _GREATEST_RADIUS, _FARTHEST_RADII = 1e-10, 1e9, 1e6


@dataclass(frozen=True)
class Subject:
    scene: Scene
    framing: Framing
    #: The scene's own.
    device: torch.device

    @staticmethod
    def read(path: Path, device: torch.device, convention: PlyConvention | None) -> Subject:
        path = scene_file(path)
        scene = io.read_scene(path, ply_convention=convention).to(device)
        if not len(scene):
            raise io.FileError(path, "has no triangles or other primitives to draw")
        framing = read_framing(path, scene)
        least = max(_LEAST_RADIUS, float(framing.center.abs().max()) / _FARTHEST_RADII)
        if not least <= framing.radius <= _GREATEST_RADIUS:
            raise io.FileError(
                path,
                f"cannot be drawn in float32: its radius is {framing.radius:.3g}, and where it "
                f"stands must be from {least:.3g} to {_GREATEST_RADIUS:g}; scale it or centre it",
            )
        return Subject(scene, framing, device)

    def upright(self, up: Sequence[float] | None) -> Subject:
        """With another unit vector for up, if one is given."""
        if up is None:
            return self
        direction = torch.tensor(up, dtype=torch.float64)
        return replace(self, framing=replace(self.framing, up=direction))

    def with_crop(self, crop: Box | None) -> Subject:
        return replace(self, framing=replace(self.framing, crop=crop))

    def cropped(self) -> Subject:
        return Subject(*self.framing.cropped(self.scene), self.device)

    @torch.no_grad()
    def channels(self, camera: Camera, show: str) -> tuple[Tensor, Tensor]:
        """Colour or normals [H, W, 3] or depth [H, W], not premultiplied; and alpha [H, W]."""
        scene, camera = self.scene, camera.to(self.device)
        if show == "normals" and isinstance(scene, Mesh):
            bare = Mesh(scene.vertices, scene.triangles)
            image = render(
                bare, camera, light=lambda normals: normals, supersample=bare.supersample
            )
            return normalize(image.color[0], dim=-1), image.alpha[0]
        if show == "color":
            light = _studio(self.device) if _is_physical(scene) else scene.default_light()
            color, alpha, _ = render(scene, camera, light=light, supersample=scene.supersample)
            return color[0] / alpha[0, ..., None].clamp(min=1e-6), alpha[0]
        # Blending the depths on the two sides of an outline would give one where nothing is.
        _, alpha, depth = render(scene, camera, antialias=False)
        return depth[0] if show == "depth" else _normals_of_depth(depth[0], camera), alpha[0]

    def picture(self, camera: Camera, show: str, background: Sequence[float] | None) -> Tensor:
        """From 0 to 1: [H, W, 3] in front of a background, or [H, W, 4] with straight alpha."""
        values, alpha = self.channels(camera, show)
        if show == "normals":
            values = values / 2 + 0.5
        elif show == "depth":
            # The subject's bounding sphere spans the greys, near to far from white to black.
            center, radius = self.framing.center.float(), self.framing.radius
            middle = float(camera.to("cpu").to_camera(center[None])[0, 0, 2])
            values = (0.5 + (middle - values) / (2 * radius))[..., None].expand(-1, -1, 3)
        alpha = alpha[..., None].clamp(0, 1)
        if background is None:
            return torch.cat([values * (alpha > 0), alpha], -1).clamp(0, 1)
        return values.new_tensor(background).lerp(values, alpha).clamp(0, 1)


def _is_physical(scene: Scene) -> bool:
    """Whether it has materials from a glTF file, which other viewers light."""
    return isinstance(scene, Mesh) and any(m.srgb and not m.unlit for m in scene.materials)


@cache
def _studio(device: torch.device) -> Lights:
    environment = studio_environment().to(device)
    return Lights(environment, prefiltered=prefilter_environment(environment), display=True)


def _normals_of_depth(depth: Tensor, camera: Camera) -> Tensor:
    """A medium has no surface; these are the normals of its mean depth."""
    origins, directions = (each[0] for each in camera.rays())
    points = (
        origins + directions * (depth / (directions @ camera.world_to_camera[0, 2, :3]))[..., None]
    )
    padded = pad(points.movedim(-1, 0), (1, 1, 1, 1), "replicate").movedim(0, -1)
    down, right = padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]
    return normalize(torch.linalg.cross(down, right), dim=-1, eps=1e-30)
