"""Lens models: from points in a camera's frame to its image plane at unit focal length.

An ideal projection (perspective, equidistant fisheye or orthographic) is followed by OpenCV's
distortion polynomial for that kind of lens. The `camera_rays` operator is the inverse.
"""

from typing import Literal

import torch
from torch import Tensor

Projection = Literal["perspective", "fisheye", "orthographic"]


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
