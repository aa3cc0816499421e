"""Environment maps as physical shading reads them: blurred by the BRDF's lobes.

An equirectangular map looks the same to a lobe from every longitude, so blurring it is one small
matrix for each frequency round the horizon. That is exact, linear, and its own kind of adjoint.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

from backlit._core import ArgumentError

_ROUGHNESSES = 8
#: The rows of a blurred map. A texel is then about as wide as the narrowest lobe.
_LEAST_ROWS, _MOST_ROWS = 16, 96

# Softboxes as a direction, an angular radius and a radiance.
_SOFTBOXES = (
    ((0.5, 0.7, 0.6), 0.35, 6.0),
    ((-0.9, 0.3, 0.3), 0.3, 5.0),
    ((0.2, 0.5, -0.9), 0.3, 6.0),
)
_FLOOR, _CEILING = 0.3, 0.65


def prefilter_environment(environment: Tensor) -> Tensor:
    """[9, h, 2 h, 3]: a map [H, W, 3] at the roughnesses ⅛ to 1, and then its irradiance over π."""
    if environment.ndim != 3 or environment.shape[2] != 3 or not environment.numel():
        shape = list(environment.shape)
        raise ArgumentError(f"prefilter_environment: the map must be [H, W, 3], but is {shape}")
    radiance = environment if environment.itemsize > 2 else environment.float()
    rows = min(max(len(radiance), _LEAST_ROWS), _MOST_ROWS)
    down, across, lobes = _filters(*radiance.shape[:2], rows, radiance.dtype, radiance.device)
    with torch.autocast(radiance.device.type, enabled=False):
        reduced = across @ (down @ radiance.flatten(1)).view(rows, -1, 3)
        spectrum = torch.view_as_real(torch.fft.rfft(reduced, dim=1))
        blurred = lobes @ spectrum.transpose(0, 1).flatten(2)
    spectra = blurred.view(rows + 1, -1, rows, 3, 2).movedim(0, 2).contiguous()
    maps: Tensor = torch.fft.irfft(torch.view_as_complex(spectra), dim=2)
    return maps.contiguous()


def studio_environment() -> Tensor:
    """A grey room with three softboxes, [128, 256, 3], whose mean radiance is near 1."""
    directions = texel_directions(128, 256)
    radiance = _FLOOR + (_CEILING - _FLOOR) * (4 * directions[..., 1]).sigmoid()
    for center, radius, strength in _SOFTBOXES:
        angles = torch.cosine_similarity(directions, directions.new_tensor(center), -1).acos()
        radiance += strength * (30 * (radius - angles)).sigmoid()
    return radiance[..., None].repeat(1, 1, 3).float()


def texel_directions(height: int, width: int) -> Tensor:
    """[H, W, 3] in float64 on the CPU. The top is +y and the middle -z, with +x to its right."""
    polar = math.pi * _edges(2 * height)[1::2, None]
    azimuth = 2 * math.pi * (_edges(2 * width)[1::2] - 0.5)
    x, z = polar.sin() * azimuth.sin(), -polar.sin() * azimuth.cos()
    return torch.stack([x, polar.cos().expand_as(x), z], -1)


def solid_angles(height: int, width: int) -> Tensor:
    """[H] in float64 on the CPU: that of one texel in each row."""
    return -(math.pi * _edges(height)).cos().diff() * (2 * math.pi / width)


def _edges(count: int) -> Tensor:
    return torch.linspace(0, 1, count + 1, dtype=torch.float64, device="cpu")


@lru_cache(maxsize=4)
def _filters(
    height: int, width: int, rows: int, dtype: torch.dtype, device: torch.device
) -> list[Tensor]:
    """The matrices that bring a map to [rows, 2 rows], and the lobes' for each frequency."""
    with torch.inference_mode(False):
        down = _overlaps(*(-(math.pi * _edges(count)).cos() for count in (rows, height)))
        across = _overlaps(_edges(2 * rows), _edges(width))
        return [each.to(device, dtype) for each in (down, across, _lobes(rows))]


def _overlaps(coarse: Tensor, fine: Tensor) -> Tensor:
    """The share of each interval between the `coarse` edges that each `fine` one takes."""
    return fine.clamp(coarse[:-1, None], coarse[1:, None]).diff() / coarse.diff()[:, None]


def _lobes(rows: int) -> Tensor:
    """[frequencies, 9 rows, rows]. Each lobe is that of a surface seen along its normal."""
    directions = texel_directions(rows, 2 * rows)
    cosines = torch.einsum("ic,jkc->ijk", directions[:, 0], directions).clamp(0, 1)
    diffuse = cosines * solid_angles(rows, 2 * rows)[:, None]
    spectra = []
    for level in range(1, _ROUGHNESSES + 2):
        # At a roughness of 1, this is the cosine alone, which the irradiance needs too.
        alpha2 = min(level / _ROUGHNESSES, 1) ** 4
        weights = diffuse / (1 + (alpha2 - 1) * (1 + cosines) / 2).square()
        if level <= _ROUGHNESSES:
            weights /= cosines + (alpha2 + (1 - alpha2) * cosines.square()).sqrt()
        spectra.append(torch.fft.rfft(weights / weights.sum((1, 2), keepdim=True)).real)
    return torch.cat(spectra).movedim(-1, 0).contiguous()
