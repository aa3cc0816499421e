"""A mesh as OBJ with MTL, as PLY or as STL. Each function gives its files' contents by name."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from backlit.io.glb import stored_normals, triangles_by_material
from backlit.io.images import to_bytes
from backlit.io.ply import encode_ply
from backlit.io.stl import BINARY_FACET
from backlit.io.textures import encode_png
from backlit.scene import Material, Mesh, face_normals, linear_to_srgb, srgb_to_linear
from backlit.scene.mesh import with_opacity

Files = dict[str, bytes]


def obj_files(name: str, mesh: Mesh) -> Files:
    stem = _stem(name)
    files: Files = {}
    # Nine digits keep any float32, and map coordinates need more.
    columns, layout = _file_positions(mesh), " %.15g" * 3 if any(mesh.origin) else " %.9g" * 3
    if mesh.colors is not None:
        columns, layout = np.hstack([columns, mesh.colors[:, :3].clamp(0, 1)]), layout + " %.6g" * 3
    text, corners, corner = [_lines(f"v{layout}", columns)], mesh.triangles[..., None], " %d"
    if mesh.uv is not None:
        text.append(_lines("vt %.9g %.9g", _upward_uv(mesh.uv)))
        corners, corner = torch.stack([mesh.triangles, mesh._uv_rows], -1), " %d/%d"
    if (normals := stored_normals(mesh)) is not None:
        text.append(_lines("vn %.7g %.7g %.7g", normals[0].numpy()))
        corners = torch.cat([corners, normals[1][..., None]], -1)
        corner += "//%d" if mesh.uv is None else "/%d"

    library = []
    for i, (material, chosen) in enumerate(triangles_by_material(mesh)):
        library += [f"newmtl material_{i}", *_mtl(_flattened(material), f"{stem}_{i}", files), ""]
        faces = _lines("f" + corner * 3, corners[chosen].flatten(1).numpy() + 1)
        text.append(f"usemtl material_{i}\n{faces}")
    files[f"{stem}.mtl"] = os.fsencode("\n".join(library))
    return files | {name: os.fsencode("".join([f"mtllib {stem}.mtl\n", *text]))}


def ply_files(name: str, mesh: Mesh) -> Files:
    """In the layout that MeshLab reads and writes."""
    positions = _file_positions(mesh).astype(np.float64 if any(mesh.origin) else np.float32)
    vertex = dict(zip("xyz", positions.T, strict=True))
    if mesh.colors is not None:
        vertex |= _color_columns(mesh.colors)
    face: dict[str, NDArray[Any]] = {"vertex_indices": mesh.triangles.int().numpy()}
    ids = (
        torch.zeros(len(mesh), dtype=torch.int32)
        if mesh.material_ids is None
        else mesh.material_ids
    )
    materials, files = [*map(_flattened, mesh.materials)], {}
    colors = [torch.ones(3) if each.color is None else each.color for each in materials]

    if mesh.uv is not None:
        face["texcoord"] = _upward_uv(mesh.uv)[mesh._uv_rows].reshape(-1, 6).astype(np.float32)
    if any(each.texture is not None for each in materials):
        face["texnumber"] = ids.int().numpy()
        for i, (material, color) in enumerate(zip(materials, colors, strict=True)):
            texels = color[None, None] if material.texture is None else material.texture
            files[f"{_stem(name)}_{i}.png"] = encode_png(texels)
    elif any(each.color is not None for each in materials):
        face |= _color_columns(torch.stack([*map(with_opacity, colors)])[ids])
    comments = [f"TextureFile {each}" for each in files]
    return files | {name: encode_ply({"vertex": vertex, "face": face}, comments)}


def stl_files(name: str, mesh: Mesh) -> Files:
    facets = np.zeros(len(mesh), BINARY_FACET)
    facets["normal"] = face_normals(mesh.vertices, mesh.triangles).numpy()
    facets["corners"] = mesh.vertices[mesh.triangles].numpy()
    return {name: b"backlit".ljust(80) + len(mesh).to_bytes(4, "little") + facets.tobytes()}


def _flattened(material: Material) -> Material:
    """With factors multiplied into their textures, and the alpha mode applied to what results."""

    def product(texture: Tensor, factor: Tensor) -> Tensor:
        if not material.srgb:
            return texture * factor
        return linear_to_srgb(srgb_to_linear(texture) * srgb_to_linear(factor))

    def with_alpha_mode(color: Tensor, alpha: Tensor) -> Tensor:
        if material.alpha_mode == "mask":
            alpha = (alpha >= material.alpha_cutoff).to(alpha.dtype)
        is_opaque = material.alpha_mode == "opaque" or (alpha >= 1).all()
        return color if is_opaque else torch.cat([color, alpha], -1)

    if material.emission is not None and material.emission_texture is not None:
        glow = product(material.emission_texture, material.emission)
        material = replace(material, emission=None, emission_texture=glow)
    tint = torch.ones(4) if material.color is None else with_opacity(material.color)
    if material.texture is not None:
        texels = with_opacity(material.texture)
        texels = with_alpha_mode(product(texels[..., :3], tint[:3]), texels[..., 3:] * tint[3])
        return replace(material, color=None, texture=texels)
    if material.color is not None:
        return replace(material, color=with_alpha_mode(tint[:3], tint[3:]))
    return material


def _mtl(material: Material, stem: str, files: Files) -> list[str]:
    """The statements of a flattened material. Its pictures are added to `files`."""
    *color, opacity = (
        [1] * 4 if material.color is None else with_opacity(material.color).clamp(0, 1).tolist()
    )
    statements = ["Kd {:.7g} {:.7g} {:.7g}".format(*color), f"d {opacity:.7g}"]
    if material.emission is not None:
        statements.append("Ke {:.7g} {:.7g} {:.7g}".format(*material.emission.tolist()))
    options = "-clamp on " if material.boundary == "clamp" else ""
    start = "./" if stem.startswith(("-", "#")) else ""
    if material.texture is not None:
        files[f"{stem}.png"] = encode_png(material.texture)
        keywords = ["map_Kd", "map_d"][: material.texture.shape[-1] - 2]
        statements += [f"{keyword} {options}{start}{stem}.png" for keyword in keywords]
    if material.emission_texture is not None:
        files[f"{stem}_emission.png"] = encode_png(material.emission_texture)
        statements += ["Ke 1 1 1", f"map_Ke {options}{start}{stem}_emission.png"]
    return statements


def _stem(name: str) -> str:
    """For the files that go beside one, whose names it must hold within a line."""
    stem = name.rpartition(".")[0]
    if not stem.isprintable() or "\\" in stem or stem != " ".join(stem.split()):
        raise ValueError(
            "its name has spacing or characters with which it cannot name its textures"
        )
    return stem


def _file_positions(mesh: Mesh) -> NDArray[np.float64]:
    return np.asarray(mesh.vertices.double().numpy() + mesh.origin)


def _upward_uv(uv: Tensor) -> NDArray[np.float64]:
    return np.asarray(uv.double().numpy() * (1, -1) + (0, 1))


def _color_columns(colors: Tensor) -> dict[str, NDArray[Any]]:
    return dict(zip(("red", "green", "blue", "alpha"), to_bytes(colors).numpy().T, strict=False))


def _lines(layout: str, rows: NDArray[Any]) -> str:
    """One format of all rows at once takes a third of the time of `numpy.savetxt`."""
    return f"{layout}\n" * len(rows) % tuple(rows.ravel().tolist())
