"""One camera model for meshes, volumes and ellipsoids."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

import backlit.torch as ops
from backlit._core import ArgumentError
from backlit.scene._record import Record
from backlit.torch._upright import label_upright

Projection = Literal["perspective", "fisheye", "orthographic"]

#: A tensor, or plain numbers from which one is made.
Numbers = Tensor | float | Sequence[float] | Sequence[Sequence[float]]

# The near plane; the far one is at infinity. Depth is -_NEAR / z, which tends to zero, where floats
# are densest. So it has all the digits of z at any distance, as "reversed Z" does.
_NEAR = 2.0**-40


@dataclass(frozen=True, eq=False)
class Camera(Record):
    """A batch of N cameras that take pictures of one size. Every tensor is differentiable.

    The axes are OpenCV's: x right, y down, z forward. Pixel [i, j] has its centre at
    (j + ½, i + ½), and row 0 is the top of the picture.

    Attributes:
        world_to_camera: [N, 4, 4], rigid.
        intrinsics: [N, 4], as fx, fy, cx, cy in pixels. For an orthographic camera, fx and fy are
            pixels per world unit.
        distortion: [N, 4] as k1, k2, p1, p2, or [N, 8] with k3 to k6 appended, as in OpenCV. For a
            fisheye, [N, 4] as k1 to k4.
    """

    world_to_camera: Tensor
    intrinsics: Tensor
    width: int
    height: int
    _: KW_ONLY
    projection: Projection = "perspective"
    distortion: Tensor | None = None

    def __post_init__(self) -> None:
        self._expect("world_to_camera", "N", 4, 4)
        self._expect("intrinsics", len(self), 4)
        self._expect("distortion", len(self), 4 if self.projection == "fisheye" else (4, 8))
        if self.projection not in get_args(Projection):
            self._refuse("projection", f"one of {get_args(Projection)}", repr(self.projection))
        if self.projection == "orthographic" and self.distortion is not None:
            self._refuse("distortion", "None for an orthographic camera", "given")
        for name in ("width", "height"):
            if getattr(self, name) < 1:
                self._refuse(name, "positive", getattr(self, name))

    @staticmethod
    def from_opencv(
        matrix: Tensor,
        world_to_camera: Tensor,
        width: int,
        height: int,
        *,
        projection: Projection = "perspective",
        distortion: Tensor | None = None,
    ) -> Camera:
        """From a calibration matrix K [3, 3] and a pose [4, 4], either of which may be batched.

        K is taken as COLMAP has it. OpenCV's own calibration puts the first pixel's centre at 0:
        add ½ to its cx and cy.
        """
        if matrix[..., 0, 1].any():
            raise ArgumentError("Camera: `matrix` must have no skew, but K[0, 1] is not zero")
        intrinsics = matrix[..., [0, 1, 0, 1], [0, 1, 2, 2]]
        return _batched(world_to_camera, intrinsics, width, height, projection, distortion)

    @staticmethod
    def from_opengl(view: Tensor, projection: Tensor, width: int, height: int) -> Camera:
        """From OpenGL's view and projection matrices [4, 4] or [N, 4, 4], for column vectors."""
        orthographic = not projection[..., 3, 2].any()
        shift = projection[..., :2, 3] if orthographic else -projection[..., :2, 2]
        half = view.new_tensor([width / 2, height / 2])
        focal = half * projection[..., [0, 1], [0, 1]]
        center = half * (1 + shift * view.new_tensor([1, -1]))
        pose = view * view.new_tensor([1, -1, -1, 1])[:, None]
        kind: Projection = "orthographic" if orthographic else "perspective"
        return _batched(pose, torch.cat([focal, center], -1), width, height, kind)

    @staticmethod
    def look_at(
        eye: Numbers,
        target: Numbers = (0, 0, 0),
        up: Numbers = (0, 1, 0),
        *,
        width: int,
        height: int,
        fov: Numbers = 40,
        projection: Projection = "perspective",
    ) -> Camera:
        """From points [3] or [N, 3] and the vertical field of view in degrees.

        An orthographic camera frames the plane of the target as a perspective one would.
        """
        *points, fov = as_tensors(eye, target, up, fov)
        origin, goal, upward = torch.broadcast_tensors(*points)
        forward = normalize(goal - origin, dim=-1)
        right = torch.linalg.cross(forward, normalize(upward, dim=-1))
        if (right.norm(dim=-1) < 1e-6).any():
            raise ArgumentError("Camera: `target - eye` must be neither zero nor parallel to `up`")
        right = normalize(right, dim=-1)
        rotation = torch.stack([right, torch.linalg.cross(forward, right), forward], -2)

        half_angle = fov.deg2rad() / 2
        focal = height / 2 / (half_angle if projection == "fisheye" else half_angle.tan())
        if projection == "orthographic":
            focal = focal / (goal - origin).norm(dim=-1)
        center = (torch.full_like(focal, side / 2) for side in (width, height))
        intrinsics = torch.stack([focal, focal, *center], -1)
        pose = _rigid(rotation, -_product(rotation, origin[..., None])[..., 0])
        return _batched(pose, intrinsics, width, height, projection)

    @staticmethod
    def orbit(
        azimuth: Numbers,
        elevation: Numbers,
        distance: Numbers,
        target: Numbers = (0, 0, 0),
        up: Numbers = (0, 1, 0),
        *,
        width: int,
        height: int,
        fov: Numbers = 40,
        projection: Projection = "perspective",
    ) -> Camera:
        """Looks at `target` from angles in degrees, each a number or [N].

        Azimuth turns anticlockwise about `up`. At zero the camera is on +z when y is up, and on +x
        when z is.
        """
        azimuth, elevation, distance, target, up = as_tensors(
            azimuth, elevation, distance, target, up
        )
        turn, tilt = azimuth.deg2rad()[..., None], elevation.deg2rad()[..., None]
        up = normalize(up, dim=-1)
        front = torch.eye(3).to(up)[(up.abs().argmax(-1) + 1) % 3]
        side = normalize(torch.linalg.cross(up, front), dim=-1)
        level = turn.cos() * torch.linalg.cross(side, up) + turn.sin() * side
        eye = target + distance[..., None] * (tilt.cos() * level + tilt.sin() * up)
        overhead = tilt.cos() * up - tilt.sin() * level  # Well defined at the poles too.
        return Camera.look_at(
            eye, target, overhead, width=width, height=height, fov=fov, projection=projection
        )

    @staticmethod
    def stack(cameras: Sequence[Camera]) -> Camera:
        """Joins batches that share their size and kind of lens."""
        first = cameras[0]
        if len(cameras) == 1:
            return first
        if len(kinds := {camera._kind for camera in cameras}) > 1:
            raise ArgumentError(
                "Camera: a batch must share its width, height, projection and number of distortion "
                f"coefficients, but has {sorted(kinds)}"
            )
        distortions = [camera.distortion for camera in cameras if camera.distortion is not None]
        return replace(
            first,
            world_to_camera=torch.cat([camera.world_to_camera for camera in cameras]),
            intrinsics=torch.cat([camera.intrinsics for camera in cameras]),
            distortion=torch.cat(distortions) if distortions else None,
        )

    def __len__(self) -> int:
        return len(self.world_to_camera)

    def __getitem__(self, index: int | slice | list[int] | Tensor) -> Camera:
        """Some of the cameras; a number gives a batch of one."""
        return self._map(lambda tensor: tensor[index].reshape(-1, *tensor.shape[1:]))

    @property
    def positions(self) -> Tensor:
        """The cameras' centres in the world, [N, 3]."""
        return -_product(self._translation, self._rotation)[:, 0]

    @property
    def is_linear(self) -> bool:
        """Whether straight lines stay straight in the picture, as a rasterizer needs."""
        return self.distortion is None and self.projection != "fisheye"

    def resized(self, width: int, height: int) -> Camera:
        """The same view in another number of pixels."""
        by_axis = self.intrinsics.unflatten(1, (2, 2))
        x, y = by_axis[..., 0] * (width / self.width), by_axis[..., 1] * (height / self.height)
        intrinsics = torch.stack([x, y], -1).flatten(1)
        return replace(self, intrinsics=intrinsics, width=width, height=height)

    def moved(self, rotation: Tensor, translation: Tensor, pivot: Numbers | None = None) -> Camera:
        """Turns the world by a rotation vector, then shifts it: [N, 3] each, in the camera's frame.

        Optimising the two from zero refines a pose. The turn is about the camera, or about a
        `pivot` [3] or [N, 3] in the world, such as an object's middle, which then stays in place.
        """
        turns = rotation_matrices(rotation)
        if pivot is not None:
            local = self.to_camera(as_tensors(translation, pivot)[1].reshape(-1, 1, 3))[:, 0]
            translation = translation + local - _product(turns, local[..., None])[..., 0]
        motion = _rigid(turns, translation)
        return replace(self, world_to_camera=_product(motion, self.world_to_camera))

    def to_camera(self, points: Tensor) -> Tensor:
        """World points [P, 3] or [N, P, 3] in each camera's frame, [N, P, 3]."""
        local = self._translation
        # An axis at a time, which takes a third of the memory of `_product`.
        for coordinate, column in zip(points.split(1, -1), self._rotation.unbind(-1), strict=True):
            local = torch.addcmul(local, coordinate, column[:, None])
        return local

    def project(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Pixels [N, P, 2] as (x, y), and depths [N, P], of points [P, 3] or [N, P, 3]."""
        return self._project(points)[:2]

    def sees(self, points: Tensor) -> Tensor:
        """Which points [P, 3] or [N, P, 3] each camera has in its picture, as booleans [N, P]."""
        pixels, _, visible = self._project(points.detach())
        x, y = pixels.unbind(-1)
        return visible & (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)

    def pixel_size(self, depth: Tensor | float) -> Tensor:
        """[N]: the width in the world of a pixel near the axis, at a depth or at depths [N]."""
        return (1 if self.projection == "orthographic" else depth) / self.intrinsics[:, 0]

    def rays(self, offsets: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """World origins and unit directions [N, H, W, 3] of the rays through the pixels.

        `offsets` [N, H, W, 2] places each ray within its pixel, from 0 to 1; the default is ½.
        A pixel that the lens cannot reach gets a zero direction.
        """
        jitter = None if offsets is None else offsets - 0.5
        origins, directions = ops.camera_rays(**self._arguments, jitter=jitter)
        if origins.ndim == 2:
            origins = origins[:, None, None].expand_as(directions)
        return origins, directions

    def clip_positions(self, points: Tensor) -> Tensor:
        """Points [V, 3] or [N, V, 3] as the clip-space positions [N, V, 4] that `rasterize` takes.

        Pictures come out upright. Nothing in front of the camera is cut, and depths from separate
        calls can be compared. A point that is not finite stays so, and spoils no gradient.
        """
        return self._clip_positions(points, one_range=False)

    def _clip_positions(self, points: Tensor, one_range: bool) -> Tensor:
        """With `one_range`, depths can be compared between the cameras."""
        if not self.is_linear:
            raise ArgumentError(
                "Camera: a fisheye or a distorted lens has no clip space; `render` draws meshes "
                "through either"
            )
        finite = points.isfinite().all(-1, keepdim=True)
        x, y, z = self.to_camera(points.where(finite, 0)).split(1, -1)
        if self.projection == "orthographic":
            w, depth = torch.ones_like(z), _orthographic_depth(z, finite, one_range)
        else:
            w, depth = z, torch.full_like(z, -_NEAR)
        fx, fy, cx, cy = self.resized(2, 2).intrinsics[:, None, :, None].unbind(2)
        positions = torch.cat([fx * x + (cx - 1) * w, fy * y + (cy - 1) * w, depth, w], -1)
        return label_upright(positions.where(finite, torch.nan))

    def _project(self, points: Tensor) -> ops.ProjectedPoints[Tensor]:
        arguments = self._arguments
        del arguments["resolution"]
        if points.shape[:-2] in ((), (1,)):
            points = points.expand(len(self), -1, -1)
        return ops.project_points(points, **arguments)

    @property
    def _kind(self) -> tuple[int, int, str, int]:
        """What the cameras of one batch share."""
        coefficients = 0 if self.distortion is None else self.distortion.shape[1]
        return self.width, self.height, self.projection, coefficients

    @property
    def _arguments(self) -> dict[str, Any]:
        """The camera as the operators take it."""
        bent = "pinhole" if self.distortion is None else "opencv"
        return {
            "world_to_camera": self.world_to_camera,
            "intrinsics": self.intrinsics,
            "resolution": (self.height, self.width),
            "lens": bent if self.projection == "perspective" else self.projection,
            "lens_coefficients": self.distortion,
        }

    @property
    def _rotation(self) -> Tensor:
        return self.world_to_camera[:, :3, :3]

    @property
    def _translation(self) -> Tensor:
        return self.world_to_camera[:, None, :3, 3]


def rotation_matrices(vectors: Tensor) -> Tensor:
    """[N, 3, 3] for rotation vectors [N, 3], with a finite gradient at zero."""
    identity = torch.eye(3, dtype=vectors.dtype, device=vectors.device)
    cross = identity[None].cross(vectors[:, None], -1)
    half_turns: Tensor = vectors.norm(dim=-1)[:, None, None] / torch.pi
    squared = _product(cross, cross)
    return identity + half_turns.sinc() * cross + (half_turns / 2).sinc().square() * squared / 2


def _orthographic_depth(z: Tensor, finite: Tensor, one_range: bool) -> Tensor:
    """Clip z for distances [N, V, 1].

    Only a depth of -1 cuts, and there floats are sparse. So if there is something behind the camera
    to cut, the range must end at the furthest point.
    """
    distances = pad(z.detach().where(finite, 0), (0, 0, 0, 1))
    axes = (0, 1) if one_range else (1,)
    near, far = distances.amin(axes, keepdim=True), distances.amax(axes, keepdim=True)
    return torch.where(near < 0, z / far.clamp(min=_NEAR) - 1, _NEAR * z)


def _product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` in their own precision: autocast and TF32 leave `@` only three digits."""
    return (left[..., None] * right[..., None, :, :]).sum(-2)


def as_tensors(*values: Numbers) -> list[Tensor]:
    """The values as tensors like the first real tensor among them."""
    real = (value for value in values if isinstance(value, Tensor) and value.is_floating_point())
    like = next(real, torch.empty(0))
    return [torch.as_tensor(value, dtype=like.dtype, device=like.device) for value in values]


def _rigid(rotation: Tensor, translation: Tensor) -> Tensor:
    last_row = torch.eye(4, dtype=rotation.dtype, device=rotation.device)[3:]
    top = torch.cat([rotation, translation[..., None]], -1)
    return torch.cat([top, last_row.expand(*top.shape[:-2], 1, 4)], -2)


def _batched(
    pose: Tensor,
    intrinsics: Tensor,
    width: int,
    height: int,
    projection: Projection,
    distortion: Tensor | None = None,
) -> Camera:
    """A camera from parts of which any may lack the batch axis."""
    batch = max((1,), pose.shape[:-2], intrinsics.shape[:-1])
    return Camera(
        pose.expand(*batch, -1, -1),
        intrinsics.expand(*batch, -1),
        width,
        height,
        projection=projection,
        distortion=None if distortion is None else distortion.expand(*batch, -1),
    )
