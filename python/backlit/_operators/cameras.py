"""Cameras: from pixels to rays, and from points to pixels."""

from collections.abc import Sequence
from typing import Generic, Literal

from typing_extensions import NamedTuple

from backlit._core import ArgumentError
from backlit._operators import A, FrontEnd, Names

Lens = Literal["pinhole", "opencv", "fisheye", "orthographic"]


class ProjectedPoints(NamedTuple, Generic[A]):
    """Where each of N cameras shows each of its P points."""

    #: [N, P, 2] as x and y. They may lie outside the picture.
    pixels: A
    #: [N, P]: z in the camera's frame.
    depths: A
    #: bool [N, P]: false behind the camera, and beyond a fold of its distortion.
    visible: A


class CameraFunctions(FrontEnd[A]):
    def camera_rays(
        self,
        world_to_camera: A,
        intrinsics: A,
        resolution: Sequence[int],
        *,
        lens: Lens = "pinhole",
        lens_coefficients: A | None = None,
        jitter: A | None = None,
    ) -> tuple[A, A]:
        """The origins [N, 3] and unit directions [N, H, W, 3] of cameras' rays, in the world.

        Every array gets a gradient. A pixel that the lens cannot reach has a zero direction, and
        such a ray meets nothing. An orthographic camera's origins are [N, H, W, 3].

        Args:
            world_to_camera: [N, 4, 4], into axes with x right, y down and z forward.
            intrinsics: [N, 4] as fx, fy, cx, cy. The top left pixel has its centre at (½, ½).
            resolution: Height and width.
            lens_coefficients: [N, C]. For "opencv", up to 8 of k1, k2, p1, p2, k3, k4, k5, k6; for
                "fisheye", up to 4 of k1 to k4. The rest are zero.
            jitter: [N, H, W, 2] offsets in x and y from the pixels' centres.
        """
        rays = self._rays(world_to_camera, intrinsics, resolution, lens, lens_coefficients, jitter)
        return rays["origins"], rays["directions"]

    def project_points(
        self,
        points: A,
        world_to_camera: A,
        intrinsics: A,
        *,
        lens: Lens = "pinhole",
        lens_coefficients: A | None = None,
    ) -> ProjectedPoints[A]:
        """Projects `points` [N, P, 3] of the world through the cameras of `camera_rays`.

        Every array gets a gradient.
        """
        inputs = {
            "points": points,
            "world_to_camera": world_to_camera,
            "intrinsics": intrinsics,
            "lens_coefficients": lens_coefficients,
        }
        found = self.apply("project_points", inputs, {"lens": lens})
        return ProjectedPoints(found["pixels"], found["depths"], found["visible"] != 0)

    def _rays(
        self,
        world_to_camera: A,
        intrinsics: A,
        resolution: Sequence[int],
        lens: Lens,
        lens_coefficients: A | None,
        jitter: A | None,
        wanted: Names = (),
    ) -> dict[str, A]:
        if len(resolution) != 2 or resolution[0] < 0 or resolution[1] < 0:
            raise ArgumentError(
                f"camera_rays: `resolution` must be (height, width), but is {tuple(resolution)}"
            )
        inputs = {
            "world_to_camera": world_to_camera,
            "intrinsics": intrinsics,
            "lens_coefficients": lens_coefficients,
            "jitter": jitter,
        }
        options = {"lens": lens, "height": resolution[0], "width": resolution[1]}
        return self.apply("camera_rays", inputs, options, wanted)
