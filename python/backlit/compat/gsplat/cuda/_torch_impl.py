"""The private name that the appearance model of gsplat's example trainer imports."""

import math

import torch
from torch import Tensor

from backlit._core import ArgumentError
from backlit.compat._harmonics import sum_harmonics


def _eval_sh_bases_fast(basis_dim: int, dirs: Tensor) -> Tensor:
    """The first `basis_dim` harmonics [..., basis_dim] along `dirs` [..., 3]."""
    if basis_dim not in (1, 4, 9, 16, 25):
        raise ArgumentError(f"`basis_dim` must be 1, 4, 9, 16 or 25, but is {basis_dim}")
    # Each channel of each of these colours picks one harmonic out.
    colors = math.ceil(basis_dim / 3)
    picks = torch.eye(3 * colors, basis_dim, dtype=dirs.dtype, device=dirs.device)
    directions = dirs.reshape(-1, 1, 3).expand(-1, colors, 3)
    coefficients = picks.view(colors, 3, basis_dim).mT
    sums = sum_harmonics("_eval_sh_bases_fast", directions, coefficients, math.isqrt(basis_dim) - 1)
    return sums.view(*dirs.shape[:-1], 3 * colors)[..., :basis_dim]
