"""Triangle meshes."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from dataclasses import KW_ONLY, dataclass, replace
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from backlit.scene._record import Record
from backlit.scene.box import Box
from backlit.scene.geometry import corner_normals
from backlit.scene.lighting import Light, studio_light
from backlit.scene.material import Material
from backlit.scene.protocol import Origin, Scene


@dataclass(frozen=True, eq=False)
class StoredNormals(Record):
    """Normals that came with a mesh, and the shape that they were made for."""

    #: [T, 3, 3] each, for every corner. A normal that is zero is missing.
    normals: Tensor
    corners: Tensor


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
        features: [V, C], any values for `render` to draw on request.
        stored_normals: a file's, or those of `with_normals`. `corner_normals` reads them.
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
    features: Tensor | None = None
    stored_normals: StoredNormals | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "materials", tuple(self.materials))
        self._expect("vertices", "V", 3)
        self._expect("triangles", "T", 3)
        self._expect("colors", len(self.vertices), (3, 4))
        self._expect("uv", len(self.vertices) if self.uv_triangles is None else "U", 2)
        self._expect("uv_triangles", len(self), 3)
        self._expect("material_ids", len(self))
        self._expect("features", len(self.vertices), "C")
        if self.stored_normals is not None and len(self.stored_normals.normals) != len(self):
            object.__setattr__(self, "stored_normals", None)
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
        """Whether any material has a map."""
        return any(each.is_textured for each in self.materials)

    @property
    def drawn_triangles(self) -> Tensor:
        """The triangles, safe to index by: one that is not drawn for a bad index is a point."""
        sound = ((self.triangles >= 0) & (self.triangles < len(self.vertices))).all(1, keepdim=True)
        return self.triangles.where(sound, 0)

    def with_normals(self, normals: Tensor) -> Mesh:
        """The mesh with normals of its own: [V, 3], or [T, 3, 3] for each corner, of any length.

        A triangle keeps them for as long as its vertices stay where they are. One that is zero or
        not finite is left to the shape.
        """
        if normals.shape not in (self.vertices.shape, (len(self), 3, 3)):
            self._refuse(
                "normals", f"[{len(self.vertices)}, 3] or [{len(self)}, 3, 3]", list(normals.shape)
            )
        triangles = self.drawn_triangles
        normals = normalize(normals.to(self.vertices), dim=-1, eps=1e-30).nan_to_num(0, 0, 0)
        by_corner = normals if normals.ndim == 3 else normals[triangles]
        return replace(
            self, stored_normals=StoredNormals(by_corner, self.vertices.detach()[triangles])
        )

    def corner_normals(self) -> Tensor:
        """Unit normals [T, 3, 3]: the stored ones, or else smooth ones that keep creases sharp."""
        return self._with_stored_normals(corner_normals(self.vertices, self.triangles))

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
            features=None if self.features is None else self.features[used],
            stored_normals=self.stored_normals and self.stored_normals._map(lambda t: t[inside]),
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
        moved = replace(self, vertices=turned + matrix[:3, 3])
        if self.stored_normals is None:
            return moved
        x, y, z = matrix[:3, :3]
        cofactors = torch.stack([y.cross(z, -1), z.cross(x, -1), x.cross(y, -1)])
        return moved.with_normals((self._with_stored_normals(0)[..., None, :] * cofactors).sum(-1))

    def welded(self) -> Mesh:
        """The same surface with one vertex wherever several share position, colour and features.

        STL and glTF files repeat vertices, which would come apart if they were optimised.
        """
        rows = torch.cat(
            [t for t in (self.vertices, self.colors, self.features) if t is not None], 1
        )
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
            features=None if self.features is None else self.features[kept],
            uv_triangles=None if self.uv is None else self._uv_rows,
        )

    @staticmethod
    def join(meshes: Sequence[Mesh]) -> Mesh:
        """One mesh with the triangles and materials of all. Gradients reach each.

        It has the `origin` of the first.
        """
        if len(meshes) == 1:
            return meshes[0]

        origin = meshes[0].origin
        meshes = [mesh._about(origin) for mesh in meshes]
        vertices, counts = [mesh.vertices for mesh in meshes], [len(mesh) for mesh in meshes]
        repeats = meshes[0].triangles.new_tensor(counts, dtype=torch.int64)
        owners = torch.repeat_interleave(repeats, output_size=sum(counts))

        def indices(parts: list[Tensor], targets: Sequence[Sized]) -> Tensor:
            rows = torch.cat(parts)
            return rows + rows.new_tensor([*accumulate(map(len, targets), initial=0)])[owners, None]

        colors = uv = uv_triangles = features = stored = None
        if any(mesh.colors is not None for mesh in meshes):
            parts = [torch.ones_like(m.vertices) if m.colors is None else m.colors for m in meshes]
            opaque = all(part.shape[1] == 3 for part in parts)
            colors = torch.cat(parts if opaque else list(map(with_opacity, parts)))
        if any(mesh.uv is not None for mesh in meshes):
            charts = [torch.zeros_like(m.vertices[:, :2]) if m.uv is None else m.uv for m in meshes]
            uv, uv_triangles = torch.cat(charts), indices([m._uv_rows for m in meshes], charts)

        if some := [mesh.features for mesh in meshes if mesh.features is not None]:
            if len(widths := {each.shape[1] for each in some}) > 1:
                meshes[0]._refuse(
                    "features", "as many in all meshes that are joined", sorted(widths)
                )
            blank = some[0].new_zeros(1, *widths)
            features = torch.cat(
                [
                    blank.expand(len(m.vertices), -1) if m.features is None else m.features
                    for m in meshes
                ]
            )
        if any(mesh.stored_normals for mesh in meshes):
            blanks = (m.vertices.new_zeros(()).expand(len(m), 3, 3) for m in meshes)
            kept = [
                m.stored_normals or StoredNormals(b, b) for m, b in zip(meshes, blanks, strict=True)
            ]
            stored = StoredNormals(
                torch.cat([n.normals for n in kept]), torch.cat([n.corners for n in kept])
            )

        # Instances of one part share its materials, so that each texture is looked up once.
        materials = list(dict.fromkeys(each for mesh in meshes for each in mesh.materials))
        numbers = {material: number for number, material in enumerate(materials)}
        table = meshes[0].triangles.new_tensor(
            [numbers[each] for m in meshes for each in m.materials]
        )
        rows = owners
        if any(mesh.material_ids is not None for mesh in meshes):
            own = [
                m.triangles[:, :1] * 0 if m.material_ids is None else m.material_ids[:, None]
                for m in meshes
            ]
            rows = indices(own, [mesh.materials for mesh in meshes])[:, 0]
        return Mesh(
            torch.cat(vertices),
            indices([mesh.triangles for mesh in meshes], vertices),
            colors=colors,
            uv=uv,
            uv_triangles=uv_triangles,
            materials=tuple(materials),
            material_ids=table[rows],
            features=features,
            stored_normals=stored,
            origin=origin,
        )

    def _about(self, origin: Origin) -> Mesh:
        """The same mesh, measured from another origin."""
        if origin == self.origin:
            return self
        shift = self.vertices.new_tensor([a - b for a, b in zip(self.origin, origin, strict=True)])
        stored = self.stored_normals and replace(
            self.stored_normals, corners=self.stored_normals.corners + shift
        )
        return replace(self, vertices=self.vertices + shift, stored_normals=stored, origin=origin)

    def _with_stored_normals(self, others: Tensor | float) -> Tensor:
        """[T, 3, 3]: the stored normals where they still hold, and the `others` elsewhere."""
        if (stored := self.stored_normals) is None:
            return torch.as_tensor(others)
        unmoved = (self.vertices[self.drawn_triangles] == stored.corners).flatten(1).all(1)
        return stored.normals.where(
            unmoved[:, None, None] & (stored.normals != 0).any(-1, keepdim=True), others
        )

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
