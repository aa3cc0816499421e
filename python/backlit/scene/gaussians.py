"""Gaussian splats as a scene."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

from torch import Tensor

import backlit.torch as ops
from backlit.scene.camera import Camera
from backlit.scene.protocol import Medium, Spheres

# So many standard deviations out, a Gaussian has fallen to an eighth of its peak.
_VISIBLE_DEVIATIONS = 2


@dataclass(frozen=True, eq=False)
class Gaussians(Medium):
    """P Gaussians, each with a colour that depends on where it is seen from.

    Each is flattened onto the picture, and they are blended in the order of their centres' depths.
    So a mesh hides all of a Gaussian whose centre lies behind it, and none of any other.

    Attributes:
        means: [P, 3] centres.
        scales: [P, 3] standard deviations.
        quats: [P, 4] as w, x, y, z, of any length but zero.
        opacities: [P] at the centres, from 0 to 1.
        features: [P, K, 3] spherical-harmonic coefficients, with K = 1, 4, 9, 16 or 25.
        antialiased: whether a splat fades as much as the pixel filter widens it. A scene looks
            right only in the mode in which it was fitted.
    """

    kind = "gaussians"
    default_up = (0.0, -1.0, 0.0)

    means: Tensor
    scales: Tensor
    quats: Tensor
    opacities: Tensor
    features: Tensor
    _: KW_ONLY
    antialiased: bool = False

    def __post_init__(self) -> None:
        self._expect("means", "P", 3)
        self._expect("scales", len(self), 3)
        self._expect("quats", len(self), 4)
        self._expect("opacities", len(self))
        self._expect("features", len(self), (1, 4, 9, 16, 25), 3)

    def __len__(self) -> int:
        return len(self.means)

    @property
    def degree(self) -> int:
        """That of the highest harmonics."""
        return math.isqrt(self.features.shape[1]) - 1

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"degree": self.degree, "antialiased": self.antialiased}

    def spheres(self) -> Spheres:
        return Spheres(self.means, _VISIBLE_DEVIATIONS * self.scales.abs().amax(-1), self.opacities)

    def draw(self, camera: Camera, max_depth: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        splatted = ops.render_gaussians(
            self.means,
            self.scales,
            self.quats,
            self.opacities,
            self.features,
            **camera._arguments,
            degree=self.degree,
            antialiased=self.antialiased,
            depth="linear",
            max_depth=max_depth,
        )
        assert splatted.depth is not None
        return splatted.color, splatted.opacity, splatted.depth
