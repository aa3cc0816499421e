"""Building and refitting a bounding volume hierarchy."""

from backlit._operators import Arrays, Operator, Spec

_WORDS_PER_NODE = 16


def _nodes(inputs: Arrays) -> Spec:
    shape = inputs["bounds"].shape
    return Spec((shape[0], shape[1], _WORDS_PER_NODE), "int32")


BUILD_BVH = Operator("build_bvh", lambda inputs, _: {"nodes": _nodes(inputs)})
REFIT_BVH = Operator("refit_bvh", lambda inputs, _: {"refitted": _nodes(inputs)})
