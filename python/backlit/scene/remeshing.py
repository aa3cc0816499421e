"""Turning a mesh into an asset: fewer triangles, and texture coordinates.

Triangles are neighbours where they share vertices, so weld a mesh from a file first. The work is
done on the CPU and has no gradients; results are on the device of the arguments.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from backlit.torch._autograd import apply


class Unwrapping(NamedTuple):
    """Texture coordinates, as a `Mesh` takes them."""

    #: [U, 2], from 0 to 1.
    uv: Tensor
    #: int32 [T, 3] rows of `uv`.
    uv_triangles: Tensor
    #: The (height, width) of the texture for which the charts are packed.
    resolution: tuple[int, int]
    #: int32 [T]: the chart of each triangle.
    charts: Tensor


def decimate(vertices: Tensor, triangles: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Vertices [V, 3] and triangles [T, 3] of nearly the same shape, with T at most `count`.

    The topology stays as it is: a manifold remains one, with all its parts, holes and handles. If
    those need more triangles than `count`, so does the result. There are no gradients.
    """
    found = _on_cpu("decimate", vertices, triangles, goal=count)
    used, kept = found["kept"][found["kept"][:, 0] >= 0].unique(return_inverse=True)
    return found["moved"][used].to(vertices), kept.to(triangles)


def unwrap(vertices: Tensor, triangles: Tensor, width: int = 1024, padding: int = 1) -> Unwrapping:
    """Cuts a mesh into large charts, flattens them with little stretch, and packs them.

    No two triangles overlap in the texture, and all charts have the same density of texels.
    There are no gradients.

    Args:
        width: that of the texture. Its height follows from the packing, and is about the same.
        padding: the texels that each chart has to itself, all round.
    """
    found = _on_cpu("unwrap", vertices, triangles, width=width, padding=padding)
    rows = found["uv_triangles"]
    return Unwrapping(
        found["uv"][: int(rows.max()) + 1 if len(rows) else 0].to(vertices),
        rows.to(vertices.device),
        (int(found["height"]), width),
        found["charts"].to(vertices.device),
    )


def _on_cpu(name: str, vertices: Tensor, triangles: Tensor, **options: Any) -> dict[str, Tensor]:
    if triangles.dtype == torch.int64:  # An index too great for 32 bits stays out of range.
        triangles = triangles.clamp(-1, torch.iinfo(torch.int32).max).int()
    inputs = {"vertices": vertices.detach().cpu().double(), "triangles": triangles.cpu()}
    return apply(name, inputs, options)
