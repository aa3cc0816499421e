"""Exact rendering of solid ellipsoids."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from backlit._operators import ellipsoids
from backlit._operators.ellipsoids import Lens, Shading, TracedEllipsoids
from backlit.torch._autograd import apply
from backlit.torch._bvh import Bvh


def trace_ellipsoids(
    means: Tensor,
    scales: Tensor,
    quats: Tensor,
    densities: Tensor,
    features: Tensor,
    origins: Tensor,
    directions: Tensor,
    *,
    tmin: float | Tensor = 0.0,
    tmax: float | Tensor = math.inf,
    min_transmittance: float = 1e-4,
    bvh: Bvh | None = None,
    count_events: bool = False,
    screen_probe: Tensor | None = None,
    projections: Tensor | None = None,
) -> TracedEllipsoids:
    """Integrates overlapping ellipsoids of constant density exactly, along arbitrary rays.

    Every floating-point tensor but `projections` gets a gradient. A primitive that is not finite,
    or has a scale that is not positive, a negative density or a zero quaternion, is skipped.

    Args:
        means: [P, 3] centres.
        scales: [P, 3] semi-axes.
        quats: [P, 4] as w, x, y, z, of any length.
        densities: [P] extinction per unit length.
        features: [P, K, 3] spherical-harmonic coefficients, with K = 1, 4, 9 or 16. The colour is
            ½ plus their sum in the ray's direction.
        origins: [..., 3]. Rays that are laid out as an image are traced faster.
        directions: [..., 3], of any length.
        tmin: The distance at which rays start: a number, or [...].
        tmax: Likewise where they end, such as at a mesh.
        min_transmittance: A ray ends at the first surface that no more light than this reaches.
        bvh: A tree around `ellipsoid_bounds`, to save building one.
        count_events: Whether to return `touch_counts` and `ray_events`.
        screen_probe: [P, 2]. Its values are not read. Its gradient is that of moving each mean by
            one pixel at constant depth.
        projections: For `screen_probe`, [1, 4, 4] or one for each ray: the matrix H with
            (x, y, z, 1) H = (depth · px, depth · py, depth, 1).
    """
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
    means: Tensor,
    scales: Tensor,
    quats: Tensor,
    densities: Tensor,
    features: Tensor,
    world_to_camera: Tensor,
    intrinsics: Tensor,
    resolution: Sequence[int],
    *,
    lens: Lens = "pinhole",
    lens_coefficients: Tensor | None = None,
    jitter: Tensor | None = None,
    shading: Shading = "ray",
    tmin: float | Tensor = 0.0,
    tmax: float | Tensor = math.inf,
    min_transmittance: float = 1e-4,
    count_events: bool = False,
    screen_probe: Tensor | None = None,
) -> TracedEllipsoids:
    """What `trace_ellipsoids` gives for the rays of `camera_rays`, sooner. Images are [N, H, W].

    The arguments are those of the two functions, with these differences.

    Args:
        features: [P, K, 3], or [N, P, K, 3] with `shading="ray"`.
        shading: "ray" finds colours along each ray. "primitive" finds one for each primitive and
            view, by `shade_ellipsoids`: that is quicker, and is what fitted scenes are made for.
        tmin: A number that is not negative, or [N, H, W], in which negative values count as zero.
        screen_probe: [N, P, 2]. It does not allow for the lens.
    """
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
    world_to_camera: Tensor,
    intrinsics: Tensor,
    resolution: Sequence[int],
    *,
    lens: Lens = "pinhole",
    lens_coefficients: Tensor | None = None,
    jitter: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The origins [N, 3] and unit directions [N, H, W, 3] of cameras' rays, in the world.

    Every tensor gets a gradient. A pixel that the lens cannot reach has a zero direction, and such
    a ray meets nothing.

    Args:
        world_to_camera: [N, 4, 4], into axes with x right, y down and z forward.
        intrinsics: [N, 4] as fx, fy, cx, cy. The top left pixel has its centre at (½, ½).
        resolution: Height and width.
        lens_coefficients: [N, C]. For "opencv", up to 8 of k1, k2, p1, p2, k3, k4, k5, k6; for
            "fisheye", up to 4 of k1 to k4. The rest are zero.
        jitter: [N, H, W, 2] offsets in x and y from the pixels' centres.
    """
    cameras = (world_to_camera, intrinsics, lens_coefficients, jitter)
    rays = ellipsoids.camera_rays(apply, cameras, resolution, lens)
    return rays["origins"], rays["directions"]


def shade_ellipsoids(
    means: Tensor, features: Tensor, viewpoints: Tensor, *, degree: int = 3
) -> Tensor:
    """One colour for each primitive and viewpoint, as features [N, P, 1, 3] of degree 0.

    The colour is ln(1 + exp(10 c)) / 10, where c is ½ plus the harmonics up to `degree` in the
    direction from the viewpoint [N, 3] to the mean. Every tensor gets a gradient.
    """
    viewpoints = viewpoints.to(torch.promote_types(viewpoints.dtype, torch.float32))
    shaded: Tensor = ellipsoids.shade_ellipsoids(apply, means, features, viewpoints, degree)
    return shaded


def ellipsoid_bounds(means: Tensor, scales: Tensor, quats: Tensor) -> Tensor:
    """The boxes, float32 [P, 2, 3], that `build_bvh` and `Bvh.refit` take, without gradients."""
    inputs = {"means": means.detach(), "scales": scales.detach(), "quats": quats.detach()}
    return apply(ellipsoids.ELLIPSOID_BOUNDS, inputs, {})["bounds"]
