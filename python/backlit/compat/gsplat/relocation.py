"""Equation 9 of Kheradmand et al., "3D Gaussian Splatting as Markov Chain Monte Carlo" (2024)."""

import math

import torch
from torch import Tensor

from backlit._core import ArgumentError

# The midpoint rule converges exponentially on a bell curve. These give nine digits for 51 copies.
_STEP, _STEPS = 0.1, 50


def compute_relocation(
    opacities: Tensor, scales: Tensor, ratios: Tensor, binoms: Tensor
) -> tuple[Tensor, Tensor]:
    """The opacities [N] and scales [N, 3] with which `ratios` copies look like one Gaussian.

    `ratios` is clamped to between 1 and `len(binoms)`; the table is not otherwise read.
    """
    if opacities.ndim != 1 or ratios.shape != opacities.shape or scales.shape != (len(ratios), 3):
        raise ArgumentError(
            "compute_relocation: `opacities`, `scales` and `ratios` must be [N], [N, 3] and [N], "
            f"but are {list(opacities.shape)}, {list(scales.shape)} and {list(ratios.shape)}"
        )
    copies = ratios.long().clamp(1, len(binoms))
    whole = opacities.double().clamp(min=1e-100)  # At 0, the scales' limit is wanted.
    each = _stacked(whole, 1 / copies.double())

    # The scales keep the integral of the opacity along a line through the centre. The paper expands
    # it in binomials, whose alternating terms cancel for opaque splats; here it is integrated.
    x = (torch.arange(_STEPS, dtype=each.dtype, device=each.device) + 0.5) * _STEP
    profile = _stacked(each[:, None] * torch.exp(-x * x), copies[:, None])
    factors = whole * math.sqrt(math.pi) / (2 * _STEP * profile.sum(-1))
    return each.to(opacities.dtype), scales * factors[:, None].to(scales.dtype)


def _stacked(opacity: Tensor, layers: Tensor) -> Tensor:
    """1 − (1 − opacity)^layers."""
    return -torch.expm1(layers * torch.log1p(-opacity))
