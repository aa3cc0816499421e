"""The antialiasing of the drop-in for nvdiffrast, which sees fewer edges than the native one."""

from backlit._operators import Operator, mesh

BUILD_WINGS = Operator("build_wings", lambda inputs, _: {"wings": mesh.per_edge(inputs)})
FIND_SILHOUETTES = Operator(
    "find_silhouettes", lambda inputs, _: {"silhouettes": mesh.marks(inputs)}
)
ANTIALIAS_SILHOUETTES = Operator(
    "antialias_silhouettes", mesh.ANTIALIAS.rule, mesh.ANTIALIAS.differentiable
)
