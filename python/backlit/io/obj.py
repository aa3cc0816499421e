"""Wavefront OBJ: polygons, texture coordinates, normals, vertex colours and the names of materials.

The text is scanned in C++. tinyobjloader is as quick, but it reads a word that is no number as
zero and a cut face as none, so that a damaged file would give a wrong model without a word.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from backlit import _core
from backlit.io.arrays import index_tensor, unit_colors
from backlit.io.errors import blaming, warn
from backlit.io.files import read_utf8
from backlit.io.mtl import Surface, read_materials
from backlit.io.polygons import Triangulated, downward_uv, finite_only, triangulate
from backlit.scene import Mesh

_NO_SURFACE = {
    "l": "lines",
    "p": "points",
    "curv": "curves",
    "surf": "free-form surfaces",
    "f": "faces of fewer than three corners",
    "v": "`v` statements that are empty",
    "vt": "`vt` statements that are empty",
}
_WITHOUT_EFFECT = (
    "vp g o s mg cstype deg bmat step curv2 parm trim hole scrv sp end con bevel c_interp "
    "d_interp lod maplib usemap shadow_obj trace_obj ctech stech"
)


class _Statements(NamedTuple):
    """As `src/io/obj.h` describes them, with every array flat."""

    positions: NDArray[np.float64]
    colors: NDArray[np.float64]
    uv: NDArray[np.float64]
    normals: NDArray[np.float64]
    face_sizes: NDArray[np.int32]
    face_materials: NDArray[np.int32]
    corner_vertices: NDArray[np.int32]
    corner_uvs: NDArray[np.int32]
    corner_normals: NDArray[np.int32]
    materials: list[bytes]
    libraries: list[bytes]
    skipped: list[bytes]

    @property
    def overruns(self) -> bool:
        """Whether a face names a row beyond the last."""
        return bool(
            3 * int(self.corner_vertices.max(initial=-1)) >= len(self.positions)
            or 2 * int(self.corner_uvs.max(initial=-1)) >= len(self.uv)
        )


def read_obj(path: Path) -> Mesh:
    with blaming(path):
        obj = _parsed(path)
        skipped = [*map(_text, obj.skipped)]
        unknown = [each for each in skipped if each not in (*_NO_SURFACE, *_WITHOUT_EFFECT.split())]
        if not len(obj.positions):
            hint = "".join(f", and {each[:20]!r} is not a statement of OBJ" for each in unknown[:1])
            raise ValueError(f"has no vertices{hint}")

        faces = triangulate(obj.positions.reshape(-1, 3), obj.face_sizes, obj.corner_vertices)
        has_uv = len(obj.uv) > 0 and obj.corner_uvs.max(initial=-1) >= 0
        names, libraries = ([*map(_text, each)] for each in (obj.materials, obj.libraries))
        surfaces = read_materials(path, libraries, names or [""], textured=has_uv)
        mesh = _with_uv(faces, obj, surfaces) if has_uv else faces.mesh
        mesh = _with_materials(mesh, faces, obj, surfaces)
        if len(obj.colors):
            mesh = replace(mesh, colors=unit_colors(list(obj.colors.reshape(-1, 3).T)))
        if len(obj.normals):
            normals = np.vstack([obj.normals.reshape(-1, 3), np.zeros(3)])
            rows = np.minimum(obj.corner_normals, len(normals) - 1)[faces.corners]
            mesh = mesh.with_normals(torch.from_numpy(normals).float()[rows])
        mesh = finite_only(path, mesh)

    left_out = [_NO_SURFACE[each] for each in skipped if each in _NO_SURFACE]
    if unknown:
        left_out.append(f"unknown statements {', '.join(repr(each[:20]) for each in unknown)}")
    if left_out:
        warn(path, f"skipping its {' and '.join(left_out)}")
    return mesh


def _parsed(path: Path) -> _Statements:
    """An empty `v` or `vt` takes a number only if the faces show that its writer gave it one."""
    text = np.frombuffer(read_utf8(path), np.uint8)
    obj = _Statements(**_core.parse_obj(text, False))
    if obj.overruns and {b"v", b"vt"} & {*obj.skipped}:
        return _Statements(**_core.parse_obj(text, True))
    return obj


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _with_materials(
    mesh: Mesh, faces: Triangulated, obj: _Statements, surfaces: list[Surface]
) -> Mesh:
    """Several spellings of a name may have found one material."""
    rows = {each: i for i, each in enumerate(dict.fromkeys(each.material for each in surfaces))}
    ids = None
    if len(rows) > 1:
        ids = faces.by_triangle(np.take([rows[s.material] for s in surfaces], obj.face_materials))
    return replace(mesh, materials=tuple(rows), material_ids=ids)


def _with_uv(faces: Triangulated, obj: _Statements, surfaces: list[Surface]) -> Mesh:
    uv, rows = obj.uv.reshape(-1, 2), obj.corner_uvs
    index_tensor(rows.max(keepdims=True), len(uv), "texture coordinate")
    if rows.min() < 0:
        uv, rows = np.vstack([uv, (0, 0)]), np.where(rows < 0, len(uv), rows)
    if any(each.uv_map != Surface(each.material).uv_map for each in surfaces):
        uv, rows = _mapped(uv, rows, np.repeat(obj.face_materials, obj.face_sizes), surfaces)
    uv_triangles = torch.from_numpy(rows[faces.corners].astype(np.int32, copy=False))
    return replace(faces.mesh, uv=downward_uv(uv), uv_triangles=uv_triangles)


def _mapped(
    uv: NDArray[Any], rows: NDArray[Any], materials: NDArray[Any], surfaces: list[Surface]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Scales and shifts the coordinates, repeating each for every material that uses it."""
    pairs, new_rows = np.unique(rows.astype(np.int64) * len(surfaces) + materials, False, True)
    old_rows, owners = np.divmod(pairs, len(surfaces))
    maps = np.array([each.uv_map for each in surfaces])[owners]
    with np.errstate(all="ignore"):
        return uv[old_rows] * maps[:, 0] + maps[:, 1], new_rows
