"""Fits Gaussian splats to photographs."""

from dataclasses import replace

import torch
from torch import Tensor

from backlit.fit.dataset import Dataset
from backlit.fit.densifying import DensifyingTrainer
from backlit.fit.recipe import Recipe
from backlit.fit.trainer import Batch, Effort, Settings
from backlit.scene import Gaussians
from backlit.torch import render_gaussians

_RECIPE = Recipe(
    primitives_per_root_pixel=25,
    first_scale=0.7,
    least_scale=0.02,
    harmonics_decay=0.05,
    split_offset=0.75,
    split_along=0.66,
    split_thinning=0.7,
)

_MASKED_RECIPE = replace(
    _RECIPE.for_masks(), mean_rate=2e-4, scale_rate=0.012, quat_rate=4e-3, late_decay=0.15
)

# A splat beside a camera and barely in front of it covers the whole of a pinhole's picture, if it
# is fewer than about this many deviations away. A distorting lens culls it instead, so its photos
# would leave a veil unpunished that every viewer shows.
_LEAST_DEVIATIONS = 5


class GaussiansTrainer(DensifyingTrainer):
    effort = Effort(7000)
    cpu_effort = Effort(2000, pixels=90_000)
    max_alpha = 1

    @staticmethod
    def recipe(dataset: Dataset, settings: Settings) -> Recipe:
        return _MASKED_RECIPE if dataset.masked else _RECIPE

    def scene(self) -> Gaussians:
        return Gaussians(*self._tensors())

    @torch.no_grad()
    def update(self, step: int) -> None:
        super().update(step)
        if (step + 1) % self._round == 0:
            widest = (self._camera_distances() / _LEAST_DEVIATIONS).clamp(min=self._pixel)
            self._adam["log_scales"].clamp_(max=widest.log()[:, None])

    def _tensors(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        own = self._adam
        return own["means"], own["log_scales"].exp(), own["quats"], self._alphas(), own["features"]

    def _draw(self, batch: Batch, degree: int, probe: Tensor | None) -> tuple[Tensor, Tensor]:
        # Pixels that pull a blurred splat opposite ways cancel in the plain gradient (Ye et al.
        # 2024, "AbsGS").
        splatted = render_gaussians(
            *self._tensors(),
            **batch.camera._arguments,
            degree=degree,
            near=0.01 * self._length,
            absolute_probe=probe,
        )
        return splatted.color, splatted.opacity

    def _thinning(self, scales: Tensor, smaller: Tensor) -> float:
        return self._recipe.split_thinning
