"""The pictures that a fit learns from and is scored on."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from backlit.fit.plan import Masks
from backlit.io import Frame
from backlit.io.images import to_bytes
from backlit.io.origin import ZERO, Origin
from backlit.io.photos import reduced
from backlit.scene import Camera, Mesh, render, undistort
from backlit.scene.defaults import framing_distance
from backlit.scene.mesh import with_opacity

TRAINING_VIEWS, HELD_OUT_VIEWS = 32, 8


@dataclass(frozen=True)
class View:
    name: str
    #: A batch of one.
    camera: Camera
    #: [H, W, 4] bytes, with straight alpha. When photos are many, it stays on the host.
    image: Tensor
    #: [H, W] beside the image: False at the pixels to ignore. None ignores none.
    mask: Tensor | None = None
    #: Where it was read from, if it is a photo.
    frame: Frame | None = None
    #: [H, W, 3] bytes beside the image: what lies behind the part of the world that is fitted.
    backdrop: Tensor | None = None

    @staticmethod
    def of(name: str, camera: Camera, picture: Tensor) -> View:
        """From a premultiplied picture [H, W, 4]."""
        color, alpha = picture.split([3, 1], -1)
        return View(name, camera, to_bytes(torch.cat([color / alpha.clamp(min=1e-6), alpha], -1)))

    def picture(self) -> Tensor:
        """[H, W, 4], premultiplied, on the camera's device."""
        return premultiplied(self.pixels() / 255)

    def pixels(self) -> Tensor:
        """The image, on the camera's device."""
        return self.image.to(self.device, non_blocking=True)

    def used(self) -> Tensor:
        """The mask, on the camera's device."""
        if self.mask is None:
            return torch.ones(self.image.shape[:2], dtype=torch.bool, device=self.device)
        return self.mask.to(self.device, non_blocking=True)

    def weights(self) -> Tensor:
        """[H, W] on the camera's device: 0 at the pixels to ignore, and otherwise 1."""
        return self.used().float()

    def beside(self, tensor: Tensor) -> Tensor:
        """The tensor where the image is kept."""
        return tensor if tensor.device == self.image.device else tensor.cpu().pin_memory()

    def silhouette(self) -> Tensor:
        """[H, W] on the camera's device: alpha, and 1 where an ignored pixel may hide anything."""
        return torch.maximum(self.pixels()[..., 3] / 255, 1 - self.weights())

    @property
    def device(self) -> torch.device:
        return self.camera.intrinsics.device

    def camera_within(self, side: int) -> Camera:
        """The camera of a copy that is at most this wide and high."""
        size = self.camera.width, self.camera.height
        return self.camera.resized(*reduced(size, max(1, max(size) / side)))

    def within(self, pixels: int) -> View:
        """Reduced, if need be, to about this many pixels."""
        return self.reduced(math.sqrt(self.camera.width * self.camera.height / pixels))

    def reduced(self, factor: float) -> View:
        """With each side so many times shorter, if that is more than once."""
        if factor <= 1:
            return self
        size = reduced((self.camera.width, self.camera.height), factor)

        def smaller(picture: Tensor) -> Tensor:
            return resize(picture.to(self.device, non_blocking=True).float()[None], *size)[0]

        used = None if self.mask is None else unmixed(smaller(self.mask[..., None])[..., 0])
        view = self._resampled(self.camera.resized(*size), smaller(self.picture()), used)
        if self.backdrop is None:
            return view
        return replace(view, backdrop=self.beside(smaller(self.backdrop).round().byte()))

    def undistorted(self) -> View:
        """As a pinhole camera with the same intrinsics would have taken it."""
        if self.camera.is_linear:
            return self
        layers = torch.cat([self.picture(), self.weights()[..., None]], -1)
        (layers,), pinhole, (valid,) = undistort(layers[None], self.camera)
        # Beyond the photo nothing is known, unless its border is empty space.
        used = unmixed(layers[..., 4]) & (valid | (layers[..., 3] == 0))
        return self._resampled(pinhole, layers[..., :4], used)

    def _resampled(self, camera: Camera, picture: Tensor, used: Tensor | None) -> View:
        image = self.beside(View.of(self.name, camera, picture).image)
        mask = None if used is None or used.all() else self.beside(used)
        return replace(self, camera=camera, image=image, mask=mask)


@dataclass(frozen=True)
class Dataset:
    train: list[View]
    test: list[View]
    #: Whether alpha tells the object from its background.
    masked: bool
    #: [P, 3] each, from structure from motion.
    points: Tensor | None = None
    point_colors: Tensor | None = None
    #: The mesh of which the views are pictures, if they were rendered. Only scoring reads it.
    reference: Mesh | None = None
    #: The source's coordinates are those of the cameras and points plus this.
    origin: Origin = ZERO
    #: False if every photo is trained on, and `test` holds some of those.
    held_out: bool = True
    #: What the masks were taken to mean.
    masks: Masks = "object"

    @property
    def background(self) -> float:
        """What photos and renders are scored in front of: white if they are masked."""
        return float(self.masked)

    def fingerprint(self) -> Tensor:
        """Numbers that tell this source from another, on any device, if compared to within 0.1.

        Checkpoints keep them. So those of a mesh come from the mesh itself, and not from pictures
        that a later release may draw better.
        """
        if (mesh := self.reference) is None:
            means = [view.image.sum().double() / view.image.numel() for view in self.train]
            return torch.stack(means).to(self.train[0].device)
        corners = mesh.vertices.double()[mesh.triangles.flatten().long()]
        size = (corners - corners.mean(0)).norm(dim=-1).mean()
        shape = [size.log(), *(corners.mean(0) / size), *(corners.std(0) / size)]
        paints = [mesh.colors, *(t for each in mesh.materials for t in (each.color, each.texture))]
        means = [paint.double().mean() for paint in paints if paint is not None]
        return torch.stack([size.new_tensor(len(mesh)), *shape, *means]) * 255

    def frames(self, cameras: Mapping[str, Camera], moved: Callable[[Path], Path]) -> list[Frame]:
        """The source's frames, posed as the training `cameras` are, with their files `moved`."""
        frames = []
        for view in self.train:
            frame = view.frame or Frame(view.name, view.camera, None)
            pose = cameras[view.name].world_to_camera.detach().cpu()
            frames.append(replace(frame, camera=replace(frame.camera, world_to_camera=pose)))
        frames += [view.frame for view in self.test if view.frame and self.held_out]
        return [
            replace(
                each, photo=each.photo and moved(each.photo), mask=each.mask and moved(each.mask)
            )
            for each in frames
        ]

    def focus(self) -> tuple[Tensor, float]:
        """The point [3] nearest to all optical axes, and the radius that a view covers there."""
        cameras = [view.camera.to("cpu") for view in self.train]
        positions = torch.cat([camera.positions for camera in cameras]).double()
        forward = torch.cat([camera.world_to_camera[:, 2, :3] for camera in cameras]).double()
        across = torch.eye(3) - forward[:, :, None] * forward[:, None]

        # Parallel axes meet nowhere, so the point is drawn faintly to a spot ahead of the cameras.
        spread = float((positions - positions.mean(0)).norm(dim=-1).max()) or 1.0
        ahead, pull = (positions + 4 * spread * forward).mean(0), 1e-4
        center = torch.linalg.solve(
            across.mean(0) + pull * torch.eye(3),
            (across @ positions[..., None]).mean(0)[:, 0] + pull * ahead,
        )
        tangents = [max(c.width, c.height) / 2 / float(c.intrinsics[0, 0]) for c in cameras]
        radii = (positions - center).norm(dim=-1) * torch.tensor(tangents).atan().sin()
        if cameras[0].projection == "orthographic":  # Its focal length is pixels per unit.
            radii = torch.tensor(tangents)
        return center.float().to(self.train[0].device), float(radii.median())


@torch.no_grad()
def from_mesh(mesh: Mesh, size: int) -> Dataset:
    """Pictures of a mesh from all round, with its bounding sphere filling the frame."""
    center, radius = mesh.bounding_sphere()

    def views(label: str, count: int, first_azimuth: float) -> list[View]:
        # A Fibonacci spiral spreads any number of directions evenly over the sphere.
        index = torch.arange(count, device=center.device)
        azimuth = first_azimuth + index * 180 * (3 - math.sqrt(5))
        elevation = (1 - (2 * index + 1) / count).asin().rad2deg()
        distance = framing_distance(radius, size, size)
        cameras = Camera.orbit(azimuth, elevation, distance, center, width=size, height=size)
        result = []
        for i in range(count):
            color, alpha, _ = render(
                mesh, cameras[i], light=mesh.default_light(), supersample=mesh.supersample
            )
            picture = torch.cat([color, alpha[..., None]], -1)[0]
            result.append(View.of(f"{label} {i}", cameras[i], picture))
        return result

    train, test = views("training", TRAINING_VIEWS, 0), views("held out", HELD_OUT_VIEWS, 60)
    return Dataset(train, test, masked=True, reference=mesh, origin=mesh.origin)


def premultiplied(image: Tensor) -> Tensor:
    return image * with_opacity(image[..., 3:].expand_as(image[..., :3]))


def unmixed(weights: Tensor) -> Tensor:
    """Of resampled weights, the pixels into which nothing that is ignored has been mixed."""
    return weights > 1 - 1 / 255


def resize(pictures: Tensor, width: int, height: int) -> Tensor:
    """Pictures [N, H, W, C] at a smaller size, each pixel the mean of those that it covers."""
    planes = pictures.movedim(-1, 1)
    if planes.shape[2] % height or planes.shape[3] % width:
        planes = interpolate(planes, (height, width), mode="bilinear", antialias=True)
    else:
        planes = interpolate(planes, (height, width), mode="area")
    return planes.movedim(1, -1)


def sample(picture: Tensor, pixels: Tensor) -> Tensor:
    """A picture [H, W, C] at pixel coordinates [P, 2], as [P, C]. Its border goes on for ever."""
    height, width, _ = picture.shape
    grid = torch.stack([pixels[:, 0] * (2 / width), pixels[:, 1] * (2 / height)], -1) - 1
    planes = picture.movedim(-1, 0)[None]
    return grid_sample(planes, grid[None, None], "bilinear", "border", False)[0, :, 0].T
