"""Meshes that are drawn side by side, each into a picture of its own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from backlit._core import ArgumentError
from backlit.scene._record import Record
from backlit.scene.camera import Camera
from backlit.scene.geometry import corner_normals
from backlit.scene.mesh import Mesh


@dataclass(frozen=True, eq=False)
class MeshBatch(Record):
    """N meshes for `render`, which draws mesh n through camera n, all in one pass."""

    meshes: tuple[Mesh, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "meshes", tuple(self.meshes))
        if not self.meshes or not all(isinstance(each, Mesh) for each in self.meshes):
            self._refuse("meshes", "one or more meshes", [type(m).__name__ for m in self.meshes])

    def __len__(self) -> int:
        return len(self.meshes)

    @staticmethod
    def of(
        mesh: Mesh,
        *,
        vertices: Tensor | None = None,
        colors: Tensor | None = None,
        features: Tensor | None = None,
        textures: Tensor | None = None,
    ) -> MeshBatch:
        """Copies of one mesh, each with its own row of what is given.

        Args:
            vertices: [N, V, 3].
            colors: [N, V, 3 or 4].
            features: [N, V, C].
            textures: [N, H, W, 3 or 4], for a mesh of one material.
        """
        given = {"vertices": vertices, "colors": colors, "features": features, "textures": textures}
        tensors = {name: each for name, each in given.items() if each is not None}
        if len({len(each) for each in tensors.values()}) != 1:
            found = {name: list(each.shape) for name, each in tensors.items()}
            raise ArgumentError(f"MeshBatch: its tensors must share a first axis, but are {found}")
        if textures is not None and len(mesh.materials) > 1:
            raise ArgumentError("MeshBatch: `textures` needs a mesh of one material")

        def copy(row: tuple[Tensor, ...]) -> Mesh:
            fields: dict[str, Any] = dict(zip(tensors, row, strict=True))
            if (texture := fields.pop("textures", None)) is not None:
                fields["materials"] = (replace(mesh.materials[0], texture=texture),)
            return replace(mesh, **fields)

        return MeshBatch(tuple(map(copy, zip(*tensors.values(), strict=True))))


class Drawn:
    """The triangles of one pass: a mesh for all pictures, or a batch's meshes end to end."""

    def __init__(self, source: Mesh | MeshBatch) -> None:
        #: int32 [N, 2], as `rasterize` takes them, and [V], the picture of each vertex.
        self.ranges: Tensor | None = None
        self._owners: Tensor | None = None
        if isinstance(source, Mesh):
            self.mesh = source
            self.parts: tuple[Mesh, ...] = (source,)
            return
        self.parts = source.meshes
        # Each mesh stays in the coordinates of its own camera.
        origin = self.parts[0].origin
        self.mesh = Mesh.join(
            [m if m.origin == origin else replace(m, origin=origin) for m in self.parts]
        )
        counts = [len(each) for each in self.parts]
        rows = zip(accumulate(counts, initial=0), counts, self.parts, strict=False)
        table = self.mesh.triangles.new_tensor(
            [(first, count, len(m.vertices)) for first, count, m in rows]
        )
        self.ranges = table[:, :2].contiguous()
        self._owners = torch.repeat_interleave(
            table[:, 2].long(), output_size=len(self.mesh.vertices)
        )

    @property
    def has_a_material_each(self) -> bool:
        """Whether material n is all that picture n shows."""
        return len(self.mesh.materials) == len(self.parts) and all(
            len(each.materials) == 1 for each in self.parts
        )

    @cached_property
    def places(self) -> Tensor:
        """[V, C]: vertices are one if these rows are equal, which those of two meshes never are."""
        vertices = self.mesh.vertices.detach()
        return vertices if self._owners is None else torch.cat([vertices, self._owners[:, None]], 1)

    @cached_property
    def smooth_normals(self) -> Tensor:
        """[T, 3, 3], from the shape alone."""
        return corner_normals(self.mesh.vertices, self.mesh.triangles, self.places)

    @cached_property
    def corner_normals(self) -> Tensor:
        """As `Mesh.corner_normals`."""
        return self.mesh._with_stored_normals(self.smooth_normals)

    def project(self, camera: Camera) -> tuple[Tensor, Tensor]:
        """Clip positions and depths: [N, V, 4 and 1], or [V, 4 and 1] for a batch."""
        points = self.mesh.vertices
        if self._owners is not None:
            camera, points = camera[self._owners], points[:, None]
        positions = camera._clip_positions(points, one_range=self._owners is not None)
        depths = camera.to_camera(points.nan_to_num(0, 0, 0))[..., 2:]
        return (positions, depths) if self._owners is None else (positions[:, 0], depths[:, 0])
