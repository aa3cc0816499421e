"""What the files of Gaussian splats share, with each other and with those of ellipsoids."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from backlit._operators.ellipsoids import CONSTANT_HARMONIC
from backlit.io.arrays import centered
from backlit.io.errors import warn
from backlit.io.origin import ZERO, Origin
from backlit.scene import Gaussians

# Finite stand-ins for the logits of 0 and 1 and for the logarithm of 0, which float32 gives back.
_LEAST_EXPONENT, _GREATEST_LOGIT = -110.0, 20.0

# Beyond a first amount, a compressed file may expand to so many times its size. Real ones reach 20.
_BYTES_ON_TRUST, _GREATEST_EXPANSION = 2**26, 200

# A splat looks flat once its thickness is this share of its width.
_THINNEST_SHARE = 1e-4

# These steps put two zeros after each of 21 bits.
_BIT_SPREADS = (
    (32, 0x001F00000000FFFF),
    (16, 0x001F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)
_OTHERS = ((1, 2, 3), (0, 2, 3), (0, 1, 3), (0, 1, 2))


def stored_gaussians(
    path: Path,
    means: NDArray[Any],
    *others: Tensor | NDArray[Any],
    antialiased: bool = False,
    origin: Origin = ZERO,
) -> Gaussians:
    """From a file's decoded arrays, in the order of the fields of `Gaussians`."""
    positions, origin = centered(means, origin)
    parts = finite_rows(path, [positions, *(torch.as_tensor(each).float() for each in others)])
    return Gaussians(*parts, antialiased=antialiased, origin=origin)


def finite_rows(path: Path, parts: list[Tensor]) -> list[Tensor]:
    """Trainers do leave a few primitives that have diverged, in scenes that are otherwise good."""
    finite = are_finite(parts)
    if skipped := int((~finite).sum()):
        warn(path, f"skipping {skipped} of its {len(finite)} primitives, which are not finite")
        return [part[finite] for part in parts]
    return parts


def are_finite(parts: list[Tensor]) -> Tensor:
    """[P], for tensors that have a row for each primitive."""
    return torch.stack([part.isfinite()[..., None].flatten(1).all(1) for part in parts]).all(0)


def logarithms(scales: Tensor) -> Tensor:
    """The sign of a standard deviation changes nothing."""
    return scales.double().abs().log().clamp(min=_LEAST_EXPONENT)


def logits(opacities: Tensor) -> Tensor:
    return opacities.double().clamp(0, 1).logit().clamp(_LEAST_EXPONENT, _GREATEST_LOGIT)


def by_coefficient(rest: Tensor) -> Tensor:
    """Harmonics above degree 0 as [P, K - 1, 3], from rows that hold red, then green, then blue."""
    return rest.reshape(len(rest), 3, rest.shape[1] // 3).mT


def by_channel(features: Tensor) -> Tensor:
    return features[:, 1:].mT.flatten(1)


def check_expansion(expanded: int, size: int) -> None:
    """For a compressed file of `size` bytes, before anything is allocated."""
    if expanded > max(_BYTES_ON_TRUST, _GREATEST_EXPANSION * size):
        raise ValueError(
            f"claims to hold {expanded} bytes, over {_GREATEST_EXPANSION} times the {size} it has"
        )


def rounded(values: Tensor, greatest: int = 255) -> Tensor:
    """To the nearest of the whole numbers from 0 to `greatest`, which are bytes if they fit."""
    return values.round().clamp(0, greatest).to(torch.uint8 if greatest < 256 else torch.int64)


def fractions(values: Tensor, lows: Tensor, highs: Tensor) -> Tensor:
    """How far values lie along their ranges, which may be empty."""
    return ((values - lows) / (highs - lows)).nan_to_num(0)


def compact_logarithms(scales: Tensor) -> Tensor:
    """Of scales [P, 3], with flat splats just thick enough not to stretch a quantiser's range."""
    scales = scales.abs()
    thinnest = _THINNEST_SHARE * scales.median(-1, keepdim=True).values
    return scales.maximum(thinnest).clamp(min=1e-12).log()


def base_colors(gaussians: Gaussians) -> Tensor:
    """[P, 3], the mean over all directions."""
    return gaussians.features[:, 0] * CONSTANT_HARMONIC + 0.5


def constant_features(colors: Tensor) -> Tensor:
    """[P, 1, 3], for these base colours."""
    return (colors[:, None] - 0.5) / CONSTANT_HARMONIC


def importance(gaussians: Gaussians) -> Tensor:
    """[P], about how much of a picture each splat decides: its opacity times its widest section."""
    return gaussians.opacities * gaussians.scales.abs().topk(2).values.prod(-1)


def reordered(gaussians: Gaussians, rows: Tensor) -> Gaussians:
    return gaussians._map(lambda tensor: tensor[rows])


def morton_order(means: Tensor) -> Tensor:
    """[P] on the CPU, along a Z curve, so that neighbours in a file are alike and compress well.

    The curve runs through each axis's ranks, which far floaters cannot stretch.
    """
    ranks = means.detach().cpu().argsort(dim=0, stable=True).argsort(dim=0)
    codes = torch.zeros_like(ranks[:, 0])
    for axis, cells in enumerate((ranks * 2**21 // max(len(means), 1)).T):
        for shift, mask in _BIT_SPREADS:
            cells = (cells | cells << shift) & mask
        codes |= cells << axis
    return codes.argsort(stable=True)


def smallest_three(quats: Tensor) -> tuple[Tensor, Tensor]:
    """The place [P] of each unit quaternion's largest part, and the others [P, 3] from -1 to 1.

    The largest is made positive, so that the others determine it. None of them exceeds √½.
    """
    largest = quats.abs().argmax(-1)
    units = quats / quats.norm(dim=-1, keepdim=True) * quats.gather(1, largest[:, None]).sign()
    return largest, math.sqrt(2) * units.gather(1, torch.tensor(_OTHERS)[largest])


def from_smallest_three(largest: Tensor, others: Tensor) -> Tensor:
    largest, others = largest.long(), others / math.sqrt(2)
    rest = (1 - others.square().sum(-1, keepdim=True)).clamp(min=0).sqrt()
    return rest.repeat(1, 4).scatter_(1, torch.tensor(_OTHERS)[largest], others)


def packed(fields: Tensor, widths: tuple[int, ...]) -> NDArray[np.uint32]:
    """Whole numbers [P, N] of so many bits each as words [P], the first in the highest bits."""
    return (fields.long() << _shifts(widths)).sum(-1).numpy().astype("<u4")


def unpacked(words: NDArray[Any], widths: tuple[int, ...]) -> Tensor:
    shifted = torch.from_numpy(words.astype(np.int64))[:, None] >> _shifts(widths)
    return shifted & (2 ** torch.tensor(widths) - 1)


def _shifts(widths: tuple[int, ...]) -> Tensor:
    return sum(widths) - torch.tensor(widths).cumsum(0)
