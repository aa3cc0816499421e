"""Exact rendering of solid ellipsoids."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Generic, Literal, get_args

from typing_extensions import NamedTuple

from backlit._core import ArgumentError
from backlit._operators import A, Names, choice
from backlit._operators.bvh import Bvh
from backlit._operators.cameras import CameraFunctions, Lens

Shading = Literal["ray", "primitive"]

#: The harmonic of degree 0. A colour c is the single coefficient (c - ½) / CONSTANT_HARMONIC.
CONSTANT_HARMONIC = 0.28209479177387814

_SCENE = ("means", "scales", "quats", "densities", "features")


class TracedEllipsoids(NamedTuple, Generic[A]):
    """What each ray sees."""

    #: [..., 3], premultiplied: add `(1 - opacity) * background`.
    color: A
    #: [...]
    opacity: A
    #: [...], premultiplied: the mean distance along the ray is `depth / opacity`. This and the
    #: next are None with `depth=False`.
    depth: A
    #: [...], the distortion loss of Mip-NeRF 360, in unwarped distance.
    distortion: A
    #: With `count_events`, int32 [P], or [N, P] for views: how often each surface was crossed.
    touch_counts: A | None = None
    #: With `count_events`, int32 [...]: how many surfaces each ray crossed.
    ray_events: A | None = None


_FIELDS = TracedEllipsoids._fields


def extras(depth: bool, count_events: bool) -> Names:
    """The optional outputs that these arguments ask for."""
    return (_FIELDS[2:4] if depth else ()) + (_FIELDS[4:] if count_events else ())


class EllipsoidFunctions(CameraFunctions[A]):
    def trace_ellipsoids(
        self,
        means: A,
        scales: A,
        quats: A,
        densities: A,
        features: A,
        origins: A,
        directions: A,
        *,
        tmin: float | A = 0.0,
        tmax: float | A = math.inf,
        min_transmittance: float = 1e-4,
        bvh: Bvh[A] | None = None,
        depth: bool = True,
        count_events: bool = False,
        screen_probe: A | None = None,
        projections: A | None = None,
    ) -> TracedEllipsoids[A]:
        """Integrates overlapping ellipsoids of constant density exactly, along arbitrary rays.

        Every floating-point array but `projections` gets a gradient. A primitive that is not
        finite, or has a scale that is not positive, a negative density or a zero quaternion, is
        skipped.

        Args:
            means: [P, 3] centres.
            scales: [P, 3] semi-axes.
            quats: [P, 4] as w, x, y, z, of any length.
            densities: [P] extinction per unit length.
            features: [P, K, 3] spherical-harmonic coefficients, with K = 1, 4, 9 or 16. The colour
                is ½ plus their sum in the ray's direction.
            origins: [..., 3]. Rays that are laid out as an image are traced faster.
            directions: [..., 3], of any length.
            tmin: The distance at which rays start: a number, or [...].
            tmax: Likewise where they end, such as at a mesh.
            min_transmittance: A ray ends at the first surface that no more light than this reaches.
            bvh: A tree around `ellipsoid_bounds`, to save building one.
            depth: Whether to find `depth` and `distortion`, which cost the forward pass some time.
            count_events: Whether to return `touch_counts` and `ray_events`.
            screen_probe: [P, 2]. Its values are not read. Its gradient is that of moving each mean
                by one pixel at constant depth.
            projections: For `screen_probe`, [1, 4, 4] or one for each ray: the matrix H with
                (x, y, z, 1) H = (depth · px, depth · py, depth, 1).
        """
        inputs = {
            "origins": origins,
            "directions": directions,
            "bvh": None if bvh is None else bvh.nodes,
            "screen_probe": screen_probe,
            "projections": None if screen_probe is None else projections,
        }
        scene, wanted = (means, scales, quats, densities, features), extras(depth, count_events)
        return self._integrate(
            "trace_ellipsoids", scene, inputs, tmin, tmax, min_transmittance, wanted
        )

    def render_ellipsoids(
        self,
        means: A,
        scales: A,
        quats: A,
        densities: A,
        features: A,
        world_to_camera: A,
        intrinsics: A,
        resolution: Sequence[int],
        *,
        lens: Lens = "pinhole",
        lens_coefficients: A | None = None,
        jitter: A | None = None,
        shading: Shading = "ray",
        tmin: float | A = 0.0,
        tmax: float | A = math.inf,
        min_transmittance: float = 1e-4,
        depth: bool = True,
        count_events: bool = False,
        screen_probe: A | None = None,
    ) -> TracedEllipsoids[A]:
        """What `trace_ellipsoids` gives for the rays of `camera_rays`, sooner, as [N, H, W].

        The arguments are those of the two functions, with these differences.

        Args:
            features: [P, K, 3], or [N, P, K, 3] with `shading="ray"`.
            shading: "ray" finds colours along each ray. "primitive" finds one for each primitive
                and view, by `shade_ellipsoids`: that is quicker, and is what fitted scenes are made
                for.
            tmin: A number that is not negative, or [N, H, W], in which negative values count as
                zero.
            screen_probe: [N, P, 2]. It does not allow for distortion.
        """
        more = () if screen_probe is None else ("projections",)
        rays = self._rays(
            world_to_camera, intrinsics, resolution, lens, lens_coefficients, jitter, more
        )
        if choice("render_ellipsoids", "shading", shading, get_args(Shading)):
            points, viewpoints = means, rays["origins"]
            if lens == "orthographic":  # It sees every primitive from the same side.
                points, viewpoints = self.library.zeros_like(means), -world_to_camera[:, 2, :3]
            features = self._shade(points, features, viewpoints, {"degree": 3})
        scene, wanted = (means, scales, quats, densities, features), extras(depth, count_events)
        if lens == "orthographic":
            arrays = {**rays, "screen_probe": screen_probe}
            return self._trace_views(scene, arrays, tmin, tmax, min_transmittance, wanted)
        inputs = {**rays, "world_to_camera": world_to_camera, "screen_probe": screen_probe}
        return self._integrate(
            "render_ellipsoids", scene, inputs, tmin, tmax, min_transmittance, wanted
        )

    def shade_ellipsoids(self, means: A, features: A, viewpoints: A, *, degree: int = 3) -> A:
        """One colour for each primitive and viewpoint, as features [N, P, 1, 3] of degree 0.

        The colour is ln(1 + exp(10 c)) / 10, where c is ½ plus the harmonics up to `degree` in the
        direction from the viewpoint [N, 3] to the mean. Every array gets a gradient.
        """
        wide = self.library.promote_types(viewpoints.dtype, self.library.float32)
        return self._shade(means, features, self.astype(viewpoints, wide), {"degree": degree})

    def ellipsoid_bounds(self, means: A, scales: A, quats: A) -> A:
        """The boxes, float32 [P, 2, 3], that `build_bvh` and `Bvh.refit` take. No gradients."""
        inputs = {"means": means, "scales": scales, "quats": quats}
        return self.apply("ellipsoid_bounds", inputs, {})["bounds"]

    def _integrate(
        self,
        operator: str,
        scene: Sequence[A],
        inputs: dict[str, A | None],
        tmin: float | A,
        tmax: float | A,
        min_transmittance: float,
        wanted: Names,
        moments: str = "exact",
    ) -> TracedEllipsoids[A]:
        """Calls either operator that integrates along rays."""
        arrays: dict[str, Any] = {name: scene[i] for i, name in enumerate(_SCENE)} | inputs
        options = {"min_transmittance": float(min_transmittance), "moments": moments}
        for name, bound in (("tmin", tmin), ("tmax", tmax)):
            if isinstance(bound, Real):
                options[name] = float(bound)
            else:
                arrays[name] = bound
        outputs: dict[str, Any] = self.apply(operator, arrays, options, wanted)
        return TracedEllipsoids(*[outputs.get(name) for name in _FIELDS])  # type: ignore[arg-type]

    def _trace_views(
        self,
        scene: Sequence[A],
        rays: dict[str, Any],
        tmin: Any,
        tmax: Any,
        min_transmittance: float,
        wanted: Names,
    ) -> TracedEllipsoids[A]:
        """Renders parallel rays, which share no origin to cull tiles from, by tracing each view."""
        *shapes, features = scene
        count = rays["directions"].shape[0]
        if count == 0:
            raise ArgumentError("render_ellipsoids: there must be an orthographic camera, or more")
        per_view = {
            "features": features if features.ndim == 4 else None,
            "tmin": tmin,
            "tmax": tmax,
        }
        for name, array in (rays | per_view).items():
            if getattr(array, "shape", (count,))[:1] != (count,):
                raise ArgumentError(
                    f"render_ellipsoids: `{name}` must have one entry for each of {count} cameras, "
                    f"but has shape {list(array.shape)}"
                )
        views = []
        for i in range(count):
            inputs = {name: array[i] for name, array in rays.items() if array is not None}
            if "projections" in inputs:
                inputs["projections"] = inputs["projections"][None]
            own = (*shapes, features[i] if features.ndim == 4 else features)
            near, far = (float(t) if isinstance(t, Real) else t[i] for t in (tmin, tmax))
            views.append(
                self._integrate(
                    "trace_ellipsoids", own, inputs, near, far, min_transmittance, wanted
                )
            )
        fields = zip(*views, strict=True)
        stacks: list[Any] = [None if f[0] is None else self.library.stack(f) for f in fields]
        return TracedEllipsoids(*stacks)

    def _shade(self, means: A, features: A, viewpoints: A, options: dict[str, Any]) -> A:
        for name, points in (("means", means), ("viewpoints", viewpoints)):
            if points.ndim != 2 or points.shape[1] != 3:
                raise ArgumentError(
                    f"shade_ellipsoids: `{name}` must be a list of points, with shape [..., 3] "
                    f"and two axes, but has shape {list(points.shape)}"
                )
        inputs = {"directions": means - viewpoints[:, None], "features": features}
        return self.apply("shade_ellipsoids", inputs, options)["shaded"]
