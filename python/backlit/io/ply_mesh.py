"""Meshes in PLY files: polygons, colours on vertices or faces, and texture coordinates."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from backlit.io.arrays import index_tensor, real_tensor, vertex_colors, vertex_positions
from backlit.io.ellipsoids import holds_ellipsoids
from backlit.io.errors import blaming, warn
from backlit.io.images import Textures
from backlit.io.ply import Lists, Ply
from backlit.io.polygons import triangulate
from backlit.scene import Material, Mesh

_UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"))


def ply_mesh(path: Path, ply: Ply) -> Mesh:
    """A file with no faces gives a mesh with no triangles."""
    with blaming(path):
        if holds_ellipsoids(ply):
            raise ValueError("holds ellipsoids or Gaussian splats, not a mesh")
        if unknown := ply.elements.keys() & {"tristrips", "chunk"}:
            raise ValueError(f"has an element `{unknown.pop()}`, which backlit cannot read")
        if any(map(len, ply.elements.get("edge", {}).values())):
            warn(path, "skipping its edges")
        vertex, face = ply.elements["vertex"], ply.elements.get("face", {})
        lists = ply.lists.get("face", {})
        lengths, indices = _corner_lists(face, lists)

        vertices = vertex_positions(vertex)
        corners = index_tensor(indices, len(vertices), "vertex")
        rows, faces = triangulate(lengths, vertices[corners].numpy())
        mesh = Mesh(vertices, corners[rows], colors=vertex_colors(vertex))

        if "texcoord" in lists:
            if not np.array_equal(lists["texcoord"].lengths, 2 * lengths):
                raise ValueError("has a face whose `texcoord` does not match its corners")
            uv, uv_rows = lists["texcoord"].values.reshape(-1, 2), torch.from_numpy(rows).int()
        elif names := next((pair for pair in _UV_NAMES if set(pair) <= vertex.keys()), None):
            uv, uv_rows = np.stack([vertex[name] for name in names], -1), None
        else:
            uv = None
        if uv is not None:
            u, v = real_tensor(uv, "texture coordinate").unbind(-1)
            mesh = replace(mesh, uv=torch.stack([u, 1 - v], -1), uv_triangles=uv_rows)

        files = [c.partition(" ")[2] for c in ply.comments if c.lower().startswith("texturefile ")]
        if files and uv is not None:
            textures = Textures(path)
            materials = tuple(Material(texture=textures.named(name)) for name in files)
            ids = index_tensor(face.get("texnumber", 0 * lengths), len(files), "texture")
        elif (colors := vertex_colors(face)) is not None and len(colors):
            palette, ids = colors.unique(dim=0, return_inverse=True)
            materials = tuple(Material(color=color) for color in palette)
        else:
            return mesh
        return replace(mesh, materials=materials, material_ids=ids[faces].int())


def _corner_lists(face: Mapping[str, NDArray[Any]], lists: Mapping[str, Lists]) -> Lists:
    if found := lists.get("vertex_indices") or lists.get("vertex_index"):
        return found
    if any(map(len, [*face.values(), *(each.lengths for each in lists.values())])):
        raise ValueError("has faces without a list `vertex_indices`")
    return Lists(*np.empty((2, 0), np.int64))
