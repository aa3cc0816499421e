"""Reads glTF 2.0 and GLB: the default scene at rest, as one mesh with its base colours.

trimesh's reader passes over sparse and normalised accessors, fans, samplers and texture
transforms, and gives zeros for compressed geometry; hence this one.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backlit.io.arrays import index_tensor, real_tensor, rigid_matrix
from backlit.io.errors import blaming, warn
from backlit.io.fields import Fields
from backlit.io.files import read_bytes
from backlit.io.gltf_document import Document
from backlit.io.gltf_materials import Surfaces, displayed
from backlit.io.images import Textures
from backlit.scene import Mesh

Matrix = NDArray[np.float64]

_TRIANGLES, _STRIP, _FAN = 4, 5, 6

# Instances multiply, so a few kilobytes can describe more than any memory holds. A file may come to
# so many vertices and indices for each of its bytes, where a primitive alone counts for some.
_ELEMENTS_PER_BYTE, _ELEMENTS_PER_PRIMITIVE = 256, 1024


def read_gltf(path: Path) -> Mesh:
    # What overflows is refused as it becomes a tensor.
    with blaming(path), np.errstate(all="ignore"):
        document = Document(path, read_bytes(path))
        instances = list(_instances(document))
        uses = Counter(index for index, _ in instances)
        primitives = {index: _drawn_primitives(document, index) for index in uses}
        _check_size(document, [(each, uses[i]) for i in uses for each in primitives[i]])

        surfaces = Surfaces(document, Textures(path))
        meshes = {i: [_mesh(document, surfaces, each) for each in primitives[i]] for i in uses}
        parts = [_placed(part, matrix) for index, matrix in instances for part in meshes[index]]
        if not any(map(len, parts)):
            raise ValueError("has no triangles")
    for notice in sorted(document.notices):
        warn(path, notice)
    return Mesh.join(parts)


def _instances(document: Document) -> Iterator[tuple[int, Matrix]]:
    """Each use of a mesh, with its place in the world. Without a scene, all that there is."""
    if document.length("scenes"):
        roots = document.item("scenes", document.integer("scene", 0)).integers("nodes")
    elif nodes := document.items("nodes"):
        children = {child for node in nodes for child in node.integers("children")}
        roots = [index for index in range(len(nodes)) if index not in children]
    else:
        yield from ((index, np.eye(4)) for index in range(document.length("meshes")))
        return

    queue, seen = [(index, np.eye(4)) for index in roots], set()
    for index, parent in queue:
        if index in seen:
            raise ValueError(f"reaches node {index} twice: its nodes are not a tree")
        seen.add(index)
        node = document.item("nodes", index)
        matrix = parent @ _local_transform(node)
        queue += [(child, matrix) for child in node.integers("children")]
        if "mesh" in node:
            yield node.integer("mesh"), matrix
        if "skin" in node:
            document.notices.add("showing its skinned meshes unposed")
        if "EXT_mesh_gpu_instancing" in node.object("extensions"):
            document.notices.add("showing one instance where EXT_mesh_gpu_instancing has many")
        _notice_morphing(document, node)


def _local_transform(node: Fields) -> Matrix:
    if "matrix" in node:
        matrix = node.array("matrix", (16,)).reshape(4, 4).T
        if not np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-4):
            raise ValueError("has a node whose `matrix` is not affine, or not stored by columns")
        return matrix
    x, y, z, w = node.array("rotation", (4,), default=(0, 0, 0, 1)).tolist()
    translation = node.array("translation", (3,), default=(0, 0, 0)).tolist()
    scale = node.array("scale", (3,), default=(1, 1, 1))
    matrix = rigid_matrix([w, x, y, z], translation)
    matrix[:3, :3] *= scale
    return matrix


def _notice_morphing(document: Document, owner: Fields) -> None:
    if (count := owner.length("weights")) and owner.array("weights", (count,)).any():
        document.notices.add("ignoring its morph targets")


def _drawn_primitives(document: Document, index: int) -> list[Fields]:
    mesh, drawn = document.item("meshes", index), []
    _notice_morphing(document, mesh)
    for primitive in mesh.items("primitives"):
        if primitive.choice("mode", range(_FAN + 1), _TRIANGLES) < _TRIANGLES:
            document.notices.add("skipping its points and lines")
        elif "POSITION" not in primitive.object("attributes"):
            document.notices.add("skipping a primitive that has no positions")
        else:
            drawn.append(primitive)
    return drawn


def _check_size(document: Document, primitives_and_uses: list[tuple[Fields, int]]) -> None:
    total = 0
    for primitive, uses in primitives_and_uses:
        vertices = document.count(primitive.object("attributes").integer("POSITION"))
        indices = document.count(primitive.integer("indices")) if "indices" in primitive else 0
        total += uses * max(vertices + indices, _ELEMENTS_PER_PRIMITIVE)
    if total > _ELEMENTS_PER_BYTE * (size := document.stored_bytes):
        raise ValueError(
            f"declares far more geometry, instances counted, than its {size} bytes hold"
        )


def _mesh(document: Document, surfaces: Surfaces, primitive: Fields) -> Mesh:
    attributes = primitive.object("attributes")
    count = document.count(attributes.integer("POSITION"))

    def attribute(name: str, *types: str) -> NDArray[np.float64]:
        if (own := document.count(index := attributes.integer(name))) != count:
            raise ValueError(f"has a primitive with {own} of {name} for its {count} vertices")
        return document.reals(index, *types)

    vertices = real_tensor(attribute("POSITION", "VEC3"), "vertex")
    indexed = "indices" in primitive
    corners = document.indices(primitive.integer("indices")) if indexed else np.arange(count)
    triangles = _assembled(corners, primitive.integer("mode", _TRIANGLES))

    material, alpha_mode, uv_name, uv_map = surfaces.get(
        primitive.integer("material") if "material" in primitive else None
    )
    colors = uv = None
    if "COLOR_0" in attributes:
        colors = displayed(attribute("COLOR_0", "VEC3", "VEC4"))
        if alpha_mode == "MASK" and (colors[:, 3:] < 1).any():
            document.notices.add("ignoring the alpha of vertex colours under a mask")
        colors = colors[:, : 4 if alpha_mode == "BLEND" else 3]
    if uv_name in attributes:
        mapped = attribute(uv_name, "VEC2") @ uv_map[:, :2].T + uv_map[:, 2]
        uv = real_tensor(mapped, "texture coordinate")
    elif material.texture is not None:
        document.notices.add(f"ignoring a texture on a mesh without {uv_name}")
        material = replace(material, texture=None)
    return Mesh(
        vertices,
        index_tensor(triangles, count, "vertex"),
        colors=colors,
        uv=uv,
        materials=(material,),
    )


def _assembled(corners: NDArray[Any], mode: int) -> NDArray[Any]:
    """[T, 3]. Every other triangle of a strip is turned, so that all wind alike."""
    if mode == _TRIANGLES:
        if len(corners) % 3:
            raise ValueError(f"has a list of triangles with {len(corners)} corners")
        return corners.reshape(-1, 3)
    i = np.arange(len(corners) - 2)
    rows = [i, i + 1 + i % 2, i + 2 - i % 2] if mode == _STRIP else [i + 1, i + 2, 0 * i]
    return corners[np.stack(rows, -1)]


def _placed(mesh: Mesh, matrix: Matrix) -> Mesh:
    """A transform that mirrors would turn the triangles inside out."""
    vertices = mesh.vertices.numpy() @ matrix[:3, :3].T + matrix[:3, 3]
    triangles = mesh.triangles.flip(1) if np.linalg.det(matrix) < 0 else mesh.triangles
    return replace(mesh, vertices=real_tensor(vertices, "placed vertex"), triangles=triangles)
