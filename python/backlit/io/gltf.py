"""Reads glTF 2.0 and GLB: the default scene at rest, as one mesh.

trimesh's reader passes over sparse and normalised accessors, fans, skins, samplers and texture
transforms, and gives zeros for compressed geometry; hence this one.
"""

from collections import Counter
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from backlit.io.arrays import centered, index_tensor, real_tensor
from backlit.io.errors import blaming, warn
from backlit.io.fields import Fields
from backlit.io.files import read_bytes
from backlit.io.gltf_document import Document
from backlit.io.gltf_materials import Surfaces, displayed
from backlit.io.gltf_nodes import Matrix, Nodes, Use
from backlit.io.origin import ZERO, Origin
from backlit.io.textures import Textures
from backlit.scene import Mesh
from backlit.scene.material import TEXTURES

_TRIANGLES, _STRIP, _FAN = 4, 5, 6

# Instances multiply, so a few kilobytes can describe more than any memory holds. A file may come to
# so many vertices and indices for each of its bytes, where a primitive alone counts for some.
_ELEMENTS_PER_BYTE, _ELEMENTS_PER_PRIMITIVE = 256, 1024


def read_gltf(path: Path) -> Mesh:
    # What overflows is refused as it becomes a tensor.
    with blaming(path), np.errstate(all="ignore"):
        document = Document(path, read_bytes(path))
        root, origin = _own_frame(document)
        nodes = Nodes(document, root)
        uses = nodes.uses()
        primitives = {i: _drawn_primitives(document, i) for i in {use.mesh for use in uses}}
        _check_size(document, nodes, uses, primitives)

        read = cache(partial(_mesh, document, Surfaces(document, Textures(path))))
        parts = [
            _placed(read(each), _morphed(document, use, each), nodes.matrices(use, each))
            for use in uses
            for each in primitives[use.mesh]
        ]
        if not any(len(mesh) for mesh, _ in parts):
            raise ValueError("has no triangles")
        points, normals = np.concatenate([placed for _, placed in parts], 1)
        vertices, origin = centered(points, origin)
        if not vertices.isfinite().all():
            raise ValueError("has a placed vertex that is not finite")
    for notice in sorted(document.notices):
        warn(path, notice)
    mesh = replace(Mesh.join([mesh for mesh, _ in parts]), vertices=vertices, origin=origin)
    return mesh.with_normals(torch.from_numpy(normals)) if normals.any() else mesh


def _own_frame(document: Document) -> tuple[Matrix, Origin]:
    """From the file's world to the coordinates of a mesh that backlit wrote, and their origin."""
    asset = document.object("asset")
    extras = asset.object("extras") if asset.text("generator", "") == "backlit" else Fields({})
    if extras.choice("backlit_version", (1, 2), 1) == 1:
        return np.eye(4), ZERO
    x, y, z = extras.array("origin", (3,)).tolist()
    placement = extras.array("matrix", (16,)).reshape(4, 4).T
    return np.asarray(np.linalg.inv(placement), np.float64), (x, y, z)


def _drawn_primitives(document: Document, index: int) -> list[Fields]:
    drawn = []
    for primitive in document.item("meshes", index).items("primitives"):
        if primitive.choice("mode", range(_FAN + 1), _TRIANGLES) < _TRIANGLES:
            document.notices.add("skipping its points and lines")
        elif "POSITION" not in primitive.object("attributes"):
            document.notices.add("skipping a primitive that has no positions")
        else:
            drawn.append(primitive)
    return drawn


def _check_size(
    document: Document, nodes: Nodes, uses: list[Use], primitives: dict[int, list[Fields]]
) -> None:
    total = 0
    for (mesh, copies), count in Counter((use.mesh, nodes.copies(use)) for use in uses).items():
        for primitive in primitives[mesh]:
            vertices = document.count(primitive.object("attributes").integer("POSITION"))
            indices = document.count(primitive.integer("indices")) if "indices" in primitive else 0
            total += count * max(copies * max(vertices + indices, 16), _ELEMENTS_PER_PRIMITIVE)
    if total > _ELEMENTS_PER_BYTE * (size := document.stored_bytes):
        raise ValueError(
            f"declares far more geometry, instances counted, than its {size} bytes hold"
        )


def _mesh(document: Document, surfaces: Surfaces, primitive: Fields) -> Mesh:
    attributes = primitive.object("attributes")
    count = document.count(attributes.integer("POSITION"))
    attribute = partial(document.attribute, attributes)

    vertices = real_tensor(attribute("POSITION", count, "VEC3"), "vertex")
    indexed = "indices" in primitive
    corners = document.indices(primitive.integer("indices")) if indexed else np.arange(count)
    triangles = _assembled(corners, primitive.integer("mode", _TRIANGLES))

    material, uv_name, uv_map = surfaces.get(
        primitive.integer("material") if "material" in primitive else None
    )
    colors = uv = None
    if "COLOR_0" in attributes:
        colors = displayed(attribute("COLOR_0", count, "VEC3", "VEC4"))
        colors = colors[:, : 3 if material.alpha_mode == "opaque" else 4]
    if uv_name in attributes:
        mapped = attribute(uv_name, count, "VEC2") @ uv_map[:, :2].T + uv_map[:, 2]
        uv = real_tensor(mapped, "texture coordinate")
    elif material.is_textured:
        document.notices.add(f"ignoring a texture on a mesh without {uv_name}")
        emission = material.emission if material.emission_texture is None else None
        bare: dict[str, Any] = dict.fromkeys(TEXTURES)
        material = replace(material, emission=emission, **bare)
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


def _morphed(document: Document, use: Use, primitive: Fields) -> NDArray[np.float64]:
    """[2, V, 3]: the positions and the normals, which may be zero, each plus its morph targets.

    Those have the weights of the node, or of its mesh.
    """
    attributes = primitive.object("attributes")
    points = document.reals(attributes.integer("POSITION"), "VEC3")
    normals = np.zeros_like(points)
    if "NORMAL" in attributes:
        normals += document.attribute(attributes, "NORMAL", len(points), "VEC3")
    owner = use.node if use.node.length("weights") else document.item("meshes", use.mesh)
    weights = owner.array("weights", (owner.length("weights"),), default=())
    for weight, target in zip(weights, primitive.items("targets"), strict=False):
        for name, values in (("POSITION", points), ("NORMAL", normals)):
            if weight and name in target:
                values += weight * document.attribute(target, name, len(points), "VEC3")
    return np.stack([points, normals])


def _placed(mesh: Mesh, morphed: NDArray[Any], matrices: Matrix) -> tuple[Mesh, NDArray[Any]]:
    """All copies of a mesh, and their vertices and normals in the world, still in float64."""
    (points, normals), linear, copies = morphed, matrices[..., :3, :3], len(matrices)
    placed = np.einsum("ivab,vb->iva", linear, points) + matrices[..., :3, 3]
    cofactors = np.cross(np.roll(linear, -1, -2), np.roll(linear, -2, -2))
    turned = np.einsum("ivab,vb->iva", cofactors / np.linalg.det(linear)[..., None, None], normals)

    # A transform that mirrors would turn the triangles inside out.
    mirrors = torch.from_numpy(np.linalg.det(linear) < 0).expand(copies, len(points))
    own = mesh.triangles
    triangles = torch.where(mirrors[:, own[:, :1]], own.flip(1), own)
    triangles += len(points) * torch.arange(copies, dtype=own.dtype)[:, None, None]
    repeated = replace(
        mesh,
        vertices=mesh.vertices.repeat(copies, 1),
        triangles=triangles.flatten(0, 1),
        colors=None if mesh.colors is None else mesh.colors.repeat(copies, 1),
        uv=None if mesh.uv is None else mesh.uv.repeat(copies, 1),
    )
    return repeated, np.stack([placed, np.nan_to_num(turned)]).reshape(2, -1, 3)
