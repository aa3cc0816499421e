"""Bounding volume hierarchies that outlive a call."""

from dataclasses import dataclass

from torch import Tensor

from backlit._operators import bvh
from backlit.torch._autograd import apply


@dataclass(frozen=True, eq=False)
class Bvh:
    """The trees that `build_bvh` gives. They must bound the primitives they are used with."""

    #: int32 [N, K, 16]. Opaque: it may be copied or moved to another device, but not edited.
    nodes: Tensor

    def refit(self, bounds: Tensor) -> "Bvh":
        """The same trees around new bounds, which is quicker than building them again.

        Results stay exact however far the primitives have moved, but rays get slower.
        """
        return Bvh(bvh.refit(apply, self.nodes, bounds.detach()))


def build_bvh(bounds: Tensor) -> Bvh:
    """Builds a tree to keep, for primitives that move little or not at all between calls.

    Args:
        bounds: float32 [K, 2, 3], or [N, K, 2, 3] for a batch: the least and the greatest corner
            of each primitive. One whose bounds are not finite is left out.
    """
    return Bvh(bvh.build(apply, bounds.detach()))
