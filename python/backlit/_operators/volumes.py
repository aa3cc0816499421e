"""Raymarching a mixture of volumetric primitives."""

import math
from numbers import Real
from typing import Any, Generic, Literal

from typing_extensions import NamedTuple

from backlit._core import ArgumentError
from backlit._operators import A, FrontEnd
from backlit._operators.bvh import Bvh

Accumulation = Literal["additive", "multiplicative", "hybrid"]


class MarchedVolumes(NamedTuple, Generic[A]):
    """What each ray saw. There is no background."""

    #: [..., 3], premultiplied by opacity.
    color: A
    #: [...]
    opacity: A
    #: [...]: the ray's parameter t, premultiplied like the colour.
    depth: A


class VolumeFunctions(FrontEnd[A]):
    def march_volumes(
        self,
        origins: A,
        directions: A,
        positions: A,
        rotations: A,
        scales: A,
        templates: A,
        *,
        step: float,
        tmin: float | A = 0.0,
        tmax: float | A = math.inf,
        warps: A | None = None,
        fade_scale: float = 8.0,
        fade_exponent: float = 8.0,
        accumulation: Accumulation = "additive",
        min_transmittance: float = 1e-4,
        additivity: float = 0.5,
        channels_last: bool = True,
        bvh: Bvh[A] | None = None,
    ) -> MarchedVolumes[A]:
        """Marches rays through K posed boxes of voxels. Every array gets a gradient.

        The boxes' arrays may all have a batch axis in front, of size 1 or that of the rays' first.

        Args:
            origins: broadcast to the shape of `directions`.
            directions: [..., 3], used as they are. Images, as [..., H, W, 3], are the quickest.
            positions: [K, 3] centres.
            rotations: [K, 3, 3], whose columns are a box's axes.
            scales: [K, 3] half-extents.
            templates: [K, Dz, Dy, Dx, 4] as red, green, blue and density, with the outermost voxels
                on the box's faces. May be float16 or bfloat16.
            step: samples lie at `origin + (tmin + i * step) * direction`.
            tmin: a number, or an array that broadcasts to [...].
            tmax: likewise. The last step counts by the fraction of it that comes before `tmax`.
            warps: [K, Ez, Ey, Ex, 3]: the point (x, y, z) of [-1, 1]³ in the template that each
                point of the box shows.
            fade_scale: density is scaled by `exp(-fade_scale * sum(|y| ** fade_exponent))` at the
                point y of [-1, 1]³. Zero turns that off.
            fade_exponent: at least 1.
            accumulation: how opacity A follows from S, the sum of density times step: `min(1, S)`,
                `1 - exp(-S)`, or for "hybrid" `min(1, (1 - exp(-k S)) / k)` with `k = 1 -
                additivity`.
            min_transmittance: a multiplicative ray stops once 1 - A has fallen to this. The others
                stop at A = 1.
            additivity: from 0 to 1.
            channels_last: if false, templates and warps have their channels before the spatial
                axes.
            bvh: a kept tree over `volume_bounds`. Without it, one is built.
        """
        rays = tuple(directions.shape[:-1])
        if not directions.shape or directions.shape[-1] != 3:
            shape = list(directions.shape)
            raise ArgumentError(f"march_volumes: `directions` must be [..., 3], but is {shape}")

        # The core takes views, rows and columns.
        batched = positions.ndim != 2
        views, image = (rays[0], rays[1:]) if rays and (batched or len(rays) > 2) else (1, rays)
        grid = (views, math.prod(image[:-1]), image[-1] if image else 1)

        def per_ray(name: str, array: Any, *channels: int) -> Any:
            shape = (*rays, *channels)
            if tuple(array.shape) == shape:
                return _reshaped(array, *grid, *channels)
            sizes = zip(array.shape[::-1], shape[::-1], strict=False)
            if array.ndim > len(shape) or any([a != 1 and a != b for a, b in sizes]):  # noqa: C419
                raise ArgumentError(
                    f"march_volumes: `{name}` must broadcast to {list(shape)}, "
                    f"but has shape {list(array.shape)}"
                )
            return self.library.broadcast_to(array, shape).reshape(*grid, *channels)

        options = {
            "step": float(step),
            "fade_scale": float(fade_scale),
            "fade_exponent": float(fade_exponent),
            "accumulation": accumulation,
            "min_transmittance": float(min_transmittance),
            "additivity": float(additivity),
            "channels_last": bool(channels_last),
        }
        inputs = {
            "origins": per_ray("origins", origins, 3),
            "directions": _reshaped(directions, *grid, 3),
        }
        if not (isinstance(tmin, Real) and isinstance(tmax, Real)):
            ends = [
                self.library.full_like(inputs["directions"][..., 0], float(end))
                if isinstance(end, Real)
                else per_ray(name, end)
                for name, end in (("tmin", tmin), ("tmax", tmax))
            ]
            inputs["ranges"] = self.library.stack(ends, -1)
        else:
            options |= {"tmin": float(tmin), "tmax": float(tmax)}
        boxes = {
            "positions": positions,
            "rotations": rotations,
            "scales": scales,
            "templates": templates,
            "warps": warps,
        }
        for name, array in boxes.items():
            inputs[name] = array if batched or array is None else array[None]
        inputs["bvh"] = None if bvh is None else bvh.nodes

        wanted = ("depth", "built_bvh") if bvh is None else ("depth",)
        outputs = self.apply("march_volumes", inputs, options, wanted)
        rgba = _reshaped(outputs["rgba"], *rays, 4)
        return MarchedVolumes(rgba[..., :3], rgba[..., 3], _reshaped(outputs["depth"], *rays))

    def volume_bounds(self, positions: A, rotations: A, scales: A) -> A:
        """What `build_bvh` and `Bvh.refit` take: [K, 2, 3] or [N, K, 2, 3], without gradients."""
        poses = {"positions": positions, "rotations": rotations, "scales": scales}
        if positions.ndim != 2:
            return self.apply("volume_bounds", poses, {})["bounds"]
        batched = {name: pose[None] for name, pose in poses.items()}
        bounds: A = self.apply("volume_bounds", batched, {})["bounds"][0]
        return bounds


def _reshaped(array: Any, *shape: int) -> Any:
    """A reshape that changes nothing would still cost a node of autograd's."""
    return array if tuple(array.shape) == shape else array.reshape(shape)
