"""Fits boxes of voxels to masked photos.

The boxes start as a lattice over the visual hull, overlapping just enough for their fades to sum to
one. Poses and templates are then optimised together, the templates from coarse to fine.
"""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool3d, interpolate, softplus

from backlit._core import ArgumentError
from backlit.fit.adam import Adam
from backlit.fit.dataset import Dataset
from backlit.fit.hull import cell_centers, visual_hull
from backlit.fit.trainer import Batch, Settings, Trainer
from backlit.scene import Volumes
from backlit.scene.camera import rotation_matrices

# The default fade has fallen to a half at 1 / _OVERLAP of the way from a box's centre to its face.
_OVERLAP = 1.36
# The lattice's spacing in pixels of the photos, and the most boxes along a side of it.
_PIXELS_PER_BOX, _MAX_BOXES_ACROSS = 10, 48
_HULL_CELLS_PER_BOX = 4
_STEPS_PER_BOX = 12
_MAX_PRIMITIVES = 16384
# Voxels along a box's side, from each share of the fit on.
_VOXELS = {0.0: 4, 0.15: 7, 0.4: 12}
# Shifts are in spacings, turns in radians and stretches in logarithms.
_RATES = {"color": 0.05, "density": 0.2, "shifts": 1e-3, "turns": 1e-3, "stretches": 1e-3}
_FINAL_RATE = 0.05
_SMOOTHNESS = {"color": 1e-3, "density": 1e-4}


class VolumesTrainer(Trainer):
    default_steps = 1000
    default_batch = 2
    needs_outline = True

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        if not dataset.masked:
            raise ArgumentError(
                "fitting volumes needs photos with alpha or masks; without them, fit ellipsoids"
            )
        self._steps = settings.steps
        self._sites, self._spacing = _lattice(dataset, settings.max_primitives or _MAX_PRIMITIVES)
        grid = (len(self._sites), *[_VOXELS[0.0]] * 3)
        zeros = torch.zeros_like(self._sites)
        self._adam = Adam(
            {
                "color": zeros.new_zeros(*grid, 3),
                "density": zeros.new_full((*grid, 1), -4.0),
                **dict.fromkeys(("shifts", "turns", "stretches"), zeros),
            }
        )

    def parameters(self) -> Iterable[Tensor]:
        return self._adam.values()

    def loss(self, batch: Batch) -> Tensor:
        scene, camera = self.scene(), batch.camera
        # Jitter, across and along the rays, keeps the fit from leaning on where its samples fall.
        jitter = batch.uniform(camera.height, camera.width, 3)
        color, opacity, _ = scene.march(
            *camera.rays(jitter[..., :2]), tmin=scene.step * jitter[..., 2]
        )
        background = batch.uniform(1, 1, 3)
        error = color - batch.color - (opacity - batch.alpha)[..., None] * background
        loss: Tensor = batch.masked(error).square().mean()
        for name, weight in _SMOOTHNESS.items():
            for axis in (1, 2, 3):
                loss = loss + weight * self._adam[name].diff(dim=axis).abs().mean()
        return loss

    def update(self, step: int, generator: torch.Generator) -> None:
        done = step / self._steps
        # A short fit has as far to go, in fewer steps.
        pace = min(max(self.default_steps / self._steps, 1) ** 0.5, 4) * _FINAL_RATE**done
        self._adam.step({name: pace * rate for name, rate in _RATES.items()})
        voxels = max(count for share, count in _VOXELS.items() if share <= done)
        for name in ("color", "density"):
            if self._adam[name].shape[1] < voxels:
                planes = self._adam[name].detach().movedim(-1, 1)
                planes = interpolate(planes, (voxels,) * 3, mode="trilinear", align_corners=True)
                self._adam.replace(name, planes.movedim(1, -1))

    def scene(self) -> Volumes:
        adam, step = self._adam, self._spacing / _STEPS_PER_BOX
        return Volumes(
            self._sites + self._spacing * adam["shifts"],
            rotation_matrices(adam["turns"]),
            _OVERLAP * self._spacing / 2 * adam["stretches"].exp(),
            torch.cat([adam["color"].sigmoid(), softplus(adam["density"]) / (2 * step)], -1),
            step,
            # Additive rays give no gradient behind where they saturate; it costs 0.8 dB on Lego.
            accumulation="multiplicative",
        )

    def state(self) -> dict[str, Tensor]:
        spacing = torch.tensor(self._spacing, dtype=torch.float64)
        return {"sites": self._sites, "spacing": spacing, **self._adam.state()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._sites, self._spacing = state["sites"], float(state["spacing"])
        self._adam.restore(state)


def _lattice(dataset: Dataset, max_boxes: int) -> tuple[Tensor, float]:
    """The centres [K, 3] of the cubes of a lattice that touch the visual hull, and their side."""
    pixels = max(max(view.camera.width, view.camera.height) for view in dataset.train)
    across = min(max(pixels // _PIXELS_PER_BOX, 4), _MAX_BOXES_ACROSS)
    hull = visual_hull(dataset.train, across * _HULL_CELLS_PER_BOX)
    side = hull.cell * len(hull.occupancy)
    while True:
        # Anything faintly inside counts, so that thin parts get their boxes.
        occupied = adaptive_max_pool3d(hull.occupancy[None], across)[0] > 0.1
        if int(occupied.sum()) <= max_boxes or across == 1:
            spacing = side / across
            return cell_centers(hull.lower, spacing, occupied.shape)[occupied], spacing
        across -= 1
