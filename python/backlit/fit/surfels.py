"""A fit of Gaussians that is good for their depth rather than their looks.

Plain splats explain photos with a haze. Here they are flattened into discs, drawn together along
each ray, and turned to agree with the surface that they make (Huang et al. 2024, "2D Gaussian
splatting"). That surface is where each ray meets the blend of its discs' planes (Chen et al. 2024,
"PGSR").
"""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from backlit.fit import ranks
from backlit.fit.dataset import Dataset
from backlit.fit.gaussians import GaussiansTrainer
from backlit.fit.loop import Loop
from backlit.fit.recipe import Recipe
from backlit.fit.trainer import Batch, Settings
from backlit.io.stages import Stages
from backlit.scene import Camera, Gaussians
from backlit.torch import render_gaussians

# Until then discs flatten, down to this thickness for their width. Then the terms below begin.
_FLATTENING, _THICKNESS = 0.25, 0.02
_SPREAD_WEIGHT, _NORMAL_WEIGHT = 0.2, 0.05
# Colour that changes freely with the view would make up for wrong depths.
_DEGREE = 1
# A ray that grazes a plane meets it nowhere in particular.
_LEAST_COSINE = 0.1


class Geometry(NamedTuple):
    """What the rays through N pictures meet."""

    #: [N, H, W, 3]: where they cross the blend of the discs' planes.
    points: Tensor
    #: [N, H, W, 3]: the discs' normals, towards the camera and premultiplied.
    normals: Tensor
    #: [N, H, W].
    opacity: Tensor
    #: [N, H, W]: the standard deviation of the logarithm of the discs' depths.
    spread: Tensor


class SurfelTrainer(GaussiansTrainer):
    """Each disc's normal is its third axis."""

    @staticmethod
    def recipe(dataset: Dataset, settings: Settings) -> Recipe:
        usual = GaussiansTrainer.recipe(dataset, settings)
        # Small photos would get more discs than one of them has pixels, and nothing to place them
        # by.
        pixels = [math.prod(_size(view.camera)) for view in dataset.train]
        density = min(usual.primitives_per_root_pixel, max(pixels) / math.sqrt(sum(pixels)))
        return replace(
            usual, primitives_per_root_pixel=density, degree_interval=1.01 / (_DEGREE + 1)
        )

    def phase(self, step: int) -> Hashable:
        return super().phase(step), self._is_flat(step)

    def loss(self, batch: Batch) -> Tensor:
        loss = super().loss(batch)
        if not self._is_flat(batch.step):
            return loss
        camera = batch.camera.resized(*(max(3, side // 2) for side in _size(batch.camera)))
        points, normals, opacity, spread = geometry(self.scene(), camera, self._length)
        down, across = points[:, 2:] - points[:, :-2], points[:, :, 2:] - points[:, :, :-2]
        slopes = normalize(down[:, :, 1:-1].cross(across[:, 1:-1], -1), dim=-1, eps=1e-30)
        agreement = (slopes * normals[:, 1:-1, 1:-1]).sum(-1)
        disagreement = opacity[:, 1:-1, 1:-1].mean() - agreement.mean()
        return loss + _SPREAD_WEIGHT * spread.mean() + _NORMAL_WEIGHT * disagreement

    @torch.no_grad()
    def update(self, step: int) -> None:
        super().update(step)
        log_scales = self._adam["log_scales"]
        thickness = math.log(_THICKNESS) * min(1, (step + 1) / (_FLATTENING * self._steps))
        log_scales[:, 2] = log_scales[:, :2].amin(1) + thickness

    def result(self) -> tuple[Gaussians, Tensor]:
        """The discs, and each training photo's gains [N, 3] for exposure and white balance."""
        scene = self.scene().detach()
        features = scene.features[:, : (_DEGREE + 1) ** 2].contiguous()
        return replace(scene, features=features), self._exposures["gains"].detach()

    def _is_flat(self, step: int) -> bool:
        return step >= _FLATTENING * self._steps


def fit_surfels(
    dataset: Dataset, settings: Settings, steps: int, stages: Stages | None
) -> tuple[Gaussians, Tensor]:
    """As `SurfelTrainer.result`."""
    own = replace(settings, steps=steps, batch=ranks.count(), max_primitives=None)
    trainer = SurfelTrainer(dataset, own)
    loop = Loop(trainer, dataset, own)
    while loop.step < steps:
        loop.advance()
        if stages is not None and (loop.step % 20 == 0 or loop.step == steps):
            stages("fitting splats", loop.step, steps)
    return trainer.result()


def geometry(discs: Gaussians, camera: Camera, length: float) -> Geometry:
    """`length` is about the camera's distance from the scene."""
    w, x, y, z = normalize(discs.quats, dim=-1).unbind(-1)
    normals = 2 * torch.stack([x * z + w * y, y * z - w * x, 0.5 - x * x - y * y], -1)
    eyes = camera.positions.detach()[:, None]
    offsets = discs.means - eyes
    heights = (normals * offsets).sum(-1, keepdim=True)
    planes = torch.cat([normals * -heights.sign(), -heights.abs()], -1)
    logs = (offsets.norm(dim=-1, keepdim=True) / length).clamp(min=1e-3).log()
    features = torch.cat([planes, logs, logs.square()], -1)
    blended, opacity = _blend(discs, features, camera, length)
    normal, height, log, square = blended.split([3, 1, 1, 1], -1)

    origins, directions = camera.detach().rays()
    weight = opacity[..., None].clamp(min=1e-3)
    facing = torch.minimum((normal * directions).sum(-1, keepdim=True), -_LEAST_COSINE * weight)
    distances = (height - (normal * (origins - eyes[:, None])).sum(-1, keepdim=True)) / facing
    variance = square / weight - (log / weight).square()
    spread = (variance[..., 0].clamp(min=0) + 1e-5).sqrt()
    return Geometry(origins + distances * directions, normal, opacity, spread)


def colors(discs: Gaussians, camera: Camera, length: float) -> Tensor:
    """[N, H, W, 3], over black."""
    return _blend(discs, discs.features, camera, length, degree=discs.degree)[0]


def opacity_until(discs: Gaussians, camera: Camera, length: float, depths: Tensor) -> Tensor:
    """[N, H, W], of the discs whose centres are no deeper than `depths` [N, H, W]."""
    return _blend(discs, discs.opacities[:, None], camera, length, max_depth=depths)[1]


def surface_depths(
    discs: Gaussians, camera: Camera, near: float, far: float, tolerance: float
) -> Tensor:
    """[N, H, W]: the z at which each ray is half absorbed, kept between `near` and `far`.

    Unlike the mean, this median is not moved by faint floaters, or by what shines through. It is
    found by bisection.
    """
    length, step = (near + far) / 2, (far - near) / 2
    depths = discs.means.new_full((len(camera), camera.height, camera.width), length)
    while step > tolerance:
        step /= 2
        depths += (opacity_until(discs, camera, length, depths) < 0.5) * (2 * step) - step
    return depths


def _blend(
    discs: Gaussians, features: Tensor, camera: Camera, length: float, **options: Any
) -> tuple[Tensor, Tensor]:
    tensors = discs.means, discs.scales, discs.quats, discs.opacities, features
    options |= camera._arguments
    splatted = render_gaussians(*tensors, near=0.01 * length, **options)
    return splatted.color, splatted.opacity


def _size(camera: Camera) -> tuple[int, int]:
    return camera.width, camera.height
