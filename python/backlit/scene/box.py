"""A box that need not be aligned with the world's axes."""

from typing import NamedTuple

from torch import Tensor


class Box(NamedTuple):
    #: [3, 3], whose rows are the box's axes in the world.
    axes: Tensor
    #: [3] each.
    center: Tensor
    half_extents: Tensor

    def contains(self, points: Tensor) -> Tensor:
        """Which of the points [P, 3] are inside, [P]."""
        axes, center, half_extents = (each.to(points) for each in self)
        return (((points - center)[:, None] * axes).sum(-1).abs() <= half_extents).all(-1)
