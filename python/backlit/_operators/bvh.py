"""Building and refitting a bounding volume hierarchy."""

from typing import Any

from backlit._operators import Operator, Spec

_WORDS_PER_NODE = 16


def nodes_for(primitives: Any) -> Spec:
    """The trees over an array [N, K, ...]."""
    return Spec((primitives.shape[0], primitives.shape[1], _WORDS_PER_NODE), "int32")


BUILD_BVH = Operator("build_bvh", lambda inputs, _: {"nodes": nodes_for(inputs["bounds"])})
REFIT_BVH = Operator("refit_bvh", lambda inputs, _: {"refitted": nodes_for(inputs["bounds"])})
