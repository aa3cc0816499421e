"""The settings and schedules of a fit of Gaussians or ellipsoids."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

#: Photos are never reduced to a longer side than this.
_COARSEST_SIDE = 128


@dataclass(frozen=True)
class Recipe:
    """Lengths are in units of the cameras' distance from the scene, and times in those of a fit."""

    #: The default budget is this times the square root of the number of training pixels.
    primitives_per_root_pixel: float = 50
    first_alpha: float = 0.1
    #: As a multiple of a starting point's distance from its neighbours.
    first_scale: float = 1.2
    #: In pixels.
    least_scale: float = 0.05

    #: The rates are for a fit of at least this many steps. A shorter one has as far to go, and
    #: multiplies them by up to `max_rate_scale`.
    reference_steps: int = 8000
    max_rate_scale: float = 8
    mean_rate: float = 1e-4
    scale_rate: float = 8e-3
    quat_rate: float = 2e-3
    opacity_rate: float = 0.035
    color_rate: float = 4e-3
    #: That of the higher harmonics, as a share of the colours'.
    harmonics_share: float = 0.1
    #: The share that they lose in each round, so that a long fit does not learn the photos' noise.
    harmonics_decay: float = 0
    #: That of each photo's exposure and white balance.
    gain_rate: float = 2e-3
    #: What is left at the end: of the means' rate, and of the others.
    mean_decay: float = 0.02
    late_decay: float = 0.05

    #: Until when photos are reduced four times, and until when twice.
    quartered_until: float = 0.12
    halved_until: float = 0.35
    #: The time from one degree of the harmonics to the next.
    degree_interval: float = 1 / 15

    #: The side of the square, in pixels, over which a pixel's ray moves from step to step.
    jitter: float = 0.7

    ssim_weight: float = 0.35

    #: Nothing stays nearer to a camera than this share of the way to its nearest starting points.
    clearance: float = 0.6
    densify_from: float = 0.03
    densify_until: float = 0.5
    prune_until: float = 0.8
    least_alpha: float = 0.01
    #: Taken from every alpha in each round, so that what no picture needs fades away.
    opacity_decay: float = 0.01

    #: A split moves its halves this many scales apart from the centre, along the longest axis. It
    #: multiplies that axis, and the other two, by these factors.
    split_offset: float = 0.35
    split_along: float = 0.62
    split_across: float = 0.9
    split_thinning: float = 1

    def for_masks(self) -> Recipe:
        """Masks keep matter out of empty space, and every view sees the whole object."""
        return replace(
            self,
            primitives_per_root_pixel=35,
            max_rate_scale=2.5,
            opacity_rate=0.05,
            color_rate=8e-3,
            harmonics_share=0.025,
            harmonics_decay=0,
            ssim_weight=0.2,
            clearance=0.3,
        )

    def rates(self, progress: float, steps: int) -> dict[str, float]:
        """The learning rates, by the names of the parameters."""
        scale = min(self.max_rate_scale, max(1.0, math.sqrt(self.reference_steps / steps)))
        late = scale * self.calm(progress)
        return {
            "means": self.mean_rate * scale * self.mean_decay**progress,
            "log_scales": self.scale_rate * late,
            "quats": self.quat_rate * late,
            "logits": self.opacity_rate * late,
            "features": self.color_rate * late,
        }

    def calm(self, progress: float) -> float:
        """What is left of the rates, which fall in the second half."""
        return float(self.late_decay ** max(0.0, 2 * progress - 1))

    def degree(self, progress: float) -> int:
        return min(3, int(progress / self.degree_interval))

    def reduction(self, progress: float, side: int) -> int:
        """How many times to shorten the sides of photos whose longer one is this."""
        stage = 4 if progress < self.quartered_until else 2 if progress < self.halved_until else 1
        return max(1, min(stage, side // _COARSEST_SIDE))

    def goal(self, progress: float, first: int, budget: int) -> int:
        """How many primitives there should be by now."""
        grown = (progress - self.densify_from) / (self.densify_until - self.densify_from)
        return int(budget - (budget - first) * max(0.0, 1 - grown) ** 1.5)
