"""One way to draw any scene.

A mesh is rasterized, and its depth ends the rays that cross a medium, so the two
occlude each other exactly and each gets gradients. All the way through, a picture is five
premultiplied channels: red, green, blue, alpha and depth.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample

import backlit.torch as ops
from backlit._core import ArgumentError
from backlit.scene.camera import Camera
from backlit.scene.lighting import Light
from backlit.scene.mesh import Mesh
from backlit.scene.protocol import Medium, Scene
from backlit.scene.shading import lit, surface_color, surface_normals

# The tangent of 80°. A pinhole picture that reaches further is nearly all periphery.
_WIDEST = 5.67


class Rendering(NamedTuple):
    """Upright pictures, one for each camera."""

    #: [N, H, W, 3], premultiplied by alpha: as if over black.
    color: Tensor
    #: [N, H, W], the share of each pixel that the scene hides.
    alpha: Tensor
    #: [N, H, W], the mean z in the camera's frame of what is seen; zero where nothing is.
    depth: Tensor

    def over(self, background: Tensor | float) -> Tensor:
        """The colour in front of a background that broadcasts to [N, H, W, 3]."""
        return self.color + (1 - self.alpha[..., None]) * background


def render(
    scene: Scene | Sequence[Scene],
    camera: Camera,
    *,
    light: Light | None = None,
    layers: int = 1,
    supersample: int = 1,
    antialias: bool = True,
) -> Rendering:
    """Draws a scene, or any meshes together with one medium, such as volumes or ellipsoids.

    Args:
        light: shades meshes from their normals, turned towards the camera. Without it they show
            their own colours.
        layers: with 1, meshes are opaque. With more, that many surfaces are blended in each pixel
            by their opacity.
        supersample: the side of the grid of samples in each pixel.
        antialias: smooths the outlines of meshes, which gives them their gradients.
    """
    for name, value in (("layers", layers), ("supersample", supersample)):
        if value < 1:
            raise ArgumentError(f"render: `{name}` must be at least 1, but is {value}")
    mesh, medium = _sorted_out(scene)
    if supersample > 1:
        camera = camera.resized(camera.width * supersample, camera.height * supersample)

    if mesh is None:
        assert medium is not None
        picture = _integrated(medium, camera, None)
    elif camera.is_linear:
        picture = _composite(mesh, medium, camera, light, layers, antialias)
    else:
        pinhole, grid = _covering_pinhole(camera)
        picture = _composite(mesh, medium, pinhole, light, layers, antialias).movedim(-1, 1)
        picture = grid_sample(picture, grid, align_corners=False).movedim(1, -1)

    if supersample > 1:
        picture = avg_pool2d(picture.movedim(-1, 1), supersample).movedim(1, -1)
    color, alpha, depth = picture[..., :3], picture[..., 3], picture[..., 4]
    return Rendering(color, alpha, depth / alpha.clamp(min=1e-6))


def _sorted_out(scene: Scene | Sequence[Scene]) -> tuple[Mesh | None, Medium | None]:
    parts = list(scene) if isinstance(scene, Sequence) else [scene]
    meshes = [part for part in parts if isinstance(part, Mesh)]
    media = [part for part in parts if isinstance(part, Medium)]
    if not parts or len(media) > 1 or len(meshes) + len(media) < len(parts):
        found = ", ".join(type(part).__name__ for part in parts)
        raise ArgumentError(
            f"render: `scene` must be meshes and up to one other scene, but is [{found}]"
        )
    return Mesh.join(meshes) if meshes else None, media[0] if media else None


def _integrated(medium: Medium, camera: Camera, depth: Tensor | None) -> Tensor:
    """The picture of a medium, as far as `depth` [N, H, W]."""
    forward = camera.world_to_camera[:, None, None, 2, :3]
    depth_per_distance = (camera.rays()[1] * forward).sum(-1)
    tmax = None
    if depth is not None:
        ends = depth.isfinite()
        tmax = torch.where(ends, torch.where(ends, depth, 0) / depth_per_distance, torch.inf)
    color, opacity, distance = medium.integrate(camera, tmax)
    return torch.cat([color, torch.stack([opacity, distance * depth_per_distance], -1)], -1)


def _composite(
    mesh: Mesh,
    medium: Medium | None,
    camera: Camera,
    light: Light | None,
    layers: int,
    antialias: bool,
) -> Tensor:
    positions = camera.clip_positions(mesh.vertices)
    triangles, resolution = mesh.triangles, (camera.height, camera.width)
    mipmaps = any(each.texture is not None and each.mipmaps for each in mesh.materials)
    rasters = ops.rasterize_layers(positions, triangles, resolution, layers, derivatives=mipmaps)
    vertex_depths = camera.to_camera(mesh.vertices)[..., 2:]
    topology = ops.build_topology(triangles) if antialias else None

    # From back to front: light either ends on a layer, as its opacity says, or comes from behind.
    behind = _integrated(medium, camera, None) if medium is not None and layers > 1 else None
    for raster in reversed(rasters):
        color = surface_color(mesh, raster)
        if light is not None:
            normals = surface_normals(mesh, raster)
            facing_away = (normals * camera.rays()[1]).sum(-1, keepdim=True) > 0
            color = lit(color, light, torch.where(facing_away, -normals, normals))
        covered = raster.mask[..., None].to(color.dtype)
        depth = ops.interpolate(vertex_depths, raster, triangles)
        picture = torch.cat([color[..., :3] * covered, covered, depth], -1)
        if medium is not None:
            front = _integrated(medium, camera, depth[..., 0].where(raster.mask, torch.inf))
            picture = front + (1 - front[..., 3:4]) * picture
        if layers > 1:
            opacity = color[..., 3:] * covered
            picture = picture * opacity if behind is None else behind.lerp(picture, opacity)
        if antialias:
            picture = ops.antialias(picture, raster, positions, triangles, topology=topology)
        behind = picture
    return picture


def _covering_pinhole(camera: Camera) -> tuple[Camera, Tensor]:
    """A linear camera that sees all that `camera` does, and where those pixels lie in it."""
    local = camera.rays()[1].flatten(1, 2) @ camera.world_to_camera[:, :3, :3].mT
    reached = local.detach().any(-1, keepdim=True)
    plane = local[..., :2] / local[..., 2:].clamp(min=1e-6)
    if not plane.abs().max() <= _WIDEST:
        raise ArgumentError("render: a mesh needs a lens that stays within 80° of its axis")

    # Twice the focal length keeps the resampling from blurring; a margin keeps it off the border.
    focal = 2 * camera.intrinsics[:, :2].detach()
    offsets = plane * focal[:, None]
    half = offsets.detach().abs().amax((0, 1)).ceil() + 1
    width, height = (2 * int(side) for side in half)
    intrinsics = torch.cat([focal, half.expand_as(focal)], -1)
    outside = 2
    grid = (offsets / half).where(reached, outside).view(-1, camera.height, camera.width, 2)
    return Camera(camera.world_to_camera, intrinsics, width, height), grid
