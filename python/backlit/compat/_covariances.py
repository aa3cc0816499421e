"""Rotations and covariances of Gaussians, as both splatting drop-ins hand them round."""

import torch
from torch import Tensor


def rotation_matrices(quats: Tensor) -> Tensor:
    """[..., 3, 3] for (w, x, y, z). It does not normalise: only unit quaternions give rotations."""
    w, x, y, z = quats.unbind(-1)
    rows = (
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )
    return torch.stack([entry for row in rows for entry in row], -1).unflatten(-1, (3, 3))


def covariances(rotations: Tensor, scales: Tensor) -> Tensor:
    """R diag(s²) Rᵀ, without a matrix product, which autocast and TF32 would round."""
    axes = rotations * scales[..., None, :]
    return (axes[..., :, None, :] * axes[..., None, :, :]).sum(-1)


def pack_symmetric(matrices: Tensor) -> Tensor:
    """[..., 6], as xx, xy, xz, yy, yz, zz."""
    return torch.cat([matrices[..., row, row:] for row in range(3)], -1)


def unpack_symmetric(packed: Tensor) -> Tensor:
    xx, xy, xz, yy, yz, zz = packed.unbind(-1)
    return torch.stack([xx, xy, xz, xy, yy, yz, xz, yz, zz], -1).unflatten(-1, (3, 3))
