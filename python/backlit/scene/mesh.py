"""Triangle meshes and their materials."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import accumulate
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.nn.functional import pad

from backlit.scene._record import Record
from backlit.scene.box import Box
from backlit.scene.lighting import Light, studio_light
from backlit.scene.protocol import Origin, Scene

AlphaMode = Literal["blend", "mask", "opaque"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Material(Record):
    """A surface's colour is the product of `color`, `texture` and the mesh's vertex colours.

    Each of the three has an optional fourth channel, opacity.

    Attributes:
        color: [3] or [4].
        texture: [H, W, 3] or [H, W, 4]. Row 0 is at v = 0, as in glTF.
        boundary: how the texture continues beyond [0, 1].
        mipmaps: whether distant views read prefiltered levels. An atlas whose charts touch turns
            this off, as the levels would mix them.
        emission: [3], light that the surface gives off, added after lighting.
        emission_texture: [H, W, 3], a factor on `emission`, or the emission itself without it.
        unlit: whether the surface keeps its colour under any light.
        alpha_mode: as in glTF. "blend" takes opacity as it is, "mask" rounds it to 0 below
            `alpha_cutoff` and to 1 otherwise, and "opaque" ignores it.
        srgb: whether the colours are known to be sRGB. They are then interpolated between vertices,
            multiplied and added as linear values, as glTF specifies; the result is sRGB again.
    """

    color: Tensor | None = None
    texture: Tensor | None = None
    boundary: Literal["wrap", "clamp"] = "wrap"
    mipmaps: bool = True
    emission: Tensor | None = None
    emission_texture: Tensor | None = None
    unlit: bool = False
    alpha_mode: AlphaMode = "blend"
    alpha_cutoff: float = 0.5
    srgb: bool = False

    def __post_init__(self) -> None:
        self._expect("color", (3, 4))
        self._expect("texture", "H", "W", (3, 4))
        self._expect("emission", 3)
        self._expect("emission_texture", "H", "W", 3)
        if self.alpha_mode not in get_args(AlphaMode):
            self._refuse("alpha_mode", f"one of {get_args(AlphaMode)}", repr(self.alpha_mode))


@dataclass(frozen=True, eq=False)
class Mesh(Scene):
    """Triangles and what colours them. With nothing to colour it, a mesh is white.

    Attributes:
        vertices: [V, 3].
        triangles: [T, 3] integers, anticlockwise seen from outside.
        colors: [V, 3] or [V, 4].
        uv: [U, 2] texture coordinates.
        uv_triangles: [T, 3] rows of `uv`; by default `triangles`.
        materials: more than one needs `material_ids`.
        material_ids: [T] integers.
    """

    kind = "mesh"
    # Antialiasing alone misses the edges of small triangles.
    supersample = 2

    vertices: Tensor
    triangles: Tensor
    _: KW_ONLY
    colors: Tensor | None = None
    uv: Tensor | None = None
    uv_triangles: Tensor | None = None
    materials: tuple[Material, ...] = (Material(),)
    material_ids: Tensor | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "materials", tuple(self.materials))
        self._expect("vertices", "V", 3)
        self._expect("triangles", "T", 3)
        self._expect("colors", len(self.vertices), (3, 4))
        self._expect("uv", len(self.vertices) if self.uv_triangles is None else "U", 2)
        self._expect("uv_triangles", len(self), 3)
        self._expect("material_ids", len(self))
        if not self.materials:
            self._refuse("materials", "one or more materials", "empty")
        if self.material_ids is None and len(self.materials) > 1:
            self._refuse("material_ids", f"given for {len(self.materials)} materials", None)
        if self.uv is None and self.is_textured:
            self._refuse("uv", "given for a texture", None)

    def __len__(self) -> int:
        return len(self.triangles)

    @property
    def is_textured(self) -> bool:
        return any(m.texture is not None or m.emission_texture is not None for m in self.materials)

    @property
    def is_transparent(self) -> bool:
        """Whether any opacity is below 1. This waits for the device."""
        below = [(each[..., 3] < 1).any() for each in self._opacities]
        return bool(below) and bool(torch.stack(below).any())

    def bounds(self) -> Tensor:
        vertices = self.vertices.detach()
        finite = vertices.isfinite().all(1, keepdim=True)
        lower, upper = (vertices.where(finite, limit) for limit in (torch.inf, -torch.inf))
        return torch.stack([lower.amin(0), upper.amax(0)])

    def bounding_sphere(self) -> tuple[Tensor, float]:
        corners = self.vertices.detach()[self.triangles]
        points = corners[corners.isfinite().flatten(1).all(1)].flatten(0, 1)
        if not len(points):
            return points.new_zeros(3), 1.0
        center = torch.stack(points.aminmax(dim=0)).mean(0)
        return center, float((points - center).norm(dim=-1).max()) or 1.0

    def cropped(self, box: Box) -> Mesh:
        inside = box.contains(self.vertices[self.triangles].mean(1))
        used, triangles = self.triangles[inside].unique(return_inverse=True)
        return replace(
            self,
            vertices=self.vertices[used],
            triangles=triangles.to(self.triangles.dtype),
            colors=None if self.colors is None else self.colors[used],
            uv_triangles=None if self.uv is None else self._uv_rows[inside],
            material_ids=None if self.material_ids is None else self.material_ids[inside],
        )

    def default_light(self) -> Light | None:
        return None if self.is_textured else studio_light

    def summary(self) -> dict[str, Any]:
        vertices = len(self.vertices)
        counts = {"kind": self.kind, "triangles": len(self), "vertices": vertices}
        if not len(self):
            counts |= {"kind": "points", "points": vertices}
        return counts | ({"bounds": self.bounds().tolist()} if vertices else {})

    def transformed(self, matrix: Tensor) -> Mesh:
        """The mesh under an affine map [4, 4] of column vectors."""
        # Autocast and TF32 would leave a matrix product only three digits.
        turned = (self.vertices[:, None] * matrix[:3, :3]).sum(-1)
        return replace(self, vertices=turned + matrix[:3, 3])

    def welded(self) -> Mesh:
        """The same surface with one vertex wherever several share a position and a colour.

        STL and glTF files repeat vertices, which would come apart if they were optimised.
        """
        rows = self.vertices if self.colors is None else torch.cat([self.vertices, self.colors], 1)
        ids = torch.zeros(len(rows), dtype=torch.int64, device=rows.device)
        for column in rows.detach().T:
            ids = ids * len(rows) + column.unique(return_inverse=True)[1]
            distinct, ids = ids.unique(return_inverse=True)
        order = torch.arange(len(rows), device=rows.device)
        kept = distinct.scatter_reduce(0, ids, order, "amin", include_self=False)
        return replace(
            self,
            vertices=self.vertices[kept],
            triangles=ids[self.triangles].to(self.triangles.dtype),
            colors=None if self.colors is None else self.colors[kept],
            uv_triangles=None if self.uv is None else self._uv_rows,
        )

    @staticmethod
    def join(meshes: Sequence[Mesh]) -> Mesh:
        """One mesh with the triangles and materials of all. Gradients reach each.

        It has the `origin` of the first.
        """
        if len(meshes) == 1:
            return meshes[0]

        def indices(parts: list[Tensor], targets: Sequence[Sequence[object] | Tensor]) -> Tensor:
            starts = accumulate(map(len, targets), initial=0)
            return torch.cat([part + start for part, start in zip(parts, starts, strict=False)])

        origin = meshes[0].origin
        vertices = [mesh._about(origin).vertices for mesh in meshes]
        colors = uv = uv_triangles = None
        if any(mesh.colors is not None for mesh in meshes):
            parts = [torch.ones_like(m.vertices) if m.colors is None else m.colors for m in meshes]
            opaque = all(part.shape[1] == 3 for part in parts)
            colors = torch.cat(parts if opaque else list(map(with_opacity, parts)))
        if any(mesh.uv is not None for mesh in meshes):
            charts = [torch.zeros_like(m.vertices[:, :2]) if m.uv is None else m.uv for m in meshes]
            uv, uv_triangles = torch.cat(charts), indices([m._uv_rows for m in meshes], charts)

        # Instances of one part share its materials, so that each texture is looked up once.
        materials = list(dict.fromkeys(each for mesh in meshes for each in mesh.materials))
        numbers = {material: number for number, material in enumerate(materials)}
        material_ids = []
        for mesh in meshes:
            ids = mesh.triangles.new_tensor([numbers[each] for each in mesh.materials])
            own = mesh.material_ids
            material_ids.append(ids.expand(len(mesh)) if own is None else ids[own])
        return Mesh(
            torch.cat(vertices),
            indices([mesh.triangles for mesh in meshes], vertices),
            colors=colors,
            uv=uv,
            uv_triangles=uv_triangles,
            materials=tuple(materials),
            material_ids=torch.cat(material_ids),
            origin=origin,
        )

    def _about(self, origin: Origin) -> Mesh:
        """The same mesh, measured from another origin."""
        if origin == self.origin:
            return self
        shift = self.vertices.new_tensor([a - b for a, b in zip(self.origin, origin, strict=True)])
        return replace(self, vertices=self.vertices + shift, origin=origin)

    def _by_triangle(self, by_material: Tensor) -> Tensor:
        """Rows [M, ...] as [T, ...]; or as [...], if all triangles share the one."""
        ids = self.material_ids
        return by_material[0] if ids is None else by_material.index_select(0, ids.int())

    @property
    def _opacities(self) -> list[Tensor]:
        """The colours and textures whose fourth channel counts."""
        clear = [each for each in self.materials if each.alpha_mode != "opaque"]
        sources = [source for each in clear for source in (each.color, each.texture)]
        sources.append(self.colors if clear else None)
        return [each for each in sources if each is not None and each.shape[-1] == 4]

    @property
    def _uv_rows(self) -> Tensor:
        return self.triangles if self.uv_triangles is None else self.uv_triangles


def with_opacity(color: Tensor) -> Tensor:
    """Colours [..., 3] or [..., 4] as [..., 4], opaque by default."""
    return color if color.shape[-1] == 4 else pad(color, (0, 1), value=1.0)
