"""Writes a mesh as GLB through trimesh, one primitive for each material."""

from pathlib import Path
from typing import Any

import torch
import trimesh
from torch import Tensor
from trimesh.exchange.gltf import export_glb
from trimesh.visual import TextureVisuals
from trimesh.visual.material import PBRMaterial

from backlit.io.gltf_materials import CLAMP_TO_EDGE, LINEAR, REPEAT
from backlit.io.images import encode
from backlit.scene import Material, Mesh, srgb_to_linear
from backlit.scene.mesh import with_opacity

Json = dict[str, Any]


def write_glb(path: Path, mesh: Mesh) -> None:
    if not len(mesh):
        raise ValueError("a GLB file needs at least one triangle")
    mesh = mesh.detach().to("cpu")
    ids = (
        torch.zeros(len(mesh), dtype=torch.int64)
        if mesh.material_ids is None
        else mesh.material_ids
    )
    parts = [_part(mesh, ids == index, index) for index in ids.unique().tolist()]
    transparent = mesh.is_transparent

    def complete(tree: Json) -> None:
        """Adds what trimesh has no words for, or would round to eight bits."""
        tree["asset"] |= {"generator": "backlit", "extras": {"backlit_version": 1}}
        for entry in tree["materials"]:
            _complete_material(tree, entry, mesh.materials[int(entry["name"])], transparent)
        for attributes in (p["attributes"] for each in tree["meshes"] for p in each["primitives"]):
            if "_COLOR_0" in attributes:
                attributes["COLOR_0"] = attributes.pop("_COLOR_0")

    path.write_bytes(
        export_glb(trimesh.Scene(parts), include_normals=False, tree_postprocessor=complete)
    )


def _part(mesh: Mesh, chosen: Tensor, material_id: int) -> trimesh.Trimesh:
    # glTF has one index for each corner, so a vertex is repeated for each of its uv.
    uv_count = len(mesh.vertices if mesh.uv is None else mesh.uv)
    uv_rows = mesh.triangles if mesh.uv is None else mesh._uv_rows
    pairs = mesh.triangles[chosen].long() * uv_count + uv_rows[chosen]
    pairs, triangles = pairs.unique(return_inverse=True)
    vertices = pairs // uv_count

    texture = mesh.materials[material_id].texture
    material = PBRMaterial(
        name=str(material_id),
        baseColorTexture=None if texture is None else encode(texture),
        metallicFactor=0.0,
        doubleSided=True,
    )
    # trimesh's v runs upwards.
    uv = None if mesh.uv is None else mesh.uv[pairs % uv_count].double().numpy() * [1, -1] + [0, 1]
    return trimesh.Trimesh(
        mesh.vertices[vertices].numpy(),
        triangles.numpy(),
        visual=TextureVisuals(uv=uv, material=material),
        vertex_attributes={}
        if mesh.colors is None
        else {"COLOR_0": _linear(mesh.colors[vertices]).numpy()},
        process=False,
    )


def _complete_material(tree: Json, entry: Json, material: Material, transparent: bool) -> None:
    shading = entry["pbrMetallicRoughness"]
    if material.color is not None:
        shading["baseColorFactor"] = with_opacity(_linear(material.color)).tolist()
    if transparent:
        entry["alphaMode"] = "BLEND"
    if material.texture is not None:
        wrap = CLAMP_TO_EDGE if material.boundary == "clamp" else REPEAT
        sampler = {"wrapS": wrap, "wrapT": wrap} | (
            {} if material.mipmaps else {"minFilter": LINEAR}
        )
        tree.setdefault("samplers", []).append(sampler)
        tree["textures"][shading["baseColorTexture"]["index"]]["sampler"] = (
            len(tree["samplers"]) - 1
        )
        # A texture is shown as it is: one that was fitted has the photos' lighting in it.
        entry["extensions"] = {"KHR_materials_unlit": {}}
        tree["extensionsUsed"] = ["KHR_materials_unlit"]


def _linear(color: Tensor) -> Tensor:
    return torch.cat([srgb_to_linear(color[..., :3]), color[..., 3:]], -1).float().clamp(0, 1)
