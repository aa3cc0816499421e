"""From rasterized pixels to the colour of the surface there."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

import backlit.torch as ops
from backlit.scene.geometry import face_normals, vertex_normals
from backlit.scene.lighting import Light
from backlit.scene.mesh import Material, Mesh, with_opacity

# Where the smooth normal leaves its triangle's by more than about 25°, the mesh has a crease.
_CREASE_COSINE = 0.9


def face_attributes(attributes: Tensor, raster: "ops.Raster") -> Tensor:
    """Attributes [T, ...] of the triangle in each pixel, [N, H, W, ...]; zero where it is empty."""
    table = torch.cat([attributes.new_zeros(1, *attributes.shape[1:]), attributes])
    ids = raster.triangle_id
    return table.index_select(0, ids.flatten() + 1).view(*ids.shape, *table.shape[1:])


def surface_color(mesh: Mesh, raster: "ops.Raster") -> Tensor:
    """Unlit colour and opacity [N, H, W, 4], not premultiplied. Empty pixels are arbitrary.

    Textures are mip-mapped if the raster has derivatives.
    """
    uv = uv_derivatives = None
    if mesh.uv is not None and mesh.is_textured:
        if raster.derivatives is None:
            uv = ops.interpolate(mesh.uv, raster, mesh._uv_rows)
        else:
            uv, uv_derivatives = ops.interpolate(mesh.uv, raster, mesh._uv_rows, derivatives=True)

    def textured(material: Material) -> Tensor:
        assert material.texture is not None
        assert uv is not None
        footprint = uv_derivatives if material.mipmaps else None
        texels = material.texture[None]
        return with_opacity(ops.texture(texels, uv, footprint, boundary=material.boundary))

    white = mesh.vertices.new_ones(4)
    tints = [white if each.color is None else with_opacity(each.color) for each in mesh.materials]
    factors = []
    if mesh.colors is not None:
        factors.append(ops.interpolate(with_opacity(mesh.colors), raster, mesh.triangles))
    if mesh.material_ids is None:
        (material,) = mesh.materials
        factors += [] if material.color is None else tints
        factors += [] if material.texture is None else [textured(material)]
    else:
        ids = face_attributes(mesh.material_ids, raster)
        color = torch.stack(tints)[ids]
        for index, material in enumerate(mesh.materials):
            if material.texture is not None:
                color = torch.where(ids[..., None] == index, color * textured(material), color)
        factors.append(color)

    color = factors[0] if factors else white
    for factor in factors[1:]:
        color = color * factor
    return color.expand(*raster.mask.shape, 4)


def surface_normals(mesh: Mesh, raster: "ops.Raster") -> Tensor:
    """Unit normals [N, H, W, 3] in the world: smooth, except that creases stay sharp."""
    flat = face_normals(mesh.vertices, mesh.triangles)
    smooth = vertex_normals(mesh.vertices, mesh.triangles)[mesh.triangles]
    agrees = (smooth * flat[:, None]).sum(-1, keepdim=True) > _CREASE_COSINE
    by_corner = torch.where(agrees, smooth, flat[:, None]).flatten(0, 1)
    corners = torch.arange(len(by_corner), dtype=torch.int32, device=flat.device).view(-1, 3)
    return normalize(ops.interpolate(by_corner, raster, corners), dim=-1)


def lit(color: Tensor, light: Light, normals: Tensor) -> Tensor:
    """Colour and opacity [..., 4] under a light, which leaves opacity alone."""
    return color * pad(light(normals).expand_as(normals), (0, 1), value=1.0)
