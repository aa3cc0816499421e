"""From a file's vertices and polygons to a mesh that is sound."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from backlit import _core
from backlit.io.arrays import centered, index_tensor
from backlit.io.errors import warn
from backlit.io.origin import ZERO, Origin
from backlit.scene import Mesh


class Triangulated(NamedTuple):
    mesh: Mesh
    #: [T, 3], which of all the faces' corners each triangle has.
    corners: NDArray[np.int64]
    #: [F], the number of triangles that each face became.
    counts: NDArray[Any]

    def by_triangle(self, by_face: NDArray[Any]) -> Tensor:
        return torch.from_numpy(np.repeat(by_face.astype(np.int32), self.counts))


def triangulate(
    points: NDArray[Any], sizes: NDArray[Any], corner_vertices: NDArray[Any], origin: Origin = ZERO
) -> Triangulated:
    """Cuts each face of n corners into n - 2 triangles that keep its shape and winding.

    Args:
        points: [V, 3].
        sizes: [F], the number of corners of each face.
        corner_vertices: [C], rows of `points`, for all faces end to end.
    """
    if (sizes < 3).any():
        raise ValueError("has a face with fewer than three corners")
    vertices, origin = centered(points, origin)
    rows = index_tensor(corner_vertices, len(vertices), "vertex").numpy()
    corners = _core.triangulate(sizes.astype(np.int32), rows, vertices.numpy().ravel())
    corners = corners.reshape(-1, 3)
    mesh = Mesh(vertices, torch.from_numpy(rows[corners]), origin=origin)
    return Triangulated(mesh, corners, sizes - 2)


def finite_only(path: Path, mesh: Mesh) -> Mesh:
    """Exporters do write the NaN of a scan's holes or a failed unwrapping into good models."""
    kept = torch.from_numpy(np.isfinite(mesh.vertices.numpy()).all(1))
    if not kept.all():
        whole = kept[mesh.triangles].all(1)
        if not (whole if len(mesh) else kept).any():
            raise ValueError("has nothing but geometry that is not finite")
        warn(
            path,
            f"skipping {int((~kept).sum())} of its vertices, which are not finite, "
            f"and their {int((~whole).sum())} triangles",
        )
        mesh = replace(
            mesh,
            vertices=mesh.vertices[kept],
            triangles=(kept.cumsum(0) - 1).int()[mesh.triangles[whole]],
            colors=None if mesh.colors is None else mesh.colors[kept],
            uv=mesh.uv[kept] if mesh.uv is not None and mesh.uv_triangles is None else mesh.uv,
            uv_triangles=None if mesh.uv_triangles is None else mesh.uv_triangles[whole],
            material_ids=None if mesh.material_ids is None else mesh.material_ids[whole],
            stored_normals=mesh.stored_normals and mesh.stored_normals._map(lambda t: t[whole]),
        )
    if mesh.uv is not None and not np.isfinite(mesh.uv.numpy()).all():
        warn(path, "using 0 for its texture coordinates that are not finite")
        mesh = replace(mesh, uv=mesh.uv.nan_to_num(0, 0, 0))
    return mesh


def downward_uv(uv: NDArray[Any]) -> Tensor:
    """Texture coordinates [U, 2] whose v runs up the picture, as ours whose v runs down."""
    with np.errstate(all="ignore"):
        return torch.from_numpy(np.stack([uv[:, 0], 1 - uv[:, 1]], -1).astype(np.float32))
