"""Meshes in PLY files: polygons, colours on vertices or faces, and texture coordinates."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from backlit.io.errors import blaming
from backlit.io.images import read_texture
from backlit.io.ply import Lists, Ply
from backlit.io.polygons import (
    index_tensor,
    real_tensor,
    triangulate,
    vertex_colors,
    vertex_positions,
)
from backlit.scene import Material, Mesh

_UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"))


def holds_ellipsoids(ply: Ply) -> bool:
    """Whether the fields are those of EVER and of Gaussian splats."""
    return {"f_dc_0", "scale_0", "rot_0"} <= ply.elements.get("vertex", {}).keys()


def ply_mesh(path: Path, ply: Ply) -> Mesh:
    """A file with no faces gives a mesh with no triangles."""
    with blaming(path):
        if holds_ellipsoids(ply):
            raise ValueError("holds ellipsoids or Gaussian splats, not a mesh")
        if unknown := ply.elements.keys() & {"tristrips", "chunk"}:
            raise ValueError(f"has an element `{unknown.pop()}`, which backlit cannot read")
        vertex, face = ply.elements["vertex"], ply.elements.get("face", {})
        lists = ply.lists.get("face", {"vertex_index": Lists(*np.empty((2, 0), np.int64))})
        lengths, indices = lists.get("vertex_index") or lists["vertex_indices"]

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
            flipped = real_tensor(uv * [1, -1] + [0, 1], "texture coordinate")
            mesh = replace(mesh, uv=flipped, uv_triangles=uv_rows)

        files = [c.partition(" ")[2] for c in ply.comments if c.lower().startswith("texturefile ")]
        if files and uv is not None:
            materials = tuple(Material(texture=read_texture(path, name)) for name in files)
            ids = index_tensor(face.get("texnumber", 0 * lengths), len(files), "texture")
        elif (colors := vertex_colors(face)) is not None and len(colors):
            palette, ids = colors.unique(dim=0, return_inverse=True)
            materials = tuple(Material(color=color) for color in palette)
        else:
            return mesh
        return replace(mesh, materials=materials, material_ids=ids[faces].int())
