"""The sRGB transfer function (IEC 61966-2-1) and tone mapping, with finite gradients throughout."""

import torch
from torch import Tensor

_KNEE = 0.0031308

# The reflectance of a dielectric, where compression starts, and how fast highlights turn white.
_FRESNEL, _SHOULDER, _DESATURATION = 0.04, 0.76, 0.15


def linear_to_srgb(linear: Tensor) -> Tensor:
    """Values of any shape, from linear light to sRGB's encoding. Nothing is clipped."""
    curve = 1.055 * linear.clamp(min=_KNEE) ** (1 / 2.4) - 0.055
    return torch.where(linear <= _KNEE, 12.92 * linear, curve)


def srgb_to_linear(srgb: Tensor) -> Tensor:
    """The inverse of `linear_to_srgb`."""
    curve = ((srgb.clamp(min=12.92 * _KNEE) + 0.055) / 1.055) ** 2.4
    return torch.where(srgb <= 12.92 * _KNEE, srgb / 12.92, curve)


def tone_map(radiance: Tensor) -> Tensor:
    """Linear radiance [..., 3] as linear colours below 1, by Khronos's PBR Neutral curve.

    Under even light of radiance 1, a base colour that is not near white comes out as it is.
    """
    least = radiance.amin(-1, keepdim=True).clamp(0, 2 * _FRESNEL)
    color = radiance - (least - least.square() / (4 * _FRESNEL))
    peak = color.amax(-1, keepdim=True).clamp(min=_SHOULDER)
    lowered = 1 - (1 - _SHOULDER) ** 2 / (peak + 1 - 2 * _SHOULDER)
    saturation = 1 / (1 + _DESATURATION * (peak - lowered))
    return lowered * (saturation * color / peak + 1 - saturation)
