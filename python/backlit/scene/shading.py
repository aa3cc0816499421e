"""From rasterized pixels to the colour of the surface there."""

from collections.abc import Callable, Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

import backlit.torch as ops
from backlit.scene.batch import Drawn
from backlit.scene.camera import Camera
from backlit.scene.color import linear_to_srgb, srgb_to_linear
from backlit.scene.geometry import corner_normals
from backlit.scene.lighting import Light
from backlit.scene.mesh import Mesh, with_opacity
from backlit.scene.textures import Textures, face_attributes
from backlit.torch._peeling import find_sides

#: Brings colours [..., 4] into the space in which they are multiplied and added.
_Decode = Callable[[Tensor], Tensor]


def surface_color(mesh: Mesh, raster: "ops.Raster") -> Tensor:
    """Base colour and opacity [N, H, W, 4], not premultiplied. Empty pixels are arbitrary.

    Textures are mip-mapped if the raster has derivatives.
    """
    return Shader(Drawn(mesh)).base_color(raster)


def surface_normals(mesh: Mesh, raster: "ops.Raster") -> Tensor:
    """Unit normals [N, H, W, 3] in the world: smooth, except that creases stay sharp."""
    return _interpolated_normals(corner_normals(mesh.vertices, mesh.triangles), raster)


class Shader:
    """Shades a mesh in any number of rasters, and works out once what they have in common."""

    def __init__(self, drawn: Drawn, light: Light | None = None) -> None:
        self._mesh = mesh = drawn.mesh
        self._materials = mesh.materials
        self._light = light
        self._normals: Tensor | None = None
        if light is not None and not all(each.unlit for each in mesh.materials):
            self._normals = drawn.smooth_normals
        self._textures = Textures(drawn, [each.texture for each in mesh.materials])
        self._emission_textures = Textures(
            drawn, [each.emission_texture for each in mesh.materials]
        )

        white = mesh.vertices.new_ones(3)
        self._tints = self._by_triangle([each.color for each in mesh.materials], white)
        emissions = [
            white if each.emission is None and each.emission_texture is not None else each.emission
            for each in mesh.materials
        ]
        self._emissions = self._by_triangle(emissions, torch.zeros_like(white))

    def __call__(self, raster: "ops.Raster", positions: Tensor, camera: Camera) -> Tensor:
        """Colour and opacity [N, H, W, 4], not premultiplied, for a camera's clip positions."""
        color = self.base_color(raster)
        if self._light is not None and self._normals is not None:
            normals = self.normals(raster, positions)
            factor = self._light(normals).expand_as(normals)
            lit = color * pad(factor, (0, 1), value=1.0)
            unlit = [each.unlit for each in self._materials]
            color = self._select(raster, unlit, lambda: color, lambda: lit)
        return color if self._emissions is None else self._with_emission(color, raster)

    def normals(
        self, raster: "ops.Raster", positions: Tensor, by_corner: Tensor | None = None
    ) -> Tensor:
        """[N, H, W, 3], on the side that the camera sees. By default they are those it lights."""
        by_corner = self._normals if by_corner is None else by_corner
        assert by_corner is not None
        normals = _interpolated_normals(by_corner, raster)
        return normals * find_sides(raster, positions, self._mesh.triangles, normals)

    def base_color(self, raster: "ops.Raster") -> Tensor:
        mesh = self._mesh
        images = [] if self._tints is None else [self._by_pixel(self._tints, raster)]
        if self._textures:
            images.append(self._textures(raster))

        def product(decode: _Decode) -> Tensor:
            factors = list(map(decode, images))
            if mesh.colors is not None:
                colors = decode(with_opacity(mesh.colors))
                factors.append(ops.interpolate(colors, raster, mesh.triangles))
            return reduce(torch.mul, factors)

        if mesh.colors is None and len(images) < 2:
            color = images[0] if images else mesh.vertices.new_ones(4)
        else:
            color = self._in_color_space(raster, product)
        color = color.expand(*raster.mask.shape, 4)
        blended = [each.alpha_mode == "blend" or not mesh._opacities for each in self._materials]
        return self._select(raster, blended, lambda: color, lambda: self._cut_out(color, raster))

    def corner_values(self, *others: Tensor) -> Tensor | None:
        """All that shading reads at each corner, [T, 3, K]: it jumps only where these do."""
        mesh, values = self._mesh, list(others)
        if self._normals is not None:
            values.append(self._normals)
        if mesh.colors is not None:
            values.append(at_corners(mesh.colors, mesh.triangles))
        if mesh.uv is not None and mesh.is_textured:
            values.append(at_corners(mesh.uv, mesh._uv_rows))
        if mesh.material_ids is not None and len(mesh.materials) > 1:
            values.append(mesh.material_ids[:, None, None].expand(-1, 3, 1))
        values = [each.detach().to(mesh.vertices) for each in values]
        return torch.cat(values, -1) if values else None

    def _cut_out(self, color: Tensor, raster: "ops.Raster") -> Tensor:
        """The colour with an opacity of 0 or 1."""
        cutoffs = [
            m.alpha_cutoff if m.alpha_mode == "mask" else -torch.inf for m in self._materials
        ]
        table = self._mesh._by_triangle(color.new_tensor(cutoffs))
        kept = color[..., 3:] >= self._by_pixel(table, raster)[..., None]
        return torch.cat([color[..., :3], kept.to(color)], -1)

    def _with_emission(self, color: Tensor, raster: "ops.Raster") -> Tensor:
        return self._in_color_space(
            raster, lambda decode: decode(color) + pad(self._emission(raster, decode), (0, 1))
        )

    def _emission(self, raster: "ops.Raster", decode: _Decode) -> Tensor:
        """[N, H, W, 3]"""
        assert self._emissions is not None
        emission = decode(self._by_pixel(self._emissions, raster))
        if self._emission_textures:
            emission = emission * decode(self._emission_textures(raster))
        return emission[..., :3].expand(*raster.mask.shape, 3)

    def _in_color_space(self, raster: "ops.Raster", combine: Callable[[_Decode], Tensor]) -> Tensor:
        """Combines colours as linear values if they are known to be sRGB, and else as they are."""

        def converter(function: Callable[[Tensor], Tensor]) -> _Decode:
            return lambda color: torch.cat([function(color[..., :3]), color[..., 3:]], -1)

        decode, encode = converter(srgb_to_linear), converter(linear_to_srgb)
        srgb = [each.srgb for each in self._materials]
        return self._select(
            raster, srgb, lambda: encode(combine(decode)), lambda: combine(lambda color: color)
        )

    def _select(
        self,
        raster: "ops.Raster",
        flags: Sequence[bool],
        then: Callable[[], Tensor],
        otherwise: Callable[[], Tensor],
    ) -> Tensor:
        """One of two images, by a flag for each material. One that none needs is not made."""
        if all(flags):
            return then()
        if not any(flags):
            return otherwise()
        table = self._mesh._by_triangle(raster.mask.new_tensor(flags))
        return then().where(face_attributes(table, raster)[..., None], otherwise())

    def _by_triangle(self, colors: Sequence[Tensor | None], default: Tensor) -> Tensor | None:
        """A colour for each material as one for each triangle; None if no material has any."""
        if all(each is None for each in colors):
            return None
        rows = [with_opacity(default if each is None else each.to(default)) for each in colors]
        return self._mesh._by_triangle(torch.stack(rows))

    def _by_pixel(self, table: Tensor, raster: "ops.Raster") -> Tensor:
        return table if self._mesh.material_ids is None else face_attributes(table, raster)


def _interpolated_normals(by_corner: Tensor, raster: "ops.Raster") -> Tensor:
    rows = torch.arange(3 * len(by_corner), dtype=torch.int32, device=by_corner.device)
    return normalize(ops.interpolate(by_corner.flatten(0, 1), raster, rows.view(-1, 3)), dim=-1)


def at_corners(values: Tensor, triangles: Tensor) -> Tensor:
    """Rows [V, C] as [T, 3, C]. A triangle with a bad index is not drawn, so any row will do."""
    return pad(values, (0, 0, 0, 1))[triangles.clamp(0, len(values))]
