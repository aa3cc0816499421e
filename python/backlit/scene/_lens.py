"""Lens models: between points in a camera's frame and its image plane at unit focal length.

An ideal projection (perspective, equidistant fisheye or orthographic) is followed by OpenCV's
distortion polynomial for that kind of lens.
"""

from typing import Literal

import torch
from torch import Tensor

Projection = Literal["perspective", "fisheye", "orthographic"]

# Newton's method doubles the digits each time; the corners of an action camera need five rounds.
_NEWTON_ROUNDS = 8


def project(points: Tensor, projection: Projection) -> Tensor:
    """Ideal plane coordinates [..., 2] of points [..., 3]."""
    xy, z = points[..., :2], points[..., 2:]
    if projection == "orthographic":
        return xy
    if projection == "perspective":
        return xy / z
    # The floor keeps the quotient and its gradient finite on the optical axis.
    off_axis = xy.square().sum(-1, keepdim=True).clamp(min=1e-20).sqrt()
    return xy * torch.atan2(off_axis, z) / off_axis


def unproject(plane: Tensor, projection: Projection) -> tuple[Tensor, Tensor]:
    """Origins and unit directions [..., 3] of the rays through ideal plane coordinates [..., 2]."""
    zero = torch.zeros_like(plane[..., :1])
    if projection == "orthographic":
        return torch.cat([plane, zero], -1), torch.cat([zero, zero, zero + 1], -1)
    if projection == "perspective":
        directions = torch.nn.functional.normalize(torch.cat([plane, zero + 1], -1), dim=-1)
    else:
        angle = plane.norm(dim=-1, keepdim=True)
        directions = torch.cat([plane * torch.sinc(angle / torch.pi), angle.cos()], -1)
    return zero.expand_as(directions), directions


def distort(plane: Tensor, coefficients: Tensor, projection: Projection) -> Tensor:
    """Where the lens puts ideal coordinates [N, P, 2], given its coefficients [N, 4 or 8]."""
    r2 = plane.square().sum(-1, keepdim=True)
    k = coefficients[:, None, :, None].unbind(2)

    def series(*terms: Tensor) -> Tensor:
        """1 + terms[0] r² + terms[1] r⁴ + ..."""
        total = terms[-1] * r2
        for term in terms[-2::-1]:
            total = (total + term) * r2
        return 1 + total

    if projection == "fisheye":
        return plane * series(*k)
    radial = series(k[0], k[1]) if len(k) == 4 else series(k[0], k[1], k[4]) / series(*k[5:])
    p = torch.cat([k[3], k[2]], -1)
    return plane * (radial + 2 * (p * plane).sum(-1, keepdim=True)) + p * r2


def undistort(distorted: Tensor, coefficients: Tensor, projection: Projection) -> Tensor:
    """The inverse of `distort`, by Newton's method.

    Only the last round is recorded: at the root, its derivative is that of the implicit function.
    """
    # The step of central differences that balances truncation against rounding.
    h = torch.finfo(distorted.dtype).eps ** (1 / 3)
    nudges = h * torch.eye(2, dtype=distorted.dtype, device=distorted.device)

    def improved(plane: Tensor) -> Tensor:
        with torch.no_grad():
            (a, c), (b, d) = (
                (
                    distort(plane + nudge, coefficients, projection)
                    - distort(plane - nudge, coefficients, projection)
                ).unbind(-1)
                for nudge in nudges
            )
        x, y = (distort(plane, coefficients, projection) - distorted).unbind(-1)
        step = torch.stack([d * x - b * y, a * y - c * x], -1)
        return plane - step * (2 * h / (a * d - b * c))[..., None]

    with torch.no_grad():
        plane = distorted
        for _ in range(_NEWTON_ROUNDS - 1):
            plane = improved(plane)
    return improved(plane)
