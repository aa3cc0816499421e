"""Bounding volume hierarchies that outlive a call."""

from typing import NamedTuple

from jax import Array

from backlit._operators import bvh
from backlit.jax._autodiff import apply


class Bvh(NamedTuple):
    """The trees that `build_bvh` gives. They must bound the primitives they are used with."""

    nodes: Array

    def refit(self, bounds: Array) -> "Bvh":
        """The same trees around new bounds, which is quicker than building them again."""
        return Bvh(bvh.refit(apply, self.nodes, bounds))


def build_bvh(bounds: Array) -> Bvh:
    """A tree to keep, around float32 `bounds` [K, 2, 3] or [N, K, 2, 3]."""
    return Bvh(bvh.build(apply, bounds))
