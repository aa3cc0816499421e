"""Building and refitting a bounding volume hierarchy."""

from typing import Any

from backlit._operators import Apply, Operator, Spec

_WORDS_PER_NODE = 16


def nodes_for(primitives: Any) -> Spec:
    """The trees over an array [N, K, ...]."""
    return Spec((primitives.shape[0], primitives.shape[1], _WORDS_PER_NODE), "int32")


BUILD_BVH = Operator("build_bvh", lambda inputs, _: {"nodes": nodes_for(inputs["bounds"])})
REFIT_BVH = Operator("refit_bvh", lambda inputs, _: {"refitted": nodes_for(inputs["bounds"])})


def build(apply: Apply, bounds: Any) -> Any:
    return apply(BUILD_BVH, {"bounds": _batched(bounds)}, {})["nodes"]


def refit(apply: Apply, nodes: Any, bounds: Any) -> Any:
    return apply(REFIT_BVH, {"bounds": _batched(bounds), "nodes": nodes}, {})["refitted"]


def _batched(bounds: Any) -> Any:
    return bounds[None] if bounds.ndim == 3 else bounds
