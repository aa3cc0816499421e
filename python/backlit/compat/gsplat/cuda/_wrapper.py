"""gsplat's small operators."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from backlit._core import ArgumentError
from backlit.compat._covariances import covariances, pack_symmetric
from backlit.compat._harmonics import sum_harmonics


def spherical_harmonics(
    degrees_to_use: int, dirs: Tensor, coeffs: Tensor, masks: Tensor | None = None
) -> Tensor:
    """The sum [..., 3] of harmonics with `coeffs` [..., K, 3], along `dirs` [..., 3] of any length.

    Nothing is added or clamped. Where `masks` [...] is False, the sum and its gradients are zero.
    """
    batch = dirs.shape[:-1]
    if dirs.shape[-1:] != (3,) or coeffs.shape[:-2] != batch or coeffs.shape[-1:] != (3,):
        raise ArgumentError(
            "spherical_harmonics: `dirs` and `coeffs` must be [..., 3] and [..., K, 3], but are "
            f"{list(dirs.shape)} and {list(coeffs.shape)}"
        )
    if masks is not None and masks.shape != batch:
        raise ArgumentError(
            f"spherical_harmonics: `masks` must be {list(batch)}, but is {list(masks.shape)}"
        )
    rows = coeffs.reshape(batch.numel(), *coeffs.shape[-2:])
    sums = sum_harmonics("spherical_harmonics", dirs.reshape(1, -1, 3), rows, degrees_to_use)
    sums = sums.view(dirs.shape)
    return sums if masks is None else torch.where(masks[..., None], sums, 0)


def quat_scale_to_covar_preci(
    quats: Tensor,
    scales: Tensor,
    compute_covar: bool = True,
    compute_preci: bool = True,
    triu: bool = False,
) -> tuple[Tensor | None, Tensor | None]:
    """Covariances and their inverses, each [..., 3, 3], or [..., 6] with `triu`, or None."""
    if quats.shape[-1:] != (4,) or scales.shape != (*quats.shape[:-1], 3):
        raise ArgumentError(
            "quat_scale_to_covar_preci: `quats` and `scales` must be [..., 4] and [..., 3], but "
            f"are {list(quats.shape)} and {list(scales.shape)}"
        )
    quats = normalize(quats, dim=-1)

    def with_deviations(deviations: Tensor) -> Tensor:
        matrices = covariances(quats, deviations)
        return pack_symmetric(matrices) if triu else matrices

    return (
        with_deviations(scales) if compute_covar else None,
        with_deviations(1 / scales) if compute_preci else None,
    )
