"""Rotations and covariances of Gaussians, as both splatting drop-ins hand them round."""

import torch
from torch import Tensor


def rotate(quats: Tensor, vectors: Tensor) -> Tensor:
    """By (w, x, y, z), which is not normalised: only a unit quaternion keeps lengths."""
    w, u = quats.split([1, 3], -1)
    change: Tensor = torch.linalg.cross(u, torch.linalg.cross(u, vectors) + w * vectors)
    return vectors.add(change, alpha=2)


def scaled_axes(quats: Tensor, scales: Tensor) -> Tensor:
    """The columns of R diag(s), as rows [..., 3, 3]."""
    return rotate(quats[..., None, :], torch.diag_embed(scales))


def covariances(quats: Tensor, scales: Tensor) -> Tensor:
    """R diag(s²) Rᵀ, without a matrix product, which autocast and TF32 would round."""
    axes = scaled_axes(quats, scales)
    return (axes[..., :, None] * axes[..., None, :]).sum(-3)


def pack_symmetric(matrices: Tensor) -> Tensor:
    """[..., 6], as xx, xy, xz, yy, yz, zz."""
    return torch.cat([matrices[..., row, row:] for row in range(3)], -1)


def unpack_symmetric(packed: Tensor) -> Tensor:
    xx, xy, xz, yy, yz, zz = packed.unbind(-1)
    return torch.stack([xx, xy, xz, xy, yy, yz, xz, yz, zz], -1).view(*xx.shape, 3, 3)
