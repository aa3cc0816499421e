"""The operators on meshes: `rasterize`, `interpolate` and `antialias`."""

from collections.abc import Sequence
from typing import Any

from backlit._core import ArgumentError
from backlit._operators import Apply, Arrays, Operator, Options, Spec

_MAX_BUFFERS = 8
_BUFFER_NAMES = [(f"attributes.{i}", f"values.{i}", f"slopes.{i}") for i in range(_MAX_BUFFERS)]


def _rasterize_outputs(inputs: Arrays, options: Options) -> dict[str, Spec]:
    positions = inputs["positions"]
    if "ranges" in inputs:
        images = inputs["ranges"].shape[0]
    else:
        images = positions.shape[0] if len(positions.shape) == 3 else 1
    size, real = (images, options["height"], options["width"]), positions.dtype

    outputs = {"packed": Spec((*size, 4), real)} if options["pack"] else {"depth": Spec(size, real)}
    if options["with_barycentrics"]:
        outputs |= {"barycentrics": Spec((*size, 2), real), "mask": Spec(size, "bool")}
    # The adjoint has ids of its own, so that a packed raster may be edited in place.
    if options["differentiating"] or not options["pack"]:
        outputs["triangle_id"] = Spec(size, "int32")
    if options["with_derivatives"]:
        outputs["derivatives"] = Spec((*size, 4), real)
    if options["peel"]:
        outputs["layer"] = Spec((*size, 2), "int32")
    return outputs


def _raster_spec(inputs: Arrays, field: str) -> Spec:
    """[N, H, W] and the precision of a raster that is packed or has this field."""
    array = inputs["packed" if "packed" in inputs else field]
    size = array.shape
    return Spec((size[0], size[1], size[2]), array.dtype)


def _interpolate_outputs(inputs: Arrays, options: Options) -> dict[str, Spec]:
    size, real = _raster_spec(inputs, "barycentrics")
    outputs = {}
    for i, (attributes, values, slopes) in enumerate(_BUFFER_NAMES):
        if attributes not in inputs:
            break
        channels = inputs[attributes].shape[-1]
        if i < options["values_until"]:
            outputs[values] = Spec((*size, channels), real)
        if i >= options["slopes_from"]:
            outputs[slopes] = Spec((*size, 2 * channels), real)
    return outputs


def per_edge(inputs: Arrays, *entry: int) -> Spec:
    return Spec((inputs["triangles"].shape[0], 3, *entry), "int32")


def edge_mask_words(width: int) -> int:
    """Four bits for each pixel of a row."""
    return (width + 7) // 8


def _boundaries_outputs(inputs: Arrays, _: Options) -> dict[str, Spec]:
    images, height, width = _raster_spec(inputs, "depth").shape
    return {"boundaries": Spec((images, height, 4 * width + 2 * edge_mask_words(width)), "int32")}


RASTERIZE = Operator(
    "rasterize",
    _rasterize_outputs,
    differentiable=("positions", "packed", "barycentrics", "depth", "derivatives"),
    saved=("triangle_id",),
)
INTERPOLATE = Operator(
    "interpolate",
    _interpolate_outputs,
    differentiable=("attributes", "packed", "barycentrics", "derivatives", "values", "slopes"),
    half_precision=("attributes",),
)
BUILD_TOPOLOGY = Operator("build_topology", lambda inputs, _: {"topology": per_edge(inputs, 2)})
FIND_BOUNDARIES = Operator("find_boundaries", _boundaries_outputs, leaves_gaps=True)
ANTIALIAS = Operator(
    "antialias",
    lambda inputs, _: {"blended": Spec(tuple(inputs["color"].shape), inputs["color"].dtype)},
    differentiable=("color", "positions", "blended"),
)


def rasterize_options(
    resolution: Sequence[int],
    *,
    derivatives: bool = False,
    cull_back_faces: bool = False,
    peel: bool = False,
) -> Options:
    if not hasattr(resolution, "__len__") or len(resolution) != 2:
        raise ArgumentError(f"rasterize: `resolution` must be (height, width), but is {resolution}")
    height, width = [
        s if isinstance(s, int) or not hasattr(s, "item") else s.item() for s in resolution
    ]
    if not (1 <= height <= 65536 and 1 <= width <= 65536) or height % 1 != 0 or width % 1 != 0:
        raise ArgumentError(
            f"rasterize: `resolution` must be whole numbers from 1 to 65536, but is {resolution}"
        )
    return {
        "height": int(height) if isinstance(height, float) else height,
        "width": int(width) if isinstance(width, float) else width,
        "with_derivatives": bool(derivatives),
        "cull_back_faces": bool(cull_back_faces),
        "peel": peel,
        "pack": False,
        "with_barycentrics": True,
        "damped_gradients": False,
        "differentiate_derivatives": True,
    }


def rasterize_layers(apply: Apply, mesh: Arrays, options: Options, layers: int) -> list[list[Any]]:
    """The fields of a `Raster` for each layer."""
    if layers < 1:
        raise ArgumentError(f"rasterize_layers: `layers` must be at least 1, but is {layers}")
    fields = ("triangle_id", "barycentrics", "depth", "mask", "derivatives")
    rasters, behind = [], None
    for layer in range(layers):
        peel = layer + 1 < layers
        outputs = apply(RASTERIZE, {**mesh, "behind": behind}, {**options, "peel": peel})
        rasters.append([outputs.get(field) for field in fields])
        behind = outputs.get("layer")
    return rasters


def _fields(operation: str, raster: Any, *names: str) -> dict[str, Any]:
    if not hasattr(raster, "triangle_id"):
        kind = type(raster).__name__
        raise TypeError(f"{operation}: `raster` must be a Raster, but is a {kind}")
    return {name: getattr(raster, name) for name in ("triangle_id", *names)}


def interpolate(
    apply: Apply, attributes: Any, raster: Any, triangles: Any, derivatives: bool
) -> Any:
    inputs = _fields("interpolate", raster, "barycentrics") | {"triangles": triangles}
    if derivatives:
        if raster.derivatives is None:
            raise ArgumentError(
                "interpolate: `derivatives` needs a raster made with derivatives=True, "
                "but `raster.derivatives` is None"
            )
        inputs["derivatives"] = raster.derivatives
    options = {"values_until": _MAX_BUFFERS, "slopes_from": 0 if derivatives else _MAX_BUFFERS}

    several = isinstance(attributes, (list, tuple))
    buffers = attributes if several else [attributes]
    results = []
    for first in range(0, len(buffers), _MAX_BUFFERS):
        batch = buffers[first : first + _MAX_BUFFERS]
        named = {f"attributes.{i}": buffer for i, buffer in enumerate(batch)}
        outputs = apply(INTERPOLATE, inputs | named, options)
        for i in range(len(batch)):
            values = outputs[f"values.{i}"]
            results.append((values, outputs[f"slopes.{i}"]) if derivatives else values)
    return results if several else results[0]


def with_boundaries(apply: Apply, picture: dict[str, Any], topology: Any) -> dict[str, Any]:
    """A mesh and its raster, with all else that antialiasing needs to know of them."""
    if topology is None:
        topology = apply(BUILD_TOPOLOGY, {"triangles": picture["triangles"]}, {})["topology"]
    return picture | apply(FIND_BOUNDARIES, picture | {"topology": topology}, {})


def antialias(
    apply: Apply, color: Any, raster: Any, positions: Any, triangles: Any, topology: Any
) -> Any:
    picture = {"positions": positions, "triangles": triangles}
    picture |= _fields("antialias", raster, "depth")
    several = isinstance(color, (list, tuple))
    picture = with_boundaries(apply, picture, topology)
    colors = color if several else [color]
    results = [apply(ANTIALIAS, {**picture, "color": each}, {})["blended"] for each in colors]
    return results if several else results[0]
