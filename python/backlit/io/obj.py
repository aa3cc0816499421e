"""Wavefront OBJ with its MTL: polygons, texture coordinates, vertex colours, diffuse materials."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from backlit.io.errors import FileWarning, blaming
from backlit.io.files import find, read_text
from backlit.io.images import read_texture
from backlit.io.polygons import index_tensor, real_tensor, triangulate, unit_colors
from backlit.scene import Material, Mesh

_NO_SURFACE = {"l": "lines", "p": "points", "curv": "curves", "surf": "free-form surfaces"}
_WITHOUT_EFFECT = re.compile(
    "vn|vp|g|o|s|mg|cstype|deg|bmat|step|curv2|parm|trim|hole|scrv|sp|end|con|bevel|c_interp|"
    "d_interp|lod|maplib|usemap|shadow_obj|trace_obj|ctech|stech"
)
_TEXTURE_OPTION = re.compile(
    r"-(?:imfchan\s+\w|type\s+\w+|\w+(?:\s+(?:on|off|[-+.\d]+)(?=\s))+)\s+"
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
        for number, keyword, rest in _lines(path):
            try:
                obj.add(keyword, rest)
            except (ValueError, IndexError) as error:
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
            colors[list(obj.colors)] = unit_colors(np.array(list(obj.colors.values())))
            mesh = replace(mesh, colors=colors)
        if (has_uv := corners[:, 1] >= 0).any():
            index_tensor(corners[has_uv, 1], len(obj.uv), "texture coordinate")
            uv = real_tensor(obj.uv + ([] if has_uv.all() else [[0, 1]]), "texture coordinate")
            uv_rows = torch.from_numpy(corners[rows, 1] % len(uv)).int()
            mesh = replace(mesh, uv=uv, uv_triangles=uv_rows)

    if obj.skipped:
        notice = f"skipping its {' and '.join(sorted(obj.skipped))}"
        warnings.warn(FileWarning(path, notice), stacklevel=3)
    materials = _materials(path, obj, textured=mesh.uv is not None)
    ids = torch.from_numpy(material_ids[faces]).int() if len(materials) > 1 else None
    return replace(mesh, materials=materials or (Material(),), material_ids=ids)


def _lines(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each statement's line number, keyword and the rest, without comments and continuations."""
    pending = ""
    for number, line in enumerate([*read_text(path).split("\n"), ""], 1):
        line = pending + (re.sub(r"(^|\s)#.*", "", line) if "#" in line else line).strip()
        pending = line[:-1] + " " if line.endswith("\\") else ""
        if line and not pending:
            keyword, *rest = line.split(maxsplit=1)
            yield number, keyword, "".join(rest).strip()


def _row(index: str, count: int) -> int:
    """Indices count from 1, or backwards from the last element so far."""
    value = int(index)
    if value == 0 or value < -count:
        raise ValueError(f"the index {value} names nothing")
    return value - 1 if value > 0 else count + value


def _materials(path: Path, obj: _Statements, textured: bool) -> tuple[Material, ...]:
    known: dict[str, Material] = {}
    missing = []
    for line in obj.libraries:
        # One name with spaces in it, or else several names.
        for name in [line] if find(path.parent, line) else line.split():
            if library := find(path.parent, name):
                known |= _read_library(library, set(obj.material_names), textured)
            else:
                missing.append(line)
    missing += [f"material {name}" for name in obj.material_names if name and name not in known]
    if missing:
        warnings.warn(FileWarning(path, f"{missing[0]} is missing; using white"), stacklevel=4)
    return tuple(known.get(name, Material()) for name in obj.material_names)


def _read_library(path: Path, used: set[str], textured: bool) -> dict[str, Material]:
    entries: dict[str, dict[str, str]] = {}
    entry: dict[str, str] = {}
    with blaming(path):
        for _, keyword, rest in _lines(path):
            if keyword == "newmtl":
                entry = entries[rest] = {}
            entry[keyword.lower()] = rest
        return {name: _material(path, entries[name], textured) for name in used & entries.keys()}


def _material(path: Path, entry: dict[str, str], textured: bool) -> Material:
    texture, options = None, ""
    if textured and (name := entry.get("map_kd")):
        while option := _TEXTURE_OPTION.match(name):
            name, options = name[option.end() :], options + option[0]
        if re.search(r"-[so]\s", options):
            warnings.warn(
                FileWarning(path, f"ignoring the scale or offset of {name}"), stacklevel=5
            )
        texture = read_texture(path, name.strip('"'))

    color = [float(word) for word in entry.get("kd", "1").split()]
    if len(color) not in (1, 3):
        raise ValueError(f"`Kd` of {entry['newmtl']} has {len(color)} numbers")
    # Exporters leave any `Kd` beside a map, black included, and mean the map alone.
    color = [1.0] * 3 if texture is not None else color * (3 // len(color))
    # `Tr` is 1 - `d`, except that some exporters write 1 for opaque.
    opacity = float(entry["d"].split()[-1]) if "d" in entry else 1 - float(entry.get("tr", 0)) % 1
    return Material(
        color=real_tensor([*color, opacity], "colour"),
        texture=texture,
        boundary="clamp" if re.search(r"-clamp\s+on", options) else "wrap",
    )
