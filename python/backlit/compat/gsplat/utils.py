"""The helper that other trainers take from `gsplat.utils`."""

import torch
from torch import Tensor

from backlit.compat._covariances import scaled_axes


def normalized_quat_to_rotmat(quat: Tensor) -> Tensor:
    """Rotation matrices [..., 3, 3] for unit quaternions [..., 4], as (w, x, y, z)."""
    return scaled_axes(quat, torch.ones_like(quat[..., 1:])).mT.contiguous()
