"""Texture lookups."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from backlit._operators import texture as operators
from backlit._operators.texture import Mips
from backlit.torch._autograd import apply

Filter = Literal["auto", "nearest", "linear", "linear-mipmap-nearest", "linear-mipmap-linear"]
Boundary = Literal["wrap", "clamp", "zero", "cube"]


def build_mips(texels: Tensor, *, max_level: int | None = None) -> Mips:
    """Mip levels for several calls of `texture` to share.

    Each level has half the rows and columns of the one before, rounded down, and holds its
    area-weighted means. The levels keep no link to autograd: `texture` sends their gradient to the
    texels that it is given.

    Args:
        texels: [M, Ht, Wt, C] of any size, or a cube map [M, 6, Wt, Wt, C].
        max_level: Stop at this level rather than at 1 x 1.
    """
    return operators.build_mips(apply, texels, max_level)


def texture(
    texels: Tensor,
    uv: Tensor,
    uv_derivatives: Tensor | None = None,
    *,
    level_bias: Tensor | None = None,
    mips: Mips | Sequence[Tensor] | None = None,
    filter: Filter = "auto",
    boundary: Boundary = "wrap",
    max_level: int | None = None,
) -> Tensor:
    """Samples a texture into an image [N, H, W, C].

    Texel [i, j] has its centre at uv = ((j + 0.5) / Wt, (i + 0.5) / Ht). Every tensor gets a
    gradient.

    Args:
        texels: [M, Ht, Wt, C], or [M, 6, Wt, Wt, C] for the boundary "cube". M is 1 or N. Beside
            float32 coordinates they may have 16 bits.
        uv: [N, H, W, 2], or directions [N, H, W, 3] for a cube map.
        uv_derivatives: [N, H, W, 4] or [N, H, W, 6], as `interpolate` gives them. The level of
            detail is log2 of the long axis of the pixel's footprint.
        level_bias: [N, H, W], added to the level of detail.
        mips: From `build_mips`, or a list of your own levels from 1 on, each with its own
            gradient. Left out, they are built when the filter needs them.
        filter: "auto" is "linear-mipmap-linear" if there are derivatives or a bias, else "linear".
        boundary: How the texture goes on past its sides.
        max_level: The last level to build.
    """
    color: Tensor = operators.texture(
        apply, torch.cat, texels, uv, uv_derivatives, level_bias, mips, filter, boundary, max_level
    )
    return color
