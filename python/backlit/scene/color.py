"""The sRGB transfer function (IEC 61966-2-1), with finite gradients at and below black."""

import torch
from torch import Tensor

_KNEE = 0.0031308


def linear_to_srgb(linear: Tensor) -> Tensor:
    curve = 1.055 * linear.clamp(min=_KNEE) ** (1 / 2.4) - 0.055
    return torch.where(linear <= _KNEE, 12.92 * linear, curve)


def srgb_to_linear(srgb: Tensor) -> Tensor:
    curve = ((srgb.clamp(min=12.92 * _KNEE) + 0.055) / 1.055) ** 2.4
    return torch.where(srgb <= 12.92 * _KNEE, srgb / 12.92, curve)
