"""Exact rendering of solid ellipsoids."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from backlit._operators import ellipsoids
from backlit._operators.ellipsoids import Lens, Shading, TracedEllipsoids
from backlit.jax._autodiff import apply
from backlit.jax._bvh import Bvh


def trace_ellipsoids(
    means: Array,
    scales: Array,
    quats: Array,
    densities: Array,
    features: Array,
    origins: Array,
    directions: Array,
    *,
    tmin: float | Array = 0.0,
    tmax: float | Array = math.inf,
    min_transmittance: float = 1e-4,
    bvh: Bvh | None = None,
    count_events: bool = False,
    screen_probe: Array | None = None,
    projections: Array | None = None,
) -> TracedEllipsoids:
    """Integrates overlapping ellipsoids of constant density exactly, along arbitrary rays."""
    return ellipsoids.integrate(
        apply,
        ellipsoids.TRACE_ELLIPSOIDS,
        (means, scales, quats, densities, features),
        origins=origins,
        directions=directions,
        tmin=tmin,
        tmax=tmax,
        min_transmittance=min_transmittance,
        bvh=None if bvh is None else bvh.nodes,
        count_events=count_events,
        screen_probe=screen_probe,
        projections=projections,
    )


def render_ellipsoids(
    means: Array,
    scales: Array,
    quats: Array,
    densities: Array,
    features: Array,
    world_to_camera: Array,
    intrinsics: Array,
    resolution: Sequence[int],
    *,
    lens: Lens = "pinhole",
    lens_coefficients: Array | None = None,
    jitter: Array | None = None,
    shading: Shading = "ray",
    tmin: float | Array = 0.0,
    tmax: float | Array = math.inf,
    min_transmittance: float = 1e-4,
    count_events: bool = False,
    screen_probe: Array | None = None,
) -> TracedEllipsoids:
    """What `trace_ellipsoids` gives for the rays of `camera_rays`, sooner. Images are [N, H, W]."""
    return ellipsoids.render_ellipsoids(
        apply,
        (means, scales, quats, densities, features),
        (world_to_camera, intrinsics, lens_coefficients, jitter),
        resolution,
        lens,
        shading,
        tmin=tmin,
        tmax=tmax,
        min_transmittance=min_transmittance,
        count_events=count_events,
        screen_probe=screen_probe,
    )


def camera_rays(
    world_to_camera: Array,
    intrinsics: Array,
    resolution: Sequence[int],
    *,
    lens: Lens = "pinhole",
    lens_coefficients: Array | None = None,
    jitter: Array | None = None,
) -> tuple[Array, Array]:
    """The origins [N, 3] and unit directions [N, H, W, 3] of cameras' rays, in the world."""
    cameras = (world_to_camera, intrinsics, lens_coefficients, jitter)
    rays = ellipsoids.camera_rays(apply, cameras, resolution, lens)
    return rays["origins"], rays["directions"]


def shade_ellipsoids(means: Array, features: Array, viewpoints: Array, *, degree: int = 3) -> Array:
    """One colour for each primitive and viewpoint, as features [N, P, 1, 3] of degree 0."""
    viewpoints = viewpoints.astype(jnp.promote_types(viewpoints.dtype, jnp.float32))
    shaded: Array = ellipsoids.shade_ellipsoids(apply, means, features, viewpoints, degree)
    return shaded


def ellipsoid_bounds(means: Array, scales: Array, quats: Array) -> Array:
    """The boxes, float32 [P, 2, 3], that `build_bvh` and `Bvh.refit` take, without gradients."""
    inputs = {"means": means, "scales": scales, "quats": quats}
    return apply(ellipsoids.ELLIPSOID_BOUNDS, inputs, {})["bounds"]
