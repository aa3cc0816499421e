"""Fits ellipsoids to photographs, with the parameters of EVER (Mai et al. 2024)."""

from dataclasses import replace

from torch import Tensor

from backlit.fit.dataset import Dataset
from backlit.fit.densifying import DensifyingTrainer
from backlit.fit.recipe import Recipe
from backlit.fit.trainer import Batch, Effort, Settings
from backlit.scene import Ellipsoids
from backlit.scene.ellipsoids import MAX_ALPHA, densities_of, traced

_RECIPE = Recipe(max_rate_scale=2)

#: Without masks, rates this high grow blobs between the cameras.
_MASKED_RECIPE = replace(
    _RECIPE.for_masks(),
    reference_steps=5000,
    mean_rate=2.5e-4,
    scale_rate=0.02,
    quat_rate=8e-3,
    mean_decay=0.015,
    late_decay=0.1,
    quartered_until=0,
    halved_until=0,
    jitter=0.5,
)


class EllipsoidsTrainer(DensifyingTrainer):
    effort = Effort(6000, small_view=350_000)
    cpu_effort = Effort(700, pixels=30_000)
    max_alpha = MAX_ALPHA

    @staticmethod
    def recipe(dataset: Dataset, settings: Settings) -> Recipe:
        return _MASKED_RECIPE if dataset.masked else _RECIPE

    def scene(self) -> Ellipsoids:
        own = self._adam
        scales = own["log_scales"].exp()
        densities = densities_of(self._alphas(), scales)
        return Ellipsoids(own["means"], scales, own["quats"], densities, own["features"])

    def _draw(self, batch: Batch, degree: int, probe: Tensor | None) -> tuple[Tensor, Tensor]:
        # The harmonics above `degree` are still zero.
        return traced(
            self.scene(),
            batch.jittered(self._recipe.jitter),
            min_transmittance=1 / 255,
            depth=False,
            screen_probe=probe,
        )[:2]

    def _thinning(self, scales: Tensor, smaller: Tensor) -> Tensor:
        """The halves keep the density."""
        return smaller.amin(-1) / scales.amin(-1)
