"""Turning ellipsoids and Gaussians, with the colours that they show to each side."""

import math
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from backlit.scene.ellipsoids import Ellipsoids
from backlit.scene.gaussians import Gaussians
from backlit.torch._autograd import apply

_Blobs = TypeVar("_Blobs", bound=Ellipsoids | Gaussians)

# Far more directions than the 25 harmonics, so that any draw of them tells all apart.
_DIRECTIONS = 100


def turned(scene: _Blobs, rotation: Tensor) -> _Blobs:
    """The scene under a rotation [3, 3] of column vectors. Its `origin` turns too."""
    rotation = rotation.detach().cpu().double()
    mixing = _harmonics_rotation(rotation, scene.features.shape[1]).to(scene.features)
    x, y, z = (rotation @ rotation.new_tensor(scene.origin)).tolist()
    return replace(
        scene,
        means=scene.means @ rotation.T.to(scene.means),
        quats=scene.quats @ _quaternion_product(rotation).T.to(scene.quats),
        features=torch.einsum("jk,pkc->pjc", mixing, scene.features),
        origin=(x, y, z),
    )


def _quaternion_product(rotation: Tensor) -> Tensor:
    """[4, 4], which multiplies a quaternion from the left by that of the rotation."""
    # This is 4 q qᵀ. Its longest row is the most exact multiple of q.
    trace, axis = rotation.trace(), (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    outer = pad(rotation + rotation.T + (1 - trace) * torch.eye(3).to(rotation), (1, 0, 1, 0))
    outer[0, 0], outer[0, 1:], outer[1:, 0] = 1 + trace, axis, axis
    row = outer[outer.diagonal().argmax()]
    w, x, y, z = (row / row.norm()).tolist()
    return rotation.new_tensor([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])


def _harmonics_rotation(rotation: Tensor, count: int) -> Tensor:
    """[K, K], for coefficients. Turned harmonics are sums of the old, so this fit is exact."""
    generator = torch.Generator().manual_seed(0)
    directions = torch.randn(
        _DIRECTIONS, 3, generator=generator, dtype=rotation.dtype, device="cpu"
    )
    return _basis(directions @ rotation.T, count).pinverse() @ _basis(directions, count)


def _basis(directions: Tensor, count: int) -> Tensor:
    """[D, K], up to a factor: the colour that each coefficient alone shows along each direction."""
    alone = torch.eye(count).to(directions)[..., None].expand(-1, -1, 3)
    inputs = {"directions": directions[:, None].expand(-1, count, -1), "features": alone}
    options = {"degree": math.isqrt(count) - 1, "softplus": False}
    return apply("shade_ellipsoids", inputs, options)["shaded"][..., 0, 0]
