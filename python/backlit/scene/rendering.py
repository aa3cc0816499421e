"""One way to draw any scene."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, overload

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from backlit._core import ArgumentError
from backlit.scene.batch import Drawn, MeshBatch
from backlit.scene.camera import Camera
from backlit.scene.compositing import Compositor, integrated
from backlit.scene.lighting import Light
from backlit.scene.lights import Lights
from backlit.scene.mesh import Mesh
from backlit.scene.outputs import Attributes, Output, draw_ids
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


class Buffers(NamedTuple):
    """A `Rendering`, and the `outputs` that were asked for. The others are None."""

    color: Tensor
    alpha: Tensor
    depth: Tensor
    #: These four are premultiplied and antialiased like the colour. The first two are [N, H, W, 3]
    #: in the world; the normals face the camera, and leave out normal maps.
    normals: Tensor | None = None
    positions: Tensor | None = None
    #: [N, H, W, 2] and [N, H, W, C].
    uv: Tensor | None = None
    features: Tensor | None = None
    #: int32 [N, H, W] for "ids": of the nearest surface at the pixel's centre, or -1.
    triangle_id: Tensor | None = None
    material_id: Tensor | None = None

    def over(self, background: Tensor | float) -> Tensor:
        """As `Rendering.over`."""
        return Rendering(*self[:3]).over(background)


@overload
def render(
    scene: Scene | Sequence[Scene] | MeshBatch,
    camera: Camera,
    *,
    light: Light | Lights | None = None,
    layers: int | None = None,
    supersample: int = 1,
    antialias: bool = True,
    outputs: None = None,
) -> Rendering: ...
@overload
def render(
    scene: Scene | Sequence[Scene] | MeshBatch,
    camera: Camera,
    *,
    light: Light | Lights | None = None,
    layers: int | None = None,
    supersample: int = 1,
    antialias: bool = True,
    outputs: Sequence[Output],
) -> Buffers: ...
def render(
    scene: Scene | Sequence[Scene] | MeshBatch,
    camera: Camera,
    *,
    light: Light | Lights | None = None,
    layers: int | None = None,
    supersample: int = 1,
    antialias: bool = True,
    outputs: Sequence[Output] | None = None,
) -> Rendering | Buffers:
    """Draws a scene, or any meshes together with one medium, such as volumes or ellipsoids.

    Args:
        scene: a `MeshBatch` has a mesh for each camera, or shares one camera among its meshes.
        camera: in the coordinates of the first scene, if their `origin`s differ.
        light: shades meshes from their normals, on the side that the camera sees. `Lights` shade
            their materials physically. Without either, they show their own colours.
        layers: how many surfaces are blended in each pixel by their opacity; with 1, meshes are
            opaque. By default as many as show, and finding that out waits for the device.
        supersample: the side of the grid of samples in each pixel.
        antialias: smooths the outlines of meshes, and gives them and creases their gradients.
        outputs: what else to draw of the meshes. The result is then `Buffers`.
    """
    for name, value in (("layers", layers), ("supersample", supersample)):
        if value is not None and value < 1:
            raise ArgumentError(f"render: `{name}` must be at least 1, but is {value}")
    drawn, medium, camera = _sorted_out(scene, camera)

    others: dict[str, Tensor] = {}
    if drawn is None:
        assert medium is not None
        if outputs:
            raise ArgumentError("render: `outputs` needs a mesh, but the scene has none")
        picture = _supersampled(partial(integrated, medium, depth=None), supersample, camera)
    else:
        attributes = Attributes(drawn, outputs or ())
        compositor = Compositor(drawn, medium, light, attributes, layers, antialias)
        side = _LAYERED_TILE if compositor.is_layered else _OPAQUE_TILE
        draw: Draw = compositor
        if not camera.is_linear:
            draw = partial(through_lens, partial(in_tiles, compositor, side=side))
            side //= PINHOLE_ZOOM + 1  # A lens's edge takes more of the pinhole than its middle.
        draw = partial(_supersampled, draw, supersample)
        picture = in_tiles(draw, camera, side=max(side // supersample, 1))
        if widths := attributes.widths:
            others |= zip(widths, picture[..., 4:-1].split([*widths.values()], -1), strict=True)
        if outputs and "ids" in outputs:
            others |= draw_ids(drawn, camera)

    color, alpha, depth = picture[..., :3], picture[..., 3], picture[..., -1]
    rendering = Rendering(color, alpha, depth / alpha.clamp(min=1e-6))
    return rendering if outputs is None else Buffers(*rendering, **others)


def _sorted_out(
    scene: Scene | Sequence[Scene] | MeshBatch, camera: Camera
) -> tuple[Drawn | None, Medium | None, Camera]:
    """The meshes, one medium and the camera, all about the medium's origin if there is one."""
    if isinstance(scene, MeshBatch):
        if len(camera) not in (1, len(scene)):
            raise ArgumentError(
                f"render: {len(scene)} meshes need as many cameras or one, not {len(camera)}"
            )
        batch = MeshBatch(tuple(_widened(mesh, camera) for mesh in scene.meshes))
        return Drawn(batch), None, camera._map(lambda t: t.expand(len(scene), *t.shape[1:]))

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
    meshes = [_widened(mesh, camera)._about(origin) for mesh in meshes]
    return Drawn(Mesh.join(meshes)) if meshes else None, media[0] if media else None, camera


def _widened(mesh: Mesh, camera: Camera) -> Mesh:
    """Autocast may have left vertices that come from a network with 16 bits."""
    if mesh.vertices.itemsize > 2:
        return mesh
    real = torch.promote_types(camera.world_to_camera.dtype, torch.float32)
    return replace(mesh, vertices=mesh.vertices.to(real))


def _supersampled(draw: Draw, samples: int, camera: Camera) -> Tensor:
    if samples == 1:
        return draw(camera)
    picture = draw(camera.resized(camera.width * samples, camera.height * samples))
    return avg_pool2d(picture.movedim(-1, 1), samples).movedim(1, -1)
