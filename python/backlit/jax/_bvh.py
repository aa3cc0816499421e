"""Bounding volume hierarchies that outlive a call."""

from typing import NamedTuple

from jax import Array

from backlit._operators.bvh import BUILD_BVH, REFIT_BVH
from backlit.jax._autodiff import apply


class Bvh(NamedTuple):
    """The trees that `build_bvh` gives. They must bound the primitives they are used with."""

    nodes: Array

    def refit(self, bounds: Array) -> "Bvh":
        """The same trees around new bounds, which is quicker than building them again."""
        return Bvh(apply(REFIT_BVH, {**_batched(bounds), "nodes": self.nodes}, {})["refitted"])


def build_bvh(bounds: Array) -> Bvh:
    """A tree to keep, around float32 `bounds` [K, 2, 3] or [N, K, 2, 3]."""
    return Bvh(apply(BUILD_BVH, _batched(bounds), {})["nodes"])


def _batched(bounds: Array) -> dict[str, Array]:
    return {"bounds": bounds[None] if bounds.ndim == 3 else bounds}
