"""From a mesh to an image in one call."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from backlit._operators import shade
from backlit._operators.texture import Mips
from backlit.torch._autograd import apply
from backlit.torch._texture import Filter


class MeshImage(NamedTuple):
    """All three are zero where nothing is."""

    #: [N, H, W, C], antialiased, and so premultiplied by the mask.
    color: Tensor
    #: [N, H, W]: the antialiased coverage.
    mask: Tensor
    #: [N, H, W]: z / w at the pixel's centre.
    depth: Tensor


def render_mesh(
    positions: Tensor,
    triangles: Tensor,
    resolution: Sequence[int],
    *,
    colors: Tensor | None = None,
    uv: Tensor | None = None,
    texels: Tensor | None = None,
    uv_triangles: Tensor | None = None,
    mips: Mips | Sequence[Tensor] | None = None,
    filter: Filter = "auto",
    boundary: Literal["wrap", "clamp", "zero"] = "wrap",
    topology: Tensor | None = None,
    cull_back_faces: bool = False,
) -> MeshImage:
    """`rasterize`, `interpolate`, `texture` and `antialias`, without the images between them.

    Values and gradients are those of that chain. Give either `colors`, or `uv` and `texels`.

    Args:
        positions: [N, V, 4] in clip space, or [V, 4] for one image.
        triangles: [T, 3].
        resolution: (H, W).
        colors: [V, C], [1, V, C] or [N, V, C].
        uv: [U, 2], [1, U, 2] or [N, U, 2].
        texels: [M, Ht, Wt, C], where M is 1 or N.
        uv_triangles: [T, 3] rows of `uv`, if they are not those of `positions`.
        mips: As for `texture`.
        filter: As for `texture`; "auto" is "linear-mipmap-linear".
        boundary: As for `texture`.
        topology: `build_topology(triangles)`, to save building it on every call.
        cull_back_faces: As for `rasterize`.
    """
    images = shade.render_mesh(
        apply,
        torch.cat,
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
