"""The operators on triangle meshes and their textures."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from backlit._operators import mesh, shade
from backlit._operators import texture as textures
from backlit._operators.texture import Mips
from backlit.jax._autodiff import apply

# The texture's shape stays static when its levels are passed into a jitted function.
jax.tree_util.register_pytree_node(
    Mips,
    lambda mips: ([mips.levels], mips.shape),
    lambda shape, leaves: Mips(next(iter(leaves)), shape),
)


class Raster(NamedTuple):
    """What `rasterize` finds at each pixel of [N, H, W]."""

    triangle_id: Array
    barycentrics: Array
    depth: Array
    mask: Array
    derivatives: Array | None = None


def rasterize(
    positions: Array,
    triangles: Array,
    resolution: Sequence[int],
    *,
    ranges: Array | None = None,
    cull_back_faces: bool = False,
    derivatives: bool = False,
) -> Raster:
    """Finds the nearest of `triangles` [T, 3] at each pixel, from `positions` in clip space."""
    options: dict[str, Any] = {"cull_back_faces": cull_back_faces, "derivatives": derivatives}
    return rasterize_layers(positions, triangles, resolution, 1, ranges=ranges, **options)[0]


def rasterize_layers(
    positions: Array,
    triangles: Array,
    resolution: Sequence[int],
    layers: int,
    *,
    ranges: Array | None = None,
    cull_back_faces: bool = False,
    derivatives: bool = False,
) -> list[Raster]:
    """Peels off `layers` surfaces, nearest first."""
    inputs = {"positions": positions, "triangles": triangles, "ranges": ranges}
    options = mesh.rasterize_options(
        resolution, derivatives=derivatives, cull_back_faces=cull_back_faces
    )
    return [Raster(*fields) for fields in mesh.rasterize_layers(apply, inputs, options, layers)]


def interpolate(
    attributes: Array | Sequence[Array],
    raster: Raster,
    triangles: Array,
    *,
    derivatives: bool = False,
) -> Any:
    """Blends `attributes` [V, C] into [N, H, W, C], with `derivatives` paired with [N, H, W, 2 C].

    A list of attributes gives a list of results.
    """
    return mesh.interpolate(apply, attributes, raster, triangles, derivatives)


def build_mips(texels: Array, *, max_level: int | None = None) -> Mips:
    """Mip levels for several calls of `texture` to share."""
    return textures.build_mips(apply, texels, max_level)


def texture(
    texels: Array,
    uv: Array,
    uv_derivatives: Array | None = None,
    *,
    level_bias: Array | None = None,
    mips: Mips | Sequence[Array] | None = None,
    filter: str = "auto",
    boundary: str = "wrap",
    max_level: int | None = None,
) -> Array:
    """Samples `texels` [M, Ht, Wt, C] at `uv` [N, H, W, 2], or a cube map at directions."""
    arguments = (texels, uv, uv_derivatives, level_bias, mips, filter, boundary, max_level)
    color: Array = textures.texture(apply, jnp.concatenate, *arguments)
    return color


def build_topology(triangles: Array) -> Array:
    """What lies across each edge of `triangles` [T, 3], for `antialias` to reuse. It is opaque."""
    return apply(mesh.BUILD_TOPOLOGY, {"triangles": triangles}, {})["topology"]


def antialias(
    color: Array | Sequence[Array],
    raster: Raster,
    positions: Array,
    triangles: Array,
    *,
    topology: Array | None = None,
) -> Any:
    """Blends `color` [N, H, W, C], or each of a list, across silhouettes and intersections."""
    return mesh.antialias(apply, color, raster, positions, triangles, topology)


class MeshImage(NamedTuple):
    """The antialiased colour [N, H, W, C] and mask [N, H, W], and z / w."""

    color: Array
    mask: Array
    depth: Array


def render_mesh(
    positions: Array,
    triangles: Array,
    resolution: Sequence[int],
    *,
    colors: Array | None = None,
    uv: Array | None = None,
    texels: Array | None = None,
    uv_triangles: Array | None = None,
    mips: Mips | Sequence[Array] | None = None,
    filter: str = "auto",
    boundary: str = "wrap",
    topology: Array | None = None,
    cull_back_faces: bool = False,
) -> MeshImage:
    """The other operators in one, for vertex `colors`, or for `uv` and `texels`."""
    images = shade.render_mesh(
        apply,
        jnp.concatenate,
        positions,
        triangles,
        resolution,
        colors=colors,
        uv=uv,
        texels=texels,
        uv_triangles=uv_triangles,
        mips=mips,
        filter=filter,
        boundary=boundary,
        topology=topology,
        cull_back_faces=cull_back_faces,
    )
    return MeshImage(*images)
