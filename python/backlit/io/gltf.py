"""Reads glTF 2.0 and GLB: the default scene at rest, as one mesh with its base colours.

trimesh's reader passes over sparse and normalised accessors, fans, samplers and texture
transforms, and gives zeros for compressed geometry; hence this one.
"""

import base64
import json
import math
import struct
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from trimesh.transformations import quaternion_matrix

from backlit.io.errors import FileWarning, blaming
from backlit.io.files import find
from backlit.io.images import decode, opened, read_texture
from backlit.io.polygons import index_tensor, real_tensor
from backlit.scene import Material, Mesh, linear_to_srgb

Json = dict[str, Any]

CLAMP_TO_EDGE, REPEAT, NEAREST, LINEAR = 33071, 10497, 9728, 9729
_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_HARMLESS = ("KHR_materials_", "KHR_lights_", "KHR_mesh_quantization", "KHR_texture_transform")


def read_gltf(path: Path) -> Mesh:
    with blaming(path):
        try:
            document = _Document(path)
            parts = list(document.instances())
        except AttributeError as error:
            raise ValueError(f"is not glTF: {error}") from error
        if not parts:
            raise ValueError("has no triangles")
    for notice in sorted(document.notices):
        warnings.warn(FileWarning(path, notice), stacklevel=3)
    return Mesh.join(parts)


def _chunks(data: bytes) -> Iterator[bytes]:
    """A GLB file's JSON, then its binary buffer."""
    if len(data) < 12 or struct.unpack_from("<I", data, 8)[0] > len(data):
        raise ValueError("is truncated: it is shorter than its header declares")
    version, length = struct.unpack_from("<II", data, 4)
    if version != 2:
        raise ValueError(f"is glTF version {version}; backlit reads version 2")
    offset = 12
    while offset + 8 <= length:
        start = offset + 8
        offset = start + struct.unpack_from("<I", data, offset)[0]
        if offset > length:
            raise ValueError("is truncated: a chunk runs past its end")
        yield data[start:offset]


class _Document:
    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        chunks = _chunks(data) if data.startswith(b"glTF") else iter([data])
        text, self._binary = next(chunks, b""), next(chunks, b"")
        self._path = path
        self._json: Json = json.loads(text)
        self.notices: set[str] = set()
        if not (version := str(self._json["asset"]["version"])).startswith("2"):
            raise ValueError(f"is glTF version {version}; backlit reads version 2")
        for extension in self._json.get("extensionsRequired", ()):
            if not extension.startswith(_HARMLESS):
                raise ValueError(f"needs the extension {extension}, which backlit cannot read")
        self._buffer, self._image = cache(self._read_buffer), cache(self._read_image)
        self._material, self._mesh = cache(self._read_material), cache(self._read_mesh)

    def instances(self) -> Iterator[Mesh]:
        """Every primitive of every node, in the world."""
        if not self._json.get("scenes"):
            for index in range(len(self._json.get("meshes", ()))):
                yield from self._mesh(index)
            return
        roots = self._item("scenes", self._json.get("scene", 0)).get("nodes", ())
        queue, seen = [(index, np.eye(4)) for index in roots], set()
        for index, parent in queue:
            if index in seen:
                raise ValueError(f"reaches node {index} twice: its nodes are not a tree")
            seen.add(index)
            node = self._item("nodes", index)
            matrix = parent @ _local_transform(node)
            queue += [(child, matrix) for child in node.get("children", ())]
            if "skin" in node:
                self.notices.add("showing its skinned meshes unposed")
            if "EXT_mesh_gpu_instancing" in node.get("extensions", ()):
                self.notices.add("showing one instance where EXT_mesh_gpu_instancing has many")
            for part in self._mesh(node["mesh"]) if "mesh" in node else ():
                if np.linalg.det(matrix) < 0:
                    part = replace(part, triangles=part.triangles.flip(1))
                yield part.transformed(real_tensor(matrix, "node transform"))

    def _item(self, kind: str, index: int) -> Json:
        if not 0 <= index < len(self._json.get(kind, ())):
            raise ValueError(f"refers to number {index} of its {kind}, which it lacks")
        return dict(self._json[kind][index])

    def _read_mesh(self, index: int) -> list[Mesh]:
        mesh = self._item("meshes", index)
        surfaces = [p for p in mesh["primitives"] if p.get("mode", _TRIANGLES) >= _TRIANGLES]
        if len(surfaces) < len(mesh["primitives"]):
            self.notices.add("skipping its points and lines")
        if any(mesh.get("weights", ())):
            self.notices.add("ignoring its morph targets")
        return [self._primitive(primitive) for primitive in surfaces]

    def _primitive(self, primitive: Json) -> Mesh:
        attributes = primitive["attributes"]
        vertices = real_tensor(self._accessor(attributes["POSITION"]), "vertex")
        indices = np.arange(len(vertices))
        if "indices" in primitive:
            indices = self._accessor(primitive["indices"])[:, 0]
        i = np.arange(len(indices) - 2)
        if (mode := primitive.get("mode")) == _STRIP:
            indices = indices[np.stack([i, i + 1 + i % 2, i + 2 - i % 2], -1)]
        elif mode == _FAN:
            indices = indices[np.stack([i + 1, i + 2, 0 * i], -1)]

        material, slot, channels = self._material(primitive.get("material"))
        colors = uv = None
        if "COLOR_0" in attributes:
            stored = self._accessor(attributes["COLOR_0"])[:, :channels]
            colors = _displayed(real_tensor(stored, "colour"))
        transform = slot.get("extensions", {}).get("KHR_texture_transform", {})
        name = f"TEXCOORD_{transform.get('texCoord', slot.get('texCoord', 0))}"
        if name in attributes:
            angle = transform.get("rotation", 0)
            turn = np.array(
                [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
            )
            scaled = self._accessor(attributes[name]) * transform.get("scale", 1)
            uv = real_tensor(scaled @ turn + transform.get("offset", 0), "texture coordinate")
        elif material.texture is not None:
            self.notices.add(f"ignoring a texture on a mesh without {name}")
            material = replace(material, texture=None)
        triangles = index_tensor(indices.reshape(-1, 3), len(vertices), "vertex")
        return Mesh(vertices, triangles, colors=colors, uv=uv, materials=(material,))

    def _read_material(self, index: int | None) -> tuple[Material, Json, int]:
        """The material, its reference to its texture, and 4 if opacity counts or else 3."""
        entry = {} if index is None else self._item("materials", index)
        shading = entry.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness")
        shading = entry.get("pbrMetallicRoughness") or shading or {}
        factor = shading.get("baseColorFactor", shading.get("diffuseFactor"))
        slot = shading.get("baseColorTexture", shading.get("diffuseTexture", {}))
        texture = self._item("textures", slot["index"]) if slot else {}
        image = self._image(texture["source"]) if "source" in texture else None
        sampler = self._item("samplers", texture["sampler"]) if "sampler" in texture else {}
        wraps = {sampler.get(axis, REPEAT) for axis in ("wrapS", "wrapT")}
        if wraps not in ({REPEAT}, {CLAMP_TO_EDGE}):
            self.notices.add("repeating a texture that is mirrored, or clamped on one axis")
        channels = 3 if entry.get("alphaMode", "OPAQUE") == "OPAQUE" else 4
        material = Material(
            color=None if factor is None else _displayed(real_tensor(factor, "colour"))[:channels],
            texture=None if image is None else image[..., :channels],
            boundary="clamp" if wraps == {CLAMP_TO_EDGE} else "wrap",
            mipmaps=sampler.get("minFilter") not in (NEAREST, LINEAR),
        )
        return material, slot, channels

    def _read_image(self, index: int) -> Tensor | None:
        image = self._item("images", index)
        if "uri" in image and not image["uri"].startswith("data:"):
            return read_texture(self._path, unquote(image["uri"]))
        data = self._bytes_at(image["uri"]) if "uri" in image else self._view(image["bufferView"])
        with opened(self._path, bytes(data)) as picture:
            return decode(picture)

    def _accessor(self, index: int) -> NDArray[Any]:
        accessor = self._item("accessors", index)
        dtype, width = np.dtype(_DTYPES[accessor["componentType"]]), _WIDTHS[accessor["type"]]
        values = self._array(accessor, accessor["count"], dtype, width)
        if sparse := accessor.get("sparse"):
            index_dtype = np.dtype(_DTYPES[sparse["indices"]["componentType"]])
            rows = self._array(sparse["indices"], sparse["count"], index_dtype, 1)[:, 0]
            values[rows] = self._array(sparse["values"], sparse["count"], dtype, width)
        if accessor.get("normalized") and dtype.kind != "f":
            return np.asarray(values / np.iinfo(dtype).max).clip(min=-1)
        return values

    def _array(self, place: Json, count: int, dtype: np.dtype[Any], width: int) -> NDArray[Any]:
        view, size = self._view(place["bufferView"]), width * dtype.itemsize
        stride = self._item("bufferViews", place["bufferView"]).get("byteStride") or size
        start = place.get("byteOffset", 0)
        if stride < size or start < 0 or start + (count - 1) * stride + size > len(view):
            raise ValueError(f"has an accessor that declares {count} elements, more than it holds")
        return np.ndarray((count, width), dtype, view, start, (stride, dtype.itemsize)).copy()

    def _view(self, index: int) -> memoryview:
        view = self._item("bufferViews", index)
        data, start = memoryview(self._buffer(view["buffer"])), view.get("byteOffset", 0)
        if not 0 <= start <= start + view["byteLength"] <= len(data):
            raise ValueError(f"is truncated: buffer view {index} runs past the end of its buffer")
        return data[start : start + view["byteLength"]]

    def _read_buffer(self, index: int) -> bytes:
        buffer = self._item("buffers", index)
        return self._bytes_at(buffer["uri"]) if "uri" in buffer else self._binary

    def _bytes_at(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        if (path := find(self._path.parent, unquote(uri))) is None:
            raise ValueError(f"its buffer {uri} is missing, or not a local file")
        return path.read_bytes()


def _local_transform(node: Json) -> NDArray[np.float64]:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    x, y, z, w = node.get("rotation", (0, 0, 0, 1))
    matrix = np.array(quaternion_matrix([w, x, y, z])) * [*node.get("scale", (1, 1, 1)), 1]
    matrix[:3, 3] = node.get("translation", 0)
    return np.asarray(matrix)


def _displayed(color: Tensor) -> Tensor:
    """glTF's factors and vertex colours are linear, but its textures and our colours are sRGB."""
    return torch.cat([linear_to_srgb(color[..., :3]), color[..., 3:]], -1)
