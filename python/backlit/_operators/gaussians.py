"""Gaussian splatting: projection, and then blending."""

import math
from collections.abc import Mapping, Sequence
from typing import Generic, Literal

from typing_extensions import NamedTuple

from backlit._core import ArgumentError
from backlit._operators import A, FrontEnd, Names, Options
from backlit._operators.cameras import Lens

Depth = Literal["linear", "inverse"]

#: So many colours travel with a splat. More are blended from their own array.
_OWN_COLORS = 3


class SplattedGaussians(NamedTuple, Generic[A]):
    """N pictures of P Gaussians, and where each Gaussian fell in them."""

    #: [N, H, W, D], premultiplied, and over the background if there is one.
    color: A
    #: [N, H, W]
    opacity: A
    #: [N, H, W] if it was asked for, premultiplied: the mean is `depth / opacity`.
    depth: A | None
    #: int32 [N, P, 2]: half the sides of each splat's box, in pixels. Zero if it was culled.
    radii: A
    #: [N, P, 2]: the splats' centres, in pixels. The pictures' gradients pass through this array.
    means2d: A
    #: [N, P]: their z in the camera's frame.
    depths: A


class GaussianFunctions(FrontEnd[A]):
    def render_gaussians(
        self,
        means: A,
        scales: A | None,
        quats: A | None,
        opacities: A,
        features: A,
        world_to_camera: A,
        intrinsics: A,
        resolution: Sequence[int],
        *,
        degree: int | None = None,
        covariances: A | None = None,
        lens: Lens = "pinhole",
        lens_coefficients: A | None = None,
        background: A | None = None,
        depth: Depth | None = None,
        max_depth: A | None = None,
        antialiased: bool = False,
        near: float = 0.01,
        far: float = math.inf,
        blur: float = 0.3,
        min_radius: float = 0.0,
        max_alpha: float = 0.999,
        min_compensation: float = 0.0,
        screen_probe: A | None = None,
        absolute_probe: A | None = None,
    ) -> SplattedGaussians[A]:
        """Splats 3D Gaussians into N pictures, blending them in the order of their centres' depths.

        Every floating-point array but `max_depth` gets a gradient, the cameras' included. A
        Gaussian whose projection is not finite is culled, as is one with a zero quaternion.

        Args:
            means: [P, 3] centres.
            scales: [P, 3] standard deviations.
            quats: [P, 4] as w, x, y, z, of any length.
            opacities: [P] at the centres.
            features: [P, D] values to blend, or with `degree`, [P, K, 3] spherical harmonics. A
                leading axis N gives each view its own.
            world_to_camera: [N, 4, 4], as for `camera_rays`. So are `intrinsics` [N, 4],
                `resolution`, `lens` and `lens_coefficients`.
            degree: From 0 to 4. The colour is ½ plus the first (degree + 1)² harmonics in the
                direction from the camera to the mean, and at least 0.
            covariances: [P, 3, 3] in place of `scales` and `quats`. The upper triangle is read.
            background: [N, D].
            depth: Also blends each Gaussian's z, or 1 / z.
            max_depth: [N, H, W]. Gaussians with a greater z are left out, such as behind a mesh.
            antialiased: Lowers each opacity by as much as `blur` widens the splat.
            near: Gaussians whose centre has a lesser z are culled, and likewise beyond `far`.
            blur: A variance in square pixels, added to each splat in every direction.
            min_radius: Splats with no greater radius, in pixels, are culled.
            max_alpha: No splat is more opaque than this at a pixel.
            min_compensation: The least factor by which `antialiased` lowers an opacity.
            screen_probe: [N, P, 2]. Its values are not read. Its gradient is that of moving each
                splat by one pixel, which densification goes by.
            absolute_probe: Likewise, but each pixel's part of that gradient counts by its size.
        """
        if len(resolution) != 2:
            raise ArgumentError(
                "render_gaussians: `resolution` must be (height, width), but is "
                f"{tuple(resolution)}"
            )
        inputs = {
            "means": means,
            "scales": scales,
            "quats": quats,
            "covariances": covariances,
            "opacities": opacities,
            "world_to_camera": world_to_camera,
            "intrinsics": intrinsics,
            "lens_coefficients": lens_coefficients,
        }
        size = {"height": resolution[0], "width": resolution[1]}
        options = {
            **size,
            "lens": lens,
            "depth": depth or "linear",
            "antialiased": antialiased,
            "near": float(near),
            "far": float(far),
            "blur": float(blur),
            "min_radius": float(min_radius),
            "min_compensation": float(min_compensation),
        }
        splats = self._project_gaussians(inputs, features, degree, options)
        extras = {
            "background": background,
            "max_depth": max_depth,
            "screen_probe": screen_probe,
            "absolute_probe": absolute_probe,
        }
        images = self._blend_gaussians(
            splats, features, extras, {**size, "max_alpha": float(max_alpha)}, depth is not None
        )
        return SplattedGaussians(
            images["color"],
            images["opacity"],
            images.get("depth"),
            splats["radii"],
            splats["means2d"],
            splats["depths"],
        )

    def _project_gaussians(
        self,
        inputs: Mapping[str, A | None],
        features: A | None,
        degree: int | None,
        options: Options,
        wanted: Names = (),
    ) -> dict[str, A]:
        """The first step. The drop-ins work on its results before they take the second."""
        if degree is not None:
            options = {**options, "harmonics": True, "degree": degree}
        elif _channels(features) > _OWN_COLORS:
            features = None
        return self.apply("project_gaussians", {**inputs, "features": features}, options, wanted)

    def _blend_gaussians(
        self,
        splats: Mapping[str, A],
        features: A | None,
        extras: Mapping[str, A | None],
        options: Options,
        with_depth: bool,
    ) -> dict[str, A]:
        """The second step, for the same `features`."""
        channels = _channels(features)
        inputs = {
            "means2d": splats["means2d"],
            "splats": splats["splats"],
            "depths": splats["depths"],
            "features": features if channels > _OWN_COLORS else None,
            **extras,
        }
        wanted = ("depth",) if with_depth else ()
        return self.apply("blend_gaussians", inputs, {**options, "channels": channels}, wanted)


def _channels(features: object) -> int:
    """Zero for what is no array of features, so that the operator says what is wrong with it."""
    shape: Sequence[int] = getattr(features, "shape", ())
    return shape[-1] if len(shape) > 0 else 0
