"""Bounding volume hierarchies that outlive a call."""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic

from typing_extensions import Self

from backlit._operators import A, FrontEnd


@dataclass(frozen=True, eq=False)
class Bvh(Generic[A]):
    """The trees that `build_bvh` gives. They must bound the primitives they are used with."""

    #: int32 [N, K, 16]. Opaque: it may be copied or moved to another device, but not edited.
    nodes: A

    _front_end: ClassVar[FrontEnd]

    @classmethod
    def build(cls, bounds: A) -> Self:
        """Builds a tree to keep, for primitives that move little or not at all between calls.

        Args:
            bounds: float32 [K, 2, 3], or [N, K, 2, 3] for a batch: the least and the greatest
                corner of each primitive. One whose bounds are not finite is left out.
        """
        return cls(cls._front_end.apply("build_bvh", {"bounds": _batched(bounds)}, {})["nodes"])

    def refit(self, bounds: A) -> Self:
        """The same trees around new bounds, which is quicker than building them again.

        Results stay exact however far the primitives have moved, but rays get slower.
        """
        inputs = {"bounds": _batched(bounds), "nodes": self.nodes}
        return type(self)(self._front_end.apply("refit_bvh", inputs, {})["refitted"])


def _batched(bounds: Any) -> Any:
    return bounds[None] if bounds.ndim == 3 else bounds
