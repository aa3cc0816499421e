"""Diffuse lighting from lamps, spherical harmonics and environment maps.

Each gives irradiance over π: the factor by which a matte surface's colour is multiplied.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

import backlit.torch as ops
from backlit.scene.environment import solid_angles, texel_directions

#: Takes unit normals [N, H, W, 3] in the world, and gives the factor [N, H, W, 3 or 1] on colour.
Light = Callable[[Tensor], Tensor]

# What the clamped cosine keeps of each band (Ramamoorthi and Hanrahan 2001), over π.
_COSINE_LOBE = (1.0, *[2 / 3] * 3, *[1 / 4] * 5)

# A key light, a fill and a rim. No normal gets more than 0.95 from them and the ambient together.
_LAMP_DIRECTIONS = ((0.4, 0.8, 0.6), (-0.9, 0.1, 0.3), (0.3, -0.4, -0.9))
_LAMP_STRENGTHS = ((0.62,), (0.25,), (0.3,))
_AMBIENT = 0.3


def lambert(normals: Tensor, directions: Tensor, colors: Tensor | None = None) -> Tensor:
    """Light [..., C] on unit normals [..., 3] from distant lamps.

    Args:
        directions: [3] or [..., L, 3], towards the lamps, of any length. Its leading axes, and
            those of `colors`, go with the first axes of the normals.
        colors: [C] or [..., L, C]; by default one channel of strength 1.
    """
    cosines = _product(normals, normalize(torch.atleast_2d(directions), dim=-1).mT).clamp(min=0)
    if colors is None:
        return cosines.sum(-1, keepdim=True)
    return _product(cosines, colors.expand(*colors.shape[:-2], cosines.shape[-1], -1))


def studio_light(normals: Tensor) -> Tensor:
    """Light [..., 1] on unit normals [..., 3] from three lamps that are fixed in the world."""
    directions, strengths = map(normals.new_tensor, (_LAMP_DIRECTIONS, _LAMP_STRENGTHS))
    return _AMBIENT + lambert(normals, directions, strengths)


def harmonic_light(normals: Tensor, coefficients: Tensor) -> Tensor:
    """Light [..., C] on unit normals [..., 3] from the harmonics [..., 9, C] of radiance.

    Their leading axes go with the first axes of the normals.
    """
    lobe = coefficients.new_tensor(_COSINE_LOBE)[:, None]
    return _product(_harmonics(normals), coefficients * lobe)


def environment_harmonics(environment: Tensor) -> Tensor:
    """The first nine harmonics [..., 9, C] of equirectangular maps [..., H, W, C] of radiance."""
    size = environment.shape[-3:-1]
    basis = _harmonics(texel_directions(*size)) * solid_angles(*size)[:, None, None]
    return torch.einsum("hwk,...hwc->...kc", basis.to(environment), environment)


def sample_environment(environment: Tensor, directions: Tensor) -> Tensor:
    """An equirectangular map [H, W, C] in directions [..., 3], as [..., C].

    The map's top is +y and its middle -z, with +x to the right of that. Leading axes of the map go
    with the first axes of the directions.
    """
    x, y, z = directions.unbind(-1)
    # The floor keeps gradients finite at the poles and for the zero directions of empty pixels.
    on_axis = x * x + z * z < 1e-12
    x, z = x.masked_fill(on_axis, 0), z.masked_fill(on_axis, -1e-6)
    u = torch.atan2(x, -z) / (2 * math.pi) + 0.5
    v = torch.atan2(torch.hypot(x, z), y) / math.pi
    maps, half_row = environment.reshape(-1, *environment.shape[-3:]), 0.5 / environment.shape[-3]
    uv = torch.stack([u, v.clamp(half_row, 1 - half_row)], -1)
    # Pictures keep their rows, in which neighbours share texels.
    row = uv.shape[-2] if uv.ndim > environment.ndim - 1 and uv.numel() else 1
    return ops.texture(maps, uv.view(len(maps), -1, row, 2)).view(*u.shape, maps.shape[-1])


def _product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, which autocast would cut to 16 bits: too few for smooth shading.

    Unlike there, the leading axes of `right` go with the first ones of `left`.
    """
    rows = left.reshape(*left.shape[: right.ndim - 2], -1, left.shape[-1])
    with torch.autocast(left.device.type, enabled=False):
        return (rows @ right.to(left.dtype)).view(*left.shape[:-1], right.shape[-1])


def _harmonics(directions: Tensor) -> Tensor:
    """The real basis to degree 2, with the order and signs that ellipsoids use."""
    x, y, z = directions.unbind(-1)
    terms = (
        (1 / 4, torch.ones_like(x)),
        *((3 / 4, each) for each in (-y, z, -x)),
        *((15 / 4, each) for each in (x * y, -y * z)),
        (5 / 16, 3 * z * z - 1),
        (15 / 4, -x * z),
        (15 / 16, x * x - y * y),
    )
    return torch.stack([math.sqrt(weight / math.pi) * term for weight, term in terms], -1)
