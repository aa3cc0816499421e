"""Raymarching boxes of voxels."""

import math
from numbers import Real
from typing import Any, Literal, NamedTuple, get_args

from backlit._core import ArgumentError
from backlit._operators import Apply, Arrays, Operator, Options, Spec, choice
from backlit._operators.bvh import nodes_for

Accumulation = Literal["additive", "multiplicative", "hybrid"]
_ACCUMULATIONS: tuple[str, ...] = get_args(Accumulation)


class MarchedVolumes(NamedTuple):
    """What each ray saw. There is no background."""

    #: [..., 3], premultiplied by opacity.
    color: Any
    #: [...]
    opacity: Any
    #: [...]: the ray's parameter t, premultiplied like the colour.
    depth: Any


def _march_outputs(inputs: Arrays, options: Options) -> dict[str, Spec]:
    origins = inputs["origins"]
    rays = (origins.shape[0], origins.shape[1], origins.shape[2])
    outputs = {"rgba": Spec((*rays, 4), origins.dtype)}
    if options["with_depth"]:
        outputs["depth"] = Spec(rays, origins.dtype)
    if options["differentiating"]:
        outputs["stops"] = Spec((*rays, 2), "int32")
        outputs["saturation"] = Spec((*rays, 4), origins.dtype)
        if "bvh" not in inputs:
            outputs["built_bvh"] = nodes_for(inputs["positions"])
    return outputs


def _visibility_outputs(inputs: Arrays, options: Options) -> dict[str, Spec]:
    shape = inputs["templates"].shape
    axes = (0, 1, 2, 3, 4) if options["channels_last"] else (0, 1, 3, 4, 5)
    return {"sums": Spec((*[shape[axis] for axis in axes], 2), inputs["origins"].dtype)}


def _bounds_outputs(inputs: Arrays, _: Options) -> dict[str, Spec]:
    shape = inputs["positions"].shape
    return {"bounds": Spec((shape[0], shape[1], 2, 3), "float32")}


def _raydirs_outputs(inputs: Arrays, options: Options) -> dict[str, Spec]:
    viewpos, pixels = inputs["viewpos"], inputs.get("pixelcoords")
    if pixels is None:
        rays = (viewpos.shape[0], options["height"], options["width"])
    else:
        rays = (viewpos.shape[0], pixels.shape[1], pixels.shape[2])
    channels = {"raypos": 3, "raydir": 3, "tminmax": 2}
    return {name: Spec((*rays, count), viewpos.dtype) for name, count in channels.items()}


MARCH_VOLUMES = Operator(
    "march_volumes",
    _march_outputs,
    differentiable=(
        *("origins", "directions", "ranges"),
        *("positions", "rotations", "scales", "templates", "warps"),
        *("rgba", "depth"),
    ),
    saved=("rgba", "depth", "stops", "saturation", "built_bvh"),
    half_precision=("templates",),
)
VOLUME_VISIBILITY = Operator(
    "volume_visibility", _visibility_outputs, half_precision=("templates",)
)
VOLUME_BOUNDS = Operator("volume_bounds", _bounds_outputs)
COMPUTE_RAYDIRS = Operator("compute_raydirs", _raydirs_outputs)


def march_options(
    step: float,
    fade_scale: float,
    fade_exponent: float,
    channels_last: bool,
    accumulation: str = "additive",
    min_transmittance: float = 0.0,
    additivity: float = 1.0,
) -> Options:
    """The core's options, with the native conventions and an unlimited range."""
    return {
        "step": float(step),
        "tmin": 0.0,
        "tmax": math.inf,
        "fade_scale": float(fade_scale),
        "fade_exponent": float(fade_exponent),
        "accumulation": choice("march_volumes", "accumulation", accumulation, _ACCUMULATIONS),
        "min_transmittance": float(min_transmittance),
        "additivity": float(additivity),
        "channels_last": bool(channels_last),
        "inverse_scales": False,
        "whole_steps": False,
        "heap_order": False,
        "with_depth": True,
    }


def march_volumes(
    apply: Apply,
    library: Any,
    origins: Any,
    directions: Any,
    tmin: Any,
    tmax: Any,
    boxes: dict[str, Any],
    bvh: Any,
    options: Options,
) -> MarchedVolumes:
    """The public function, for a `library` such as torch or jax.numpy."""
    rays = tuple(directions.shape[:-1])
    if not directions.shape or directions.shape[-1] != 3:
        shape = list(directions.shape)
        raise ArgumentError(f"march_volumes: `directions` must be [..., 3], but is {shape}")

    # The core takes views, rows and columns.
    batched = boxes["positions"].ndim != 2
    views, image = (rays[0], rays[1:]) if rays and (batched or len(rays) > 2) else (1, rays)
    grid = (views, math.prod(image[:-1]), image[-1] if image else 1)

    def per_ray(name: str, array: Any, *channels: int) -> Any:
        shape = (*rays, *channels)
        sizes = zip(array.shape[::-1], shape[::-1], strict=False)
        if array.ndim > len(shape) or any([a != 1 and a != b for a, b in sizes]):  # noqa: C419
            raise ArgumentError(
                f"march_volumes: `{name}` must broadcast to {list(shape)}, "
                f"but has shape {list(array.shape)}"
            )
        return library.broadcast_to(array, shape).reshape(*grid, *channels)

    inputs = {"origins": per_ray("origins", origins, 3), "directions": directions.reshape(*grid, 3)}
    if not (isinstance(tmin, Real) and isinstance(tmax, Real)):
        ends = [
            library.full_like(inputs["directions"][..., 0], float(end))
            if isinstance(end, Real)
            else per_ray(name, end)
            for name, end in (("tmin", tmin), ("tmax", tmax))
        ]
        inputs["ranges"] = library.stack(ends, -1)
    else:
        options = {**options, "tmin": float(tmin), "tmax": float(tmax)}
    for name, array in boxes.items():
        inputs[name] = array if batched or array is None else array[None]

    outputs = apply(MARCH_VOLUMES, {**inputs, "bvh": bvh}, options)
    rgba = outputs["rgba"].reshape(*rays, 4)
    return MarchedVolumes(rgba[..., :3], rgba[..., 3], outputs["depth"].reshape(rays))


def volume_bounds(apply: Apply, positions: Any, rotations: Any, scales: Any) -> Any:
    """The public function."""
    poses = {"positions": positions, "rotations": rotations, "scales": scales}
    if positions.ndim != 2:
        return apply(VOLUME_BOUNDS, poses, {})["bounds"]
    return apply(VOLUME_BOUNDS, {name: pose[None] for name, pose in poses.items()}, {})["bounds"][0]
