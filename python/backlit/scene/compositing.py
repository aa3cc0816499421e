"""A mesh's picture, with any medium that it stands in.

Surfaces are peeled off from front to back and composited from back to front. The depth of each ends
the rays through the medium, so the two occlude each other exactly and each gets gradients. A
picture is five premultiplied channels: red, green, blue, alpha and depth. Any `Attributes`
stand before the last.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

import backlit.torch as ops
from backlit.scene.batch import Drawn
from backlit.scene.camera import Camera
from backlit.scene.lighting import Light
from backlit.scene.lights import Lights
from backlit.scene.outputs import Attributes
from backlit.scene.physical import PhysicalShader
from backlit.scene.protocol import Medium
from backlit.scene.shading import Shader
from backlit.torch._autograd import varies
from backlit.torch._peeling import Boundaries, peel

# What less light than this gets through to is not drawn. It is below a step of a 16-bit picture.
_LEAST_TRANSMITTANCE = 1e-5


class _Layer(NamedTuple):
    #: [N, H, W, 4], premultiplied, and then the attributes.
    color: Tensor
    #: [N, H, W, 1], z in the camera's frame; zero where the layer is empty.
    depth: Tensor
    #: bool [N, H, W].
    mask: Tensor
    boundaries: Boundaries | None


class Compositor:
    """Draws a mesh through any number of linear cameras. The arguments are those of `render`."""

    def __init__(
        self,
        drawn: Drawn,
        medium: Medium | None,
        light: Light | Lights | None,
        attributes: Attributes,
        layers: int | None,
        antialias: bool,
    ) -> None:
        mesh = drawn.mesh
        self._drawn, self._medium, self._layers = drawn, medium, layers
        self._attributes = attributes
        self._shader = (
            PhysicalShader(drawn, light) if isinstance(light, Lights) else Shader(drawn, light)
        )
        self._topology = ops.build_topology(mesh.triangles, drawn.places) if antialias else None

        # An opacity of 1 still has a gradient, which depends on what lies behind.
        self._learns_opacity = any(map(varies, mesh._opacities))
        if layers is None:
            self.is_layered = self._learns_opacity or mesh.is_transparent
        else:
            self.is_layered = layers > 1 and bool(mesh._opacities)

    def __call__(self, camera: Camera) -> Tensor:
        peeled = self._peeled(camera)
        if self.is_layered and self._layers is None:
            layers = list(self._until_opaque(peeled))
        else:
            layers = list(islice(peeled, self._layers if self.is_layered else 1))
        del peeled  # With the last raster.

        medium, behind = self._medium, None
        if medium is not None and self.is_layered:
            behind = self._integrated(medium, camera, None)
        while layers:
            color, depth, mask, boundaries = layers.pop()
            opacity = color[..., 3:4]
            picture = torch.cat([color, depth * opacity], -1)
            if medium is not None:
                # Light ends on the layer, as its opacity says, or else comes from behind it.
                front = self._integrated(medium, camera, depth[..., 0].where(mask, torch.inf))
                picture = (1 - front[..., 3:4]) * picture
                picture = picture + (front if behind is None else opacity * front)
            if behind is not None:
                picture = picture.addcmul(1 - opacity, behind)
            behind = picture if boundaries is None else boundaries.blend(picture)
        assert behind is not None
        return behind

    def _integrated(self, medium: Medium, camera: Camera, depth: Tensor | None) -> Tensor:
        """A medium has no attributes."""
        picture, width = integrated(medium, camera, depth), sum(self._attributes.widths.values())
        return (
            torch.cat([pad(picture[..., :4], (0, width)), picture[..., 4:]], -1)
            if width
            else picture
        )

    def _peeled(self, camera: Camera) -> Iterator[_Layer]:
        """The shaded layers from front to back, without end."""
        mesh = self._drawn.mesh
        positions, depths = self._drawn.project(camera)
        moves = self._topology is not None and varies(positions)
        corner_values = (
            self._shader.corner_values(*self._attributes.corner_values()) if moves else None
        )
        shade = partial(self._premultiplied, positions, camera)
        layers = peel(
            positions,
            mesh.triangles,
            (camera.height, camera.width),
            ranges=self._drawn.ranges,
            derivatives=mesh.is_textured and any(each.mipmaps for each in mesh.materials),
            first_only=not self.is_layered,
            topology=self._topology,
            corner_values=corner_values,
        )
        for raster, boundaries in layers:
            if boundaries is None or corner_values is None:
                color = shade(raster)
            else:
                color = boundaries.shade(shade, raster)
            depth = ops.interpolate(depths, raster, mesh.triangles)
            yield _Layer(color, depth, raster.mask, boundaries)

    def _premultiplied(self, positions: Tensor, camera: Camera, raster: "ops.Raster") -> Tensor:
        color = self._shader(raster, positions, camera)
        premultiplied = pad(color[..., :3], (0, 1), value=1.0)
        if attributes := self._attributes(self._shader, raster, positions):
            premultiplied = torch.cat([premultiplied, *attributes], -1)
        if self.is_layered:
            premultiplied = premultiplied * color[..., 3:]
        return premultiplied.where(raster.mask[..., None], 0)

    def _until_opaque(self, layers: Iterator[_Layer]) -> Iterator[_Layer]:
        """As many layers as bear on any pixel or its gradient. Each waits for the device."""
        # The share of light that gets through all layers so far, and through all but one of them.
        through_all = through_others = self._drawn.mesh.vertices.new_ones(())
        for layer in layers:
            yield layer
            clear = (1 - layer.color.detach()[..., 3]).abs()
            through_others = torch.maximum(through_all, through_others * clear)
            through_all = through_all * clear
            transmittance = through_others if self._learns_opacity else through_all
            if not (layer.mask & (transmittance > _LEAST_TRANSMITTANCE)).any():
                return


def integrated(medium: Medium, camera: Camera, depth: Tensor | None) -> Tensor:
    """The picture of a medium, as far as `depth` [N, H, W]."""
    color, *others = medium.draw(camera, depth)
    return torch.cat([color, torch.stack(others, -1)], -1)
