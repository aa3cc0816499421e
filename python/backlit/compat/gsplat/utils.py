"""The helper that other trainers take from `gsplat.utils`."""

from torch import Tensor

from backlit.compat._covariances import rotation_matrices


def normalized_quat_to_rotmat(quat: Tensor) -> Tensor:
    """Rotation matrices [..., 3, 3] for unit quaternions [..., 4], as (w, x, y, z)."""
    return rotation_matrices(quat)
