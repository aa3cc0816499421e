"""Fits boxes of voxels to photos.

The boxes start as a lattice over a first guess at the subject, overlapping just enough for their
fades to sum to one. Poses and templates are then optimised together, the templates from coarse to
fine.
"""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool3d, interpolate, pad, softplus

from backlit.fit.adam import Adam
from backlit.fit.dataset import Dataset
from backlit.fit.remesh import Voxels
from backlit.fit.subjects import find_subject, restore_subject
from backlit.fit.trainer import Batch, Effort, Settings, Trainer
from backlit.io.stages import Stages
from backlit.scene import Volumes
from backlit.scene.camera import rotation_matrices

# The default fade has fallen to a half at 1 / _OVERLAP of the way from a box's centre to its face.
_OVERLAP = 1.36
# The lattice's spacing in pixels of the photos, and the most boxes along a side of it.
_PIXELS_PER_BOX, _MAX_BOXES_ACROSS = 10, 48
_CELLS_PER_BOX = 4
_STEPS_PER_BOX = 12
_MAX_PRIMITIVES = 16384
# Voxels along a box's side, from each share of the fit on.
_VOXELS = {0.0: 4, 0.15: 7, 0.4: 12}
# Shifts are in spacings, turns in radians and stretches in logarithms.
_RATES = {"color": 0.05, "density": 0.2, "shifts": 1e-3, "turns": 1e-3, "stretches": 1e-3}
_FINAL_RATE = 0.05
_JITTER = 1.0
_SMOOTHNESS = {"color": 1e-3, "density": 1e-4}


class VolumesTrainer(Trainer):
    effort = Effort(1000, batch=2)
    cpu_effort = Effort(250, batch=2, pixels=20_000)
    needs_outline = True

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self._dataset, self._settings, self._steps = dataset, settings, settings.steps

    def start(self, stages: Stages | None) -> None:
        self._subject = find_subject(self._dataset, self._settings, stages)
        pixels = max(max(view.camera.width, view.camera.height) for view in self._dataset.train)
        across = min(max(pixels // _PIXELS_PER_BOX, 4), _MAX_BOXES_ACROSS)
        solid = self._subject.solid(across * _CELLS_PER_BOX)
        lattice = _lattice(solid, across, self._settings.max_primitives or _MAX_PRIMITIVES)
        self._adopt(lattice.centers()[lattice.occupancy > 0], lattice.axes, lattice.cell)

    def _adopt(self, sites: Tensor, axes: Tensor, spacing: float) -> None:
        self.views = self._subject.views
        self._sites, self._axes, self._spacing = sites, axes, spacing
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
        scene, camera = self.scene(), batch.jittered(_JITTER)
        # Jitter, across and along the rays, keeps the fit from leaning on where its samples fall.
        tmin = (scene.step * batch.jitter[:, 2, None, None]).expand_as(batch.alpha)
        color, opacity, _ = scene.march(*camera.rays(), tmin=tmin)
        error, outline_error = self._subject.errors(batch, color, opacity)
        if outline_error is not None:  # Both pictures stand before one random colour.
            error = error - outline_error * batch.background[:, None, None]
        loss: Tensor = error.square().mean()
        for name, weight in _SMOOTHNESS.items():
            for axis in (1, 2, 3):
                loss = loss + weight * self._adam[name].diff(dim=axis).abs().mean()
        return loss

    def update(self, step: int) -> None:
        done = step / self._steps
        # A short fit has as far to go, in fewer steps.
        pace = min(max(self.effort.steps / self._steps, 1) ** 0.5, 4) * _FINAL_RATE**done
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
            (rotation_matrices(adam["turns"])[:, :, None] * self._axes).sum(-1),
            _OVERLAP * self._spacing / 2 * adam["stretches"].exp(),
            torch.cat([adam["color"].sigmoid(), softplus(adam["density"]) / (2 * step)], -1),
            step,
            # Additive rays give no gradient behind where they saturate; it costs 0.8 dB on Lego.
            accumulation="multiplicative",
        )

    def state(self) -> dict[str, Tensor]:
        spacing = torch.tensor(self._spacing, dtype=torch.float64)
        lattice = {"sites": self._sites, "axes": self._axes, "spacing": spacing}
        return {**lattice, **self._subject.state(), **self._adam.state()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._subject = restore_subject(self._dataset, state)
        # The lattices of release 0.1.0 lie along the world's axes.
        axes = state.get("axes", torch.eye(3).to(state["sites"]))
        self._adopt(state["sites"], axes, float(state["spacing"]))
        self._adam.restore(state)


def _lattice(solid: Voxels, across: int, max_boxes: int) -> Voxels:
    """Cubes, at most so many across, with an occupancy of 1 where they touch the solid."""
    cells = max(solid.occupancy.shape)
    cube = pad(
        solid.occupancy, [n for side in solid.occupancy.shape[::-1] for n in (0, cells - side)]
    )
    while True:
        # Anything faintly inside counts, so that thin parts get their boxes.
        occupied = adaptive_max_pool3d(cube[None], across)[0] > 0.1
        if int(occupied.sum()) <= max_boxes or across == 1:
            return solid._replace(occupancy=occupied.float(), cell=solid.cell * cells / across)
        across -= 1
