"""A mesh as GLB, with one primitive for each material.

trimesh's writer rounds factors and vertex colours to eight bits, and has no words for samplers.
"""

import json
import struct
from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from backlit.io.gltf_materials import CLAMP_TO_EDGE, EMISSIVE_STRENGTH, LINEAR, REPEAT, UNLIT
from backlit.io.textures import encode_png
from backlit.scene import Material, Mesh, face_normals, srgb_to_linear, vertex_normals
from backlit.scene.mesh import with_opacity

Json = dict[str, Any]
#: Values [M, C], and their rows [T, 3] at the corners.
Indexed = tuple[Tensor, Tensor]

_FLOAT, _UNSIGNED_INT = 5126, 5125
_ARRAY_BUFFER, _ELEMENT_ARRAY_BUFFER = 34962, 34963
_NAMED = {"nodes": "object", "meshes": "mesh", "materials": "material", "images": "texture"}

# In a smooth mesh, most corners' normals are within 25° of their triangles'.
_SMOOTH_COSINE = 0.9


def encode_glb(mesh: Mesh, placement: Tensor | None = None) -> bytes:
    """Vertices stay as they are, and their node moves them: by `placement`, or to their origin.

    The file says how, so that our reader can undo that.
    """
    if not len(mesh):
        raise ValueError("a GLB file needs at least one triangle")
    glb, normals = _Glb(), _normals(mesh)
    primitives = [glb.primitive(mesh, normals, *group) for group in triangles_by_material(mesh)]
    node: Json = {"mesh": glb.add("meshes", {"primitives": primitives})}
    extras: Json = {"backlit_version": 1}
    if placement is None and any(mesh.origin):
        placement = torch.eye(4, dtype=torch.float64)
        placement[:3, 3] = placement.new_tensor(mesh.origin)
    if placement is not None:
        node["matrix"] = placement.T.flatten().tolist()
        extras = {"backlit_version": 2, "matrix": node["matrix"], "origin": mesh.origin}
    return glb.encode(
        asset={"version": "2.0", "generator": "backlit", "extras": extras},
        scene=glb.add("scenes", {"nodes": [glb.add("nodes", node)]}),
    )


def stored_normals(mesh: Mesh) -> Indexed | None:
    """The mesh's own normals, unless it has none that still hold."""
    if mesh.stored_normals is None or not mesh._with_stored_normals(0).any():
        return None
    normals, rows = np.unique(
        mesh.corner_normals().flatten(0, 1).numpy(), return_inverse=True, axis=0
    )
    return torch.from_numpy(normals), torch.from_numpy(rows).view(-1, 3)


def _normals(mesh: Mesh) -> Indexed | None:
    """Its own, or else smooth ones. Viewers shade a mesh without any flat, which suits creases."""
    if (found := stored_normals(mesh)) is None:
        smooth = vertex_normals(mesh.vertices, mesh.triangles)
        cosines = smooth[mesh.triangles] @ face_normals(mesh.vertices, mesh.triangles)[..., None]
        if not cosines.nan_to_num(0).median() > _SMOOTH_COSINE:
            return None
        found = smooth, mesh.triangles
    # Each must have unit length, also where the faces round a vertex cancel.
    normals, rows = found
    is_unit = normals.norm(dim=-1, keepdim=True) > 0.999
    return normals.where(is_unit, normals.new_tensor([0, 1, 0])), rows


def triangles_by_material(mesh: Mesh) -> list[tuple[Material, Tensor]]:
    """The materials that are used, each with the numbers of its triangles."""
    if mesh.material_ids is None:
        return [(mesh.materials[0], torch.arange(len(mesh)))]
    ids, order = mesh.material_ids.sort(stable=True)
    used, counts = ids.unique_consecutive(return_counts=True)
    return list(zip((mesh.materials[i] for i in used), order.split(counts.tolist()), strict=True))


class _Glb:
    def __init__(self) -> None:
        self._lists: dict[str, list[Any]] = defaultdict(list)
        self._binary = bytearray()
        self._image = cache(self._add_image)

    def add(self, kind: str, entry: Json) -> int:
        index = len(self._lists[kind])
        name = {"name": f"{_NAMED[kind]}_{index}"} if kind in _NAMED else {}
        self._lists[kind].append(name | entry)
        return index

    def encode(self, **top: Any) -> bytes:
        self.add("buffers", {"byteLength": len(self._binary)})
        text = json.dumps(top | self._lists, separators=(",", ":"), allow_nan=False).encode()
        chunks = [(b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", bytes(self._binary))]
        if (size := 12 + sum(8 + len(data) for _, data in chunks)) >= 2**32:
            raise ValueError("a GLB file cannot hold more than 4 GB")
        body = (struct.pack("<I4s", len(data), kind) + data for kind, data in chunks)
        return b"".join([struct.pack("<4sII", b"glTF", 2, size), *body])

    def primitive(
        self, mesh: Mesh, normals: Indexed | None, material: Material, chosen: Tensor
    ) -> Json:
        sources = {"POSITION": (mesh.vertices, mesh.triangles)}
        if normals is not None:
            sources["NORMAL"] = normals
        if mesh.uv is not None:
            sources["TEXCOORD_0"] = mesh.uv, mesh._uv_rows
        if mesh.colors is not None:
            sources["COLOR_0"] = _linear(mesh.colors), mesh.triangles

        # glTF has one index for each corner, so a vertex is repeated for each uv and normal.
        distinct, triangles = mesh.triangles[chosen].unique(return_inverse=True)
        for values, rows in sources.values():
            if rows is not mesh.triangles:
                distinct, triangles = (triangles * len(values) + rows[chosen]).unique(
                    return_inverse=True
                )
        corners = triangles.new_empty(len(distinct))
        corners[triangles.flatten()] = torch.arange(triangles.numel())
        attributes = {
            name: values[rows[chosen].flatten()[corners]]
            for name, (values, rows) in sources.items()
        }
        indices = triangles.numpy().astype("<u4").ravel()
        layout = {"componentType": _UNSIGNED_INT, "type": "SCALAR"}
        return {
            "attributes": {name: self._attribute(values) for name, values in attributes.items()},
            "indices": self._accessor(indices, _ELEMENT_ARRAY_BUFFER, layout),
            "material": self.add("materials", self._material(material, attributes.get("COLOR_0"))),
        }

    def _material(self, material: Material, vertex_colors: Tensor | None) -> Json:
        shading = self._metallic_roughness(material)
        if material.color is not None:
            shading["baseColorFactor"] = with_opacity(_linear(material.color)).tolist()
        if material.texture is not None:
            shading["baseColorTexture"] = self._texture(material.texture, material)
        entry: Json = {"pbrMetallicRoughness": shading, "doubleSided": True}

        sources = [
            each for each in (material.color, material.texture, vertex_colors) if each is not None
        ]
        if material.alpha_mode == "mask":
            entry |= {"alphaMode": "MASK", "alphaCutoff": max(0.0, material.alpha_cutoff)}
        elif material.alpha_mode == "blend" and any((each[..., 3:] < 1).any() for each in sources):
            entry["alphaMode"] = "BLEND"

        if material.emission_texture is not None:
            entry["emissiveTexture"] = self._texture(material.emission_texture, material)
            entry["emissiveFactor"] = [1, 1, 1]
        if material.emission is not None:
            emission = srgb_to_linear(material.emission.double()).clamp(min=0)
            if (strength := float(emission.max())) > 1:
                self._extend(entry, EMISSIVE_STRENGTH, {"emissiveStrength": strength})
            entry["emissiveFactor"] = (emission / max(strength, 1)).tolist()
        if material.normal_texture is not None:
            slot = self._texture(material.normal_texture, material)
            entry["normalTexture"] = slot | {"scale": material.normal_scale}
        if material.occlusion_texture is not None:
            slot = self._texture(material.occlusion_texture.expand(-1, -1, 3), material)
            entry["occlusionTexture"] = slot | {"strength": material.occlusion_strength}
        if material.unlit:
            self._extend(entry, UNLIT, {})
        return entry

    def _metallic_roughness(self, material: Material) -> Json:
        """glTF keeps the two maps in one picture, as green and blue."""
        maps = material.roughness_texture, material.metallic_texture
        metallic = maps[1] is not None if material.metallic is None else material.metallic
        shading: Json = {"metallicFactor": min(max(float(metallic), 0), 1)}
        if material.roughness is not None:
            shading["roughnessFactor"] = min(max(float(material.roughness), 0), 1)
        if sizes := [each.shape[:2] for each in maps if each is not None]:
            size = [*map(max, zip(*sizes, strict=True))]
            planes = [torch.ones(1, 1) if each is None else each[..., 0] for each in (None, *maps)]
            texels = torch.stack(
                [interpolate(each[None, None], size, mode="bilinear")[0, 0] for each in planes], -1
            )
            shading["metallicRoughnessTexture"] = self._texture(texels, material)
        return shading

    def _extend(self, entry: Json, name: str, extension: Json) -> None:
        entry.setdefault("extensions", {})[name] = extension
        if name not in self._lists["extensionsUsed"]:
            self._lists["extensionsUsed"].append(name)

    def _texture(self, texels: Tensor, material: Material) -> Json:
        wrap = CLAMP_TO_EDGE if material.boundary == "clamp" else REPEAT
        sampler = {"wrapS": wrap, "wrapT": wrap} | (
            {} if material.mipmaps else {"minFilter": LINEAR}
        )
        texture = {"source": self._image(texels), "sampler": self.add("samplers", sampler)}
        return {"index": self.add("textures", texture)}

    def _add_image(self, texels: Tensor) -> int:
        view = self._view(encode_png(texels))
        return self.add("images", {"bufferView": view, "mimeType": "image/png"})

    def _attribute(self, values: Tensor) -> int:
        array = values.float().numpy().astype("<f4")
        layout = {"componentType": _FLOAT, "type": f"VEC{array.shape[1]}"}
        bounds = {"min": array.min(0).tolist(), "max": array.max(0).tolist()}
        return self._accessor(array, _ARRAY_BUFFER, layout | bounds)

    def _accessor(self, array: NDArray[np.number[Any]], target: int, layout: Json) -> int:
        view = self._view(array.tobytes(), target=target)
        return self.add("accessors", {"bufferView": view, "count": len(array), **layout})

    def _view(self, data: bytes, **more: int) -> int:
        view = {"buffer": 0, "byteOffset": len(self._binary), "byteLength": len(data), **more}
        self._binary += data + bytes(-len(data) % 4)
        return self.add("bufferViews", view)


def _linear(color: Tensor) -> Tensor:
    return torch.cat([srgb_to_linear(color[..., :3]), color[..., 3:]], -1).float().clamp(0, 1)
