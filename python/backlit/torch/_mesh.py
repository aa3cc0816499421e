"""The operators on triangle meshes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, overload

from torch import Tensor

from backlit._operators import mesh
from backlit.torch._autograd import apply

_Tensors = list[Tensor] | tuple[Tensor, ...]


class Raster(NamedTuple):
    """What `rasterize` finds at each pixel. Real values are zero where nothing is."""

    #: int32 [N, H, W]: a row of `triangles`, or -1.
    triangle_id: Tensor
    #: [N, H, W, 2]: (u, v), the perspective-correct weights of the first and second vertex.
    barycentrics: Tensor
    #: [N, H, W]: z / w, from -1 at the near plane to 1 at the far one.
    depth: Tensor
    #: bool [N, H, W]: whether a triangle covers the pixel's centre.
    mask: Tensor
    #: [N, H, W, 4]: (du/dX, du/dY, dv/dX, dv/dY) per pixel, if they were asked for.
    derivatives: Tensor | None = None


def rasterize(
    positions: Tensor,
    triangles: Tensor,
    resolution: Sequence[int],
    *,
    ranges: Tensor | None = None,
    cull_back_faces: bool = False,
    derivatives: bool = False,
) -> Raster:
    """Finds the nearest triangle at each pixel's centre. Row 0 is at y / w = -1.

    The barycentrics, the depth and the derivatives carry gradients to `positions`. Which triangle
    a pixel gets does not: that is the job of `antialias`.

    Args:
        positions: [N, V, 4] in clip space, or [V, 4] for one image or for all of `ranges`.
        triangles: [T, 3], int32 or int64. Those with a bad index or a position that is not finite
            are not drawn.
        resolution: (H, W).
        ranges: [N, 2] integers. Image n shows `ranges[n, 1]` triangles from `ranges[n, 0]` on.
        cull_back_faces: Leave out triangles that run clockwise when x points right and y up.
        derivatives: Also give the barycentrics' pixel derivatives, which mipmapping needs.
    """
    return rasterize_layers(
        positions,
        triangles,
        resolution,
        1,
        ranges=ranges,
        cull_back_faces=cull_back_faces,
        derivatives=derivatives,
    )[0]


def rasterize_layers(
    positions: Tensor,
    triangles: Tensor,
    resolution: Sequence[int],
    layers: int,
    *,
    ranges: Tensor | None = None,
    cull_back_faces: bool = False,
    derivatives: bool = False,
) -> list[Raster]:
    """Peels off `layers` surfaces, nearest first. The other arguments are those of `rasterize`.

    Each layer lies strictly behind the one before, so of several surfaces at one depth only one
    appears.
    """
    if isinstance(ranges, Tensor) and isinstance(positions, Tensor):
        ranges = ranges.to(positions.device)
    inputs = {"positions": positions, "triangles": triangles, "ranges": ranges}
    options = mesh.rasterize_options(
        resolution, derivatives=derivatives, cull_back_faces=cull_back_faces
    )
    return [Raster(*fields) for fields in mesh.rasterize_layers(apply, inputs, options, layers)]


@overload
def interpolate(
    attributes: Tensor, raster: Raster, triangles: Tensor, *, derivatives: Literal[False] = False
) -> Tensor: ...
@overload
def interpolate(
    attributes: Tensor, raster: Raster, triangles: Tensor, *, derivatives: Literal[True]
) -> tuple[Tensor, Tensor]: ...
@overload
def interpolate(
    attributes: _Tensors, raster: Raster, triangles: Tensor, *, derivatives: Literal[False] = False
) -> list[Tensor]: ...
@overload
def interpolate(
    attributes: _Tensors, raster: Raster, triangles: Tensor, *, derivatives: Literal[True]
) -> list[tuple[Tensor, Tensor]]: ...
def interpolate(
    attributes: Tensor | _Tensors, raster: Raster, triangles: Tensor, *, derivatives: bool = False
) -> object:
    """Blends vertex attributes into an image [N, H, W, C], which is zero where nothing is.

    Gradients go to the attributes, and through the raster to the positions.

    Args:
        attributes: [V, C], [1, V, C] or [N, V, C]; beside a float32 raster they may have 16 bits.
            A list of them shares one lookup, and gives a list of results.
        raster: From `rasterize`, as it is or edited.
        triangles: [T, 3] rows of `attributes`. They may differ from the indices that were
            rasterized, as those of texture coordinates do, as long as the rows correspond.
        derivatives: Return (image, [N, H, W, 2 C]), the latter with (d/dX, d/dY) of each channel.
    """
    return mesh.interpolate(apply, attributes, raster, triangles, derivatives)


def build_topology(triangles: Tensor) -> Tensor:
    """What lies across each edge of `triangles` [T, 3], for `antialias` to reuse.

    The result is opaque. Neighbours are found by index, not by position.
    """
    topology: Tensor = apply(mesh.BUILD_TOPOLOGY, {"triangles": triangles}, {})["topology"]
    return topology


@overload
def antialias(
    color: Tensor,
    raster: Raster,
    positions: Tensor,
    triangles: Tensor,
    *,
    topology: Tensor | None = None,
) -> Tensor: ...
@overload
def antialias(
    color: _Tensors,
    raster: Raster,
    positions: Tensor,
    triangles: Tensor,
    *,
    topology: Tensor | None = None,
) -> list[Tensor]: ...
def antialias(
    color: Tensor | _Tensors,
    raster: Raster,
    positions: Tensor,
    triangles: Tensor,
    *,
    topology: Tensor | None = None,
) -> object:
    """Blends pixels across silhouettes and intersections, which makes visibility differentiable.

    Gradients go to `color` and `positions`.

    Args:
        color: [N, H, W, C]. A list of images shares one search for the edges, and gives a list.
        raster: From `rasterize`, or one of `rasterize_layers`.
        positions: [N, V, 4] or [V, 4], as they were rasterized.
        triangles: [T, 3], as they were rasterized.
        topology: `build_topology(triangles)`, to save building it on every call.
    """
    return mesh.antialias(apply, color, raster, positions, triangles, topology)
