"""Meshes in PLY files: polygons, colours on vertices or faces, and texture coordinates."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from backlit.io.arrays import index_tensor, vertex_colors
from backlit.io.errors import blaming, warn
from backlit.io.ply import Columns, Lists, Ply, stacked
from backlit.io.polygons import Triangulated, downward_uv, finite_only, triangulate
from backlit.io.splat_ply import has_splat_fields
from backlit.io.textures import Textures
from backlit.scene import Material, Mesh

_NORMAL_NAMES = "nx", "ny", "nz"
_UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"))


def ply_mesh(path: Path, ply: Ply) -> Mesh:
    """A file with no faces gives a mesh with no triangles."""
    with blaming(path):
        if has_splat_fields(ply) or "chunk" in ply.elements:
            raise ValueError("holds ellipsoids or Gaussian splats, not a mesh")
        if "tristrips" in ply.elements:
            raise ValueError("has an element `tristrips`, which backlit cannot read")
        if any(map(len, ply.elements.get("edge", {}).values())):
            warn(path, "skipping its edges")
        vertex, lists = ply.elements["vertex"], ply.lists.get("face", {})
        sizes, corners = _corner_lists(ply.elements.get("face", {}), lists)
        faces = triangulate(stacked(vertex, "xyz", np.float64), sizes, corners, ply.origin)
        mesh = replace(faces.mesh, colors=vertex_colors(vertex))

        if len(mesh) and {*_NORMAL_NAMES} <= vertex.keys():
            mesh = mesh.with_normals(torch.from_numpy(stacked(vertex, _NORMAL_NAMES)))
        if "texcoord" in lists:
            if not np.array_equal(lists["texcoord"].lengths, 2 * sizes):
                raise ValueError("has a face whose `texcoord` does not match its corners")
            uv = downward_uv(lists["texcoord"].values.reshape(-1, 2))
            mesh = replace(mesh, uv=uv, uv_triangles=torch.from_numpy(faces.corners).int())
        elif names := next((pair for pair in _UV_NAMES if set(pair) <= vertex.keys()), None):
            mesh = replace(mesh, uv=downward_uv(stacked(vertex, names)))
        return finite_only(path, _with_materials(path, ply, mesh, faces))


def _with_materials(path: Path, ply: Ply, mesh: Mesh, faces: Triangulated) -> Mesh:
    face = ply.elements.get("face", {})
    files = [c.partition(" ")[2] for c in ply.comments if c.lower().startswith("texturefile ")]
    if files and mesh.uv is not None:
        textures = Textures(path)
        materials = tuple(Material(texture=textures.named(name)) for name in files)
        ids = index_tensor(face.get("texnumber", 0 * faces.counts), len(files), "texture")
    elif (colors := vertex_colors(face)) is not None and len(colors):
        palette, ids = colors.unique(dim=0, return_inverse=True)
        materials = tuple(Material(color=color) for color in palette)
    else:
        return mesh
    return replace(mesh, materials=materials, material_ids=faces.by_triangle(ids.numpy()))


def _corner_lists(face: Columns, lists: Mapping[str, Lists]) -> Lists:
    if found := lists.get("vertex_indices") or lists.get("vertex_index"):
        return found
    if any(map(len, [*face.values(), *(each.lengths for each in lists.values())])):
        raise ValueError("has faces without a list `vertex_indices`")
    return Lists(*np.empty((2, 0), np.int64))
