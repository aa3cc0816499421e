"""One way to draw any scene."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from backlit._core import ArgumentError
from backlit.scene.camera import Camera
from backlit.scene.compositing import Compositor, integrated
from backlit.scene.lighting import Light
from backlit.scene.mesh import Mesh
from backlit.scene.protocol import Medium, Scene
from backlit.scene.tiling import PINHOLE_ZOOM, Draw, in_tiles, through_lens

# Meshes are drawn in tiles with this many samples a side, which take some 300 MB. Those that light
# gets through keep about 50 bytes a sample for each surface, and have smaller tiles.
_OPAQUE_TILE, _LAYERED_TILE = 1448, 512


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
    layers: int | None = None,
    supersample: int = 1,
    antialias: bool = True,
) -> Rendering:
    """Draws a scene, or any meshes together with one medium, such as volumes or ellipsoids.

    Args:
        camera: in the coordinates of the first scene, if their `origin`s differ.
        light: shades meshes from their normals, on the side that the camera sees. Without it they
            show their own colours.
        layers: how many surfaces are blended in each pixel by their opacity; with 1, meshes are
            opaque. By default as many as show, and finding that out waits for the device.
        supersample: the side of the grid of samples in each pixel.
        antialias: smooths the outlines of meshes, and gives them and creases their gradients.
    """
    for name, value in (("layers", layers), ("supersample", supersample)):
        if value is not None and value < 1:
            raise ArgumentError(f"render: `{name}` must be at least 1, but is {value}")
    mesh, medium, camera = _sorted_out(scene, camera)

    if mesh is None:
        assert medium is not None
        picture = _supersampled(partial(integrated, medium, depth=None), supersample, camera)
    else:
        compositor = Compositor(mesh, medium, light, layers, antialias)
        side = _LAYERED_TILE if compositor.is_layered else _OPAQUE_TILE
        draw: Draw = compositor
        if not camera.is_linear:
            draw = partial(through_lens, partial(in_tiles, compositor, side=side))
            side //= PINHOLE_ZOOM + 1  # A lens's edge takes more of the pinhole than its middle.
        draw = partial(_supersampled, draw, supersample)
        picture = in_tiles(draw, camera, side=max(side // supersample, 1))

    color, alpha, depth = picture[..., :3], picture[..., 3], picture[..., 4]
    return Rendering(color, alpha, depth / alpha.clamp(min=1e-6))


def _sorted_out(
    scene: Scene | Sequence[Scene], camera: Camera
) -> tuple[Mesh | None, Medium | None, Camera]:
    """One mesh, one medium and the camera, all about the medium's origin if there is one."""
    parts = list(scene) if isinstance(scene, Sequence) else [scene]
    meshes = [part for part in parts if isinstance(part, Mesh)]
    media = [part for part in parts if isinstance(part, Medium)]
    if not parts or len(media) > 1 or len(meshes) + len(media) < len(parts):
        found = ", ".join(type(part).__name__ for part in parts)
        raise ArgumentError(
            f"render: `scene` must be meshes and up to one other scene, but is [{found}]"
        )

    origin = (media or meshes)[0].origin
    if origin != parts[0].origin:
        pose = camera.world_to_camera
        shift = pose.new_tensor([a - b for a, b in zip(origin, parts[0].origin, strict=True)])
        translation = torch.cat([camera.to_camera(shift[None]).mT, pose[:, 3:, 3:]], 1)
        camera = replace(camera, world_to_camera=torch.cat([pose[..., :3], translation], 2))
    # Autocast may have left vertices that come from a network with 16 bits.
    real = torch.promote_types(camera.world_to_camera.dtype, torch.float32)
    meshes = [
        mesh if mesh.vertices.itemsize > 2 else replace(mesh, vertices=mesh.vertices.to(real))
        for mesh in meshes
    ]
    mesh = Mesh.join([mesh._about(origin) for mesh in meshes]) if meshes else None
    return mesh, media[0] if media else None, camera


def _supersampled(draw: Draw, samples: int, camera: Camera) -> Tensor:
    if samples == 1:
        return draw(camera)
    picture = draw(camera.resized(camera.width * samples, camera.height * samples))
    return avg_pool2d(picture.movedim(-1, 1), samples).movedim(1, -1)
