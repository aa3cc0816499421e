"""The antialiasing of the drop-in for nvdiffrast, which sees fewer edges than the native one."""

from backlit._operators import Arrays, Operator, Options, Spec, mesh


def _antialias_outputs(inputs: Arrays, options: Options) -> dict[str, Spec]:
    size = inputs["packed"].shape
    edge_mask = Spec((size[0], size[1], mesh.edge_mask_words(size[2])), "int32")
    return mesh.ANTIALIAS.rule(inputs, options) | {"silhouettes": edge_mask}


BUILD_WINGS = Operator(
    "build_wings", lambda inputs, _: {"opposite_vertices": mesh.per_edge(inputs)}
)
ANTIALIAS_SILHOUETTES = Operator(
    "antialias_silhouettes",
    _antialias_outputs,
    mesh.ANTIALIAS.differentiable,
    saved=("silhouettes",),
)
