"""Tracing, rendering and shading ellipsoids, and the rays of cameras.

Each function is the body of the public one of the same name, for any front end's `apply`.
"""

import numbers
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

from backlit._core import ArgumentError
from backlit._operators import Apply, Arrays, Operator, Options, Spec, choice

Lens = Literal["pinhole", "opencv", "fisheye"]
Shading = Literal["ray", "primitive"]

#: The harmonic of degree 0. A colour c is the single coefficient (c - ½) / CONSTANT_HARMONIC.
CONSTANT_HARMONIC = 0.28209479177387814

_SCENE = ("means", "scales", "quats", "densities", "features")
_INTEGRALS = ("color", "opacity", "depth", "distortion")
_CAMERAS = ("world_to_camera", "intrinsics", "lens_coefficients", "jitter")


class TracedEllipsoids(NamedTuple):
    """What each ray sees, in arrays of the front end that was called."""

    #: [..., 3], premultiplied: add `(1 - opacity) * background`.
    color: Any
    #: [...]
    opacity: Any
    #: [...], premultiplied: the mean distance along the ray is `depth / opacity`.
    depth: Any
    #: [...], the distortion loss of Mip-NeRF 360, in unwarped distance.
    distortion: Any
    #: With `count_events`, int32 [P], or [N, P] for views: how often each surface was crossed.
    touch_counts: Any = None
    #: With `count_events`, int32 [...]: how many surfaces each ray crossed.
    ray_events: Any = None


def _integrals(inputs: Arrays, options: Options, rows: tuple[Any, ...]) -> dict[str, Spec]:
    rays, dtype = tuple(inputs["directions"].shape[:-1]), inputs["means"].dtype
    outputs = {"color": Spec((*rays, 3), dtype)}
    outputs.update({name: Spec(rays, dtype) for name in _INTEGRALS[1:]})
    if options["differentiating"]:
        outputs["ends"] = Spec(rays, dtype)
    if options["count_events"]:
        outputs["touch_counts"] = Spec(rows, "int32")
        outputs["ray_events"] = Spec(rays, "int32")
    return outputs


def _rays(inputs: Arrays, options: Options) -> dict[str, Spec]:
    views, dtype = inputs["world_to_camera"].shape[0], inputs["world_to_camera"].dtype
    return {
        "origins": Spec((views, 3), dtype),
        "directions": Spec((views, options["height"], options["width"], 3), dtype),
        "projections": Spec((views, 4, 4), dtype),
    }


def _shaded(inputs: Arrays, _: Options) -> dict[str, Spec]:
    directions = inputs["directions"]
    return {"shaded": Spec((directions.shape[0], directions.shape[1], 1, 3), directions.dtype)}


_GRADIENTS = (*_SCENE, "origins", "directions", "tmin", "tmax", "screen_probe", *_INTEGRALS)

TRACE_ELLIPSOIDS = Operator(
    "trace_ellipsoids",
    lambda inputs, options: _integrals(inputs, options, (inputs["means"].shape[0],)),
    differentiable=_GRADIENTS,
    saved=(*_INTEGRALS, "ends"),
)
RENDER_ELLIPSOIDS = Operator(
    "render_ellipsoids",
    lambda inputs, options: _integrals(
        inputs, options, (inputs["origins"].shape[0], inputs["means"].shape[0])
    ),
    differentiable=_GRADIENTS,
    saved=(*_INTEGRALS, "ends"),
)
ELLIPSOID_BOUNDS = Operator(
    "ellipsoid_bounds",
    lambda inputs, _: {"bounds": Spec((inputs["means"].shape[0], 2, 3), "float32")},
)
SHADE_ELLIPSOIDS = Operator("shade_ellipsoids", _shaded, ("directions", "features", "shaded"))
CAMERA_RAYS = Operator("camera_rays", _rays, (*_CAMERAS, "origins", "directions"))


def integrate(
    apply: Apply,
    operator: Operator,
    scene: Sequence[Any],
    *,
    tmin: Any,
    tmax: Any,
    min_transmittance: float,
    count_events: bool,
    ever_moments: bool = False,
    **arrays: Any,
) -> TracedEllipsoids:
    """Calls either operator that integrates along rays."""
    inputs = {name: scene[i] for i, name in enumerate(_SCENE)}
    inputs.update(arrays)
    options: Options = {
        "min_transmittance": float(min_transmittance),
        "moments": int(ever_moments),
        "count_events": count_events,
    }
    for name, bound in (("tmin", tmin), ("tmax", tmax)):
        is_number = isinstance(bound, numbers.Real)
        options[name] = float(bound) if is_number else 0.0
        inputs[name] = None if is_number else bound
    if arrays["screen_probe"] is not None and arrays["projections"] is None:
        raise ArgumentError(f"{operator.name}: `screen_probe` needs `projections`")
    outputs = apply(operator, inputs, options)
    return TracedEllipsoids(*[outputs.get(name) for name in TracedEllipsoids._fields])


def camera_rays(
    apply: Apply, cameras: Sequence[Any], resolution: Sequence[int], lens: Lens
) -> dict[str, Any]:
    """`cameras` holds the pose, intrinsics, lens coefficients and jitter."""
    if len(resolution) != 2 or resolution[0] < 0 or resolution[1] < 0:
        raise ArgumentError(
            f"camera_rays: `resolution` must be (height, width), but is {tuple(resolution)}"
        )
    options = {
        "lens": choice("camera_rays", "lens", lens, get_args(Lens)),
        "height": resolution[0],
        "width": resolution[1],
    }
    return apply(CAMERA_RAYS, {name: cameras[i] for i, name in enumerate(_CAMERAS)}, options)


def shade_ellipsoids(
    apply: Apply, means: Any, features: Any, viewpoints: Any, degree: int, softplus: bool = True
) -> Any:
    for name, points in (("means", means), ("viewpoints", viewpoints)):
        if points.ndim != 2 or points.shape[1] != 3:
            raise ArgumentError(
                f"shade_ellipsoids: `{name}` must be a list of points, with shape [..., 3] and two "
                f"axes, but has shape {list(points.shape)}"
            )
    inputs = {"directions": means - viewpoints[:, None], "features": features}
    return apply(SHADE_ELLIPSOIDS, inputs, {"degree": degree, "softplus": softplus})["shaded"]


def render_ellipsoids(
    apply: Apply,
    scene: Sequence[Any],
    cameras: Sequence[Any],
    resolution: Sequence[int],
    lens: Lens,
    shading: Shading,
    **rest: Any,
) -> TracedEllipsoids:
    rays = camera_rays(apply, cameras, resolution, lens)
    if choice("render_ellipsoids", "shading", shading, get_args(Shading)):
        scene = (*scene[:4], shade_ellipsoids(apply, scene[0], scene[4], rays["origins"], 3))
    return integrate(apply, RENDER_ELLIPSOIDS, scene, world_to_camera=cameras[0], **rays, **rest)
