"""The fused operator `shade`, and `render_mesh` around it."""

from collections.abc import Callable, Sequence
from typing import Any

from backlit._core import ArgumentError
from backlit._operators import Apply, Arrays, Operator, Options, Spec, mesh, texture


def _shade_outputs(inputs: Arrays, _: Options) -> dict[str, Spec]:
    size, real = tuple(inputs["triangle_id"].shape), inputs["positions"].dtype
    channels = inputs["texels" if "texels" in inputs else "attributes"].shape[-1]
    return {"color": Spec((*size, channels), real), "coverage": Spec(size, real)}


SHADE = Operator(
    "shade",
    _shade_outputs,
    differentiable=("positions", "attributes", "texels", "mips", "color", "coverage"),
    half_precision=("attributes", "texels", "mips"),
)


def render_mesh(
    apply: Apply,
    concatenate: Callable[[list[Any]], Any],
    positions: Any,
    triangles: Any,
    resolution: Sequence[int],
    *,
    colors: Any,
    uv: Any,
    texels: Any,
    uv_triangles: Any,
    mips: texture.Mips | Sequence[Any] | None,
    filter: str,
    boundary: str,
    topology: Any,
    cull_back_faces: bool,
) -> tuple[Any, Any, Any]:
    """The colour, the mask and the depth."""
    named = (("colors", colors), ("uv", uv), ("texels", texels), ("uv_triangles", uv_triangles))
    given = [name for name, array in named if array is not None]
    if given not in (["colors"], ["uv", "texels"], ["uv", "texels", "uv_triangles"]):
        raise ArgumentError(
            f"render_mesh: give either `colors`, or `uv` and `texels`; but it was given {given}"
        )

    geometry = {"positions": positions, "triangles": triangles}
    drawing = mesh.rasterize_options(resolution, cull_back_faces=cull_back_faces)
    raster = apply(mesh.RASTERIZE, geometry, drawing | {"with_barycentrics": False})

    levels, options = texture.filtering(
        apply, concatenate, texels, mips, filter, boundary, None, texels is not None
    )
    material = {
        "attributes": uv if colors is None else colors,
        "uv_triangles": uv_triangles,
        "texels": texels,
        "mips": levels,
    }
    picture = mesh.with_boundaries(apply, geometry | raster, topology)
    shaded = apply(SHADE, picture | material, options)
    return shaded["color"], shaded["coverage"], raster["depth"]
