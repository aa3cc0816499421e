"""Wavefront OBJ: polygons, texture coordinates, vertex colours and the names of materials."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from backlit.io.arrays import index_tensor, real_tensor, unit_colors
from backlit.io.errors import blaming, warn
from backlit.io.mtl import read_materials, statements
from backlit.io.polygons import triangulate
from backlit.scene import Material, Mesh

_NO_SURFACE = {"l": "lines", "p": "points", "curv": "curves", "surf": "free-form surfaces"}
_WITHOUT_EFFECT = re.compile(
    "vn|vp|g|o|s|mg|cstype|deg|bmat|step|curv2|parm|trim|hole|scrv|sp|end|con|bevel|c_interp|"
    "d_interp|lod|maplib|usemap|shadow_obj|trace_obj|ctech|stech"
)


@dataclass
class _Statements:
    """What the lines of an OBJ file add up to. Indices count from 0."""

    positions: list[list[float]] = field(default_factory=list)
    colors: dict[int, list[float]] = field(default_factory=dict)
    uv: list[list[float]] = field(default_factory=list)
    #: For each corner of each face, its position and its texture coordinate or -1.
    corners: list[tuple[int, int]] = field(default_factory=list)
    #: For each face, its number of corners and its material.
    faces: list[tuple[int, int]] = field(default_factory=list)
    material_names: dict[str, int] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)
    material: str = ""

    def add(self, keyword: str, rest: str) -> None:
        words = rest.split()
        if keyword == "v":
            if len(words) not in (3, 4, 6, 7):
                raise ValueError(f"a vertex has {len(words)} numbers")
            if len(words) >= 6:
                self.colors[len(self.positions)] = [float(word) for word in words[3:6]]
            self.positions.append([float(word) for word in words[:3]])
        elif keyword == "vt":
            if not 1 <= len(words) <= 3:
                raise ValueError(f"a texture coordinate has {len(words)} numbers")
            self.uv.append([float(words[0]), 1 - float(words[1]) if len(words) > 1 else 1])
        elif keyword == "f":
            if len(words) < 3:
                raise ValueError(f"a face has {len(words)} corners")
            for word in words:
                position, uv, *_ = f"{word}/".split("/")
                uv_row = _row(uv, len(self.uv)) if uv else -1
                self.corners.append((_row(position, len(self.positions)), uv_row))
            material_id = self.material_names.setdefault(self.material, len(self.material_names))
            self.faces.append((len(words), material_id))
        elif keyword == "usemtl":
            self.material = rest
        elif keyword == "mtllib":
            self.libraries.append(rest)
        elif keyword in _NO_SURFACE:
            self.skipped.add(_NO_SURFACE[keyword])
        elif not _WITHOUT_EFFECT.fullmatch(keyword):
            raise ValueError(f"{keyword[:20]!r} is not a statement of OBJ")


def read_obj(path: Path) -> Mesh:
    obj = _Statements()
    with blaming(path):
        for number, keyword, rest in statements(path):
            try:
                obj.add(keyword, rest)
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from error
        if not obj.positions:
            raise ValueError("has no vertices")
        vertices = real_tensor(obj.positions, "vertex")
        corners = np.array(obj.corners, np.int64).reshape(-1, 2)
        lengths, material_ids = np.array(obj.faces, np.int64).reshape(-1, 2).T
        corner_vertices = index_tensor(corners[:, 0], len(vertices), "vertex")
        rows, faces = triangulate(lengths, vertices[corner_vertices].numpy())
        mesh = Mesh(vertices, corner_vertices[rows])

        if obj.colors:
            colors = torch.ones_like(vertices)
            colors[list(obj.colors)] = unit_colors(list(np.array(list(obj.colors.values())).T))
            mesh = replace(mesh, colors=colors)
        if (has_uv := corners[:, 1] >= 0).any():
            index_tensor(corners[has_uv, 1], len(obj.uv), "texture coordinate")
            uv = real_tensor(obj.uv + ([] if has_uv.all() else [[0, 1]]), "texture coordinate")
            uv_rows = torch.from_numpy(corners[rows, 1] % len(uv)).int()
            mesh = replace(mesh, uv=uv, uv_triangles=uv_rows)

    if obj.skipped:
        warn(path, f"skipping its {' and '.join(sorted(obj.skipped))}")
    materials = read_materials(path, obj.libraries, obj.material_names, mesh.uv is not None)
    ids = torch.from_numpy(material_ids[faces]).int() if len(materials) > 1 else None
    return replace(mesh, materials=materials or (Material(),), material_ids=ids)


def _row(index: str, count: int) -> int:
    """Indices count from 1, or backwards from the last element so far."""
    value = int(index)
    if value == 0 or not -count <= value < 2**31:
        raise ValueError(f"the index {value} names nothing")
    return value - 1 if value > 0 else count + value
