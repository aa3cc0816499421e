"""From rasterized pixels to the light that glTF's materials reflect there."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

import backlit.torch as ops
from backlit.scene.batch import Drawn
from backlit.scene.camera import Camera
from backlit.scene.color import linear_to_srgb, srgb_to_linear, tone_map
from backlit.scene.environment import prefilter_environment
from backlit.scene.lights import Lights
from backlit.scene.mesh import Mesh
from backlit.scene.shading import Shader
from backlit.scene.shadows import Occluder, lifted_points
from backlit.scene.textures import Textures, face_attributes


class PhysicalShader(Shader):
    def __init__(self, drawn: Drawn, lights: Lights) -> None:
        super().__init__(drawn)
        mesh = drawn.mesh
        self._lights, self._normals = lights, drawn.corner_normals
        self._maps = {
            name: Textures(drawn, [getattr(m, f"{name}_texture") for m in mesh.materials], channels)
            for name, channels in (
                ("metallic", 1),
                ("roughness", 1),
                ("occlusion", 1),
                ("normal", 3),
            )
        }
        self._slopes = _uv_slopes(mesh) if self._maps["normal"] else None

        self._sources: dict[str, Tensor] = {}
        if (sky := lights.environment) is not None:
            blurred = (
                prefilter_environment(sky) if lights.prefiltered is None else lights.prefiltered
            )
            self._sources |= {"environment": sky, "prefiltered": blurred}
        if lights.lamps:
            self._sources["lamps"] = torch.stack(
                [each.place.to(mesh.vertices) for each in lights.lamps]
            )
            self._sources["lamp_colors"] = torch.stack(
                [each.color.to(mesh.vertices) for each in lights.lamps]
            )
        self._sources = {name: each.to(mesh.vertices) for name, each in self._sources.items()}
        casts = (lights.shadows and lights.lamps) or lights.occlusion_rays
        self._occluders = [Occluder(each) for each in drawn.parts] if casts else []

    def __call__(self, raster: "ops.Raster", positions: Tensor, camera: Camera) -> Tensor:
        mesh, lights = self._mesh, self._lights
        color = self.base_color(raster)
        base, opacity = srgb_to_linear(color[..., :3]), color[..., 3:]
        smooth = self.normals(raster, positions)
        occlusion = visibility = None
        if self._maps["occlusion"]:
            strengths = self._factor(
                raster, [each.occlusion_strength for each in self._materials], 1
            )
            occlusion = 1 + strengths * (self._maps["occlusion"](raster)[..., 0] - 1)
        if self._occluders:
            points = lifted_points(mesh, raster, smooth)
            if lights.shadows and lights.lamps:
                lamps = self._sources["lamps"]
                visibility = self._traced(
                    lambda o, p, _: o.lamp_visibility(p, lamps), points, smooth
                )
            if rays := lights.occlusion_rays:
                sky = self._traced(lambda o, p, n: o.ambient_occlusion(p, n, rays), points, smooth)
                occlusion = sky if occlusion is None else occlusion * sky

        radiance = ops.shade_surfaces(
            base,
            self._bumped(smooth, raster),
            ops.interpolate(mesh.vertices, raster, mesh.triangles),
            self._mapped(raster, "metallic", 0),
            self._mapped(raster, "roughness", 1),
            _eyes(camera),
            occlusion=occlusion,
            emission=None if self._emissions is None else self._emission(raster, srgb_to_linear),
            visibility=visibility,
            **self._sources,
        )
        if lights.display:
            radiance, base = linear_to_srgb(tone_map(radiance)), color[..., :3]
        unlit = [each.unlit for each in self._materials]
        return torch.cat([self._select(raster, unlit, lambda: base, lambda: radiance), opacity], -1)

    def _factor(
        self, raster: "ops.Raster", numbers: Sequence[Tensor | float | None], default: float
    ) -> Tensor:
        """A number for each material as one for each pixel."""
        like = self._mesh.vertices
        given = [default if each is None else each for each in numbers]
        rows = [
            each.to(like) if isinstance(each, Tensor) else like.new_full((), each) for each in given
        ]
        return self._by_pixel(self._mesh._by_triangle(torch.stack(rows)), raster).expand(
            raster.mask.shape
        )

    def _mapped(self, raster: "ops.Raster", name: str, default: float) -> Tensor:
        """A factor times its map. Beside a map, a factor that is left out is 1."""
        factors = [
            1
            if getattr(m, name) is None and getattr(m, f"{name}_texture") is not None
            else getattr(m, name)
            for m in self._materials
        ]
        values = self._factor(raster, factors, default)
        return values * self._maps[name](raster)[..., 0] if self._maps[name] else values

    def _bumped(self, normals: Tensor, raster: "ops.Raster") -> Tensor:
        """With the normal map, whose x runs along u and whose y runs up the texture."""
        if self._slopes is None:
            return normals
        scales = [0 if m.normal_texture is None else m.normal_scale for m in self._materials]
        x, y, z = (2 * self._maps["normal"](raster) - 1).split(1, -1)
        along_u, along_v = face_attributes(self._slopes, raster).unbind(-2)
        right = normalize(along_u - (along_u * normals).sum(-1, keepdim=True) * normals, dim=-1)
        up = normals.cross(right, -1)
        up = up * -(up * along_v).sum(-1, keepdim=True).sign()
        bumped: Tensor = (
            self._factor(raster, scales, 0)[..., None] * (x * right + y * up) + z * normals
        )
        return bumped

    def _traced(
        self, find: Callable[[Occluder, Tensor, Tensor], Tensor], points: Tensor, normals: Tensor
    ) -> Tensor:
        """Each picture has rays of its own, against its own mesh if there is a batch of those."""
        occluders = self._occluders * (len(points) // len(self._occluders))
        return torch.stack([find(*each) for each in zip(occluders, points, normals, strict=True)])


def _eyes(camera: Camera) -> Tensor:
    if camera.projection == "orthographic":
        return pad(-camera.world_to_camera[:, 2, :3], (0, 1))
    return pad(camera.positions, (0, 1), value=1.0)


def _uv_slopes(mesh: Mesh) -> Tensor:
    """[T, 2, 3]: the directions in the world in which u and v grow over each triangle."""
    assert mesh.uv is not None
    corners = mesh.vertices.nan_to_num(0, 0, 0)[mesh.drawn_triangles]
    uv = mesh.uv[mesh._uv_rows.clamp(0, len(mesh.uv) - 1)]
    first, second = (corners[:, 1:] - corners[:, :1]).unbind(1)
    du1, dv1, du2, dv2 = (uv[:, 1:] - uv[:, :1]).flatten(1).split(1, -1)
    slopes = torch.stack([dv2 * first - dv1 * second, du1 * second - du2 * first], 1)
    return normalize(slopes * (du1 * dv2 - du2 * dv1).sign()[..., None], dim=-1, eps=1e-30)
