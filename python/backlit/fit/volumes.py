"""Fits boxes of voxels to photos.

The boxes start as a lattice over a first guess at the subject, overlapping just enough for their
fades to sum to one. Poses and templates are then optimised together, the templates from coarse to
fine. Each stage drops the boxes that no photo shows.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool3d, interpolate, pad

from backlit.fit import ranks
from backlit.fit.adam import Adam
from backlit.fit.dataset import Dataset
from backlit.fit.remesh import Voxels
from backlit.fit.subjects import find_subject, restore_subject
from backlit.fit.trainer import Batch, Effort, Settings, Trainer
from backlit.io.stages import Stages
from backlit.scene import Volumes
from backlit.scene.camera import rotation_matrices
from backlit.torch import _launch


class _Stage(NamedTuple):
    #: The share of the fit that comes before it.
    start: float
    #: Along a box's side. A ray takes as many samples from one box's centre to the next.
    voxels: int
    #: How many times smaller its pictures are than the photos.
    reduction: int = 1


_STAGES = _Stage(0, 4, 2), _Stage(0.15, 7), _Stage(0.4, 12)
# Of the splats that find a subject without masks, for each step of the fit.
_SPLAT_STEPS = 3
# The default fade has fallen to a half at 1 / _OVERLAP of the way from a box's centre to its face.
_OVERLAP = 1.36
# The lattice's spacing in pixels of the photos, and the most boxes along a side of it.
_PIXELS_PER_BOX, _MAX_BOXES_ACROSS = 10, 48
_CELLS_PER_BOX = 4
_MAX_PRIMITIVES = 16384
# The optical depth from one box's centre to the next, for each unit of the density's softplus.
_DENSITY = 3
# Shifts are in spacings, turns in radians and stretches in logarithms.
_POSES = "shifts", "turns", "stretches"
_RATES = {"color": 0.05, "density": 0.2, **dict.fromkeys(_POSES, 1e-3)}
# Outlines keep the boxes on the subject, so they may move faster.
_MASKED_RATES = _RATES | dict.fromkeys(_POSES, 0.01)
_FINAL_RATE = 0.05
_SMOOTHNESS = {"color_smoothness": 6e-3, "density_smoothness": 2e-3}
# The side of the square, in pixels, over which a pixel's ray moves from step to step.
_JITTER = 0.3
# A box stays if it makes up this much of what the rays through it see.
_LEAST_SHARE = 3e-3


class VolumesTrainer(Trainer):
    """The loop differentiates as far as the templates, and `update` takes it from there."""

    effort = Effort(2200)
    cpu_effort = Effort(380, pixels=20_000)
    needs_outline = True

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self._dataset, self._settings, self._steps = dataset, settings, settings.steps
        self._pixels = max(max(view.camera.width, view.camera.height) for view in dataset.train)

    def start(self, stages: Stages | None) -> None:
        self._subject = find_subject(
            self._dataset, self._settings, _SPLAT_STEPS * self._steps, stages
        )
        across = min(max(self._pixels // _PIXELS_PER_BOX, 4), _MAX_BOXES_ACROSS)
        solid = self._subject.solid(across * _CELLS_PER_BOX)
        lattice = _lattice(solid, across, self._settings.max_primitives or _MAX_PRIMITIVES)
        self._adopt(lattice.centers()[lattice.occupancy > 0], lattice.axes, lattice.cell)

    def _adopt(self, sites: Tensor, axes: Tensor, spacing: float) -> None:
        self.views = self._subject.views
        self._sites, self._axes, self._spacing = sites, axes, spacing
        grid = (len(self._sites), *[_STAGES[0].voxels] * 3)
        zeros = torch.zeros_like(self._sites)
        self._adam = Adam(
            {
                "color": zeros.new_zeros(*grid, 3),
                "density": zeros.new_full((*grid, 1), -4.0),
                **dict.fromkeys(_POSES, zeros),
            },
            betas=(0.8, 0.99),
        )
        self._make_templates()

    def parameters(self) -> Iterable[Tensor]:
        return [self._templates, *(self._adam[name] for name in _POSES)]

    def reduction(self, step: int) -> int:
        return self._stage(step).reduction

    def loss(self, batch: Batch) -> Tensor:
        scene, camera = self.scene(), batch.jittered(_JITTER)
        # Jitter, across and along the rays, keeps the fit from leaning on where its samples fall.
        tmin = (scene.step * batch.jitter[:, 2, None, None]).expand_as(batch.alpha)
        color, opacity, _ = scene.march(*camera.rays(), tmin=tmin)
        return self._subject.photometric_loss(batch, color, opacity)

    @torch.no_grad()
    def update(self, step: int) -> None:
        adam = self._adam
        assert self._templates.grad is not None
        arrays, options = self._voxels()
        arrays["arriving"] = self._templates.grad
        wanted = "of_colors", "of_densities"
        gradients = _launch.run("voxel_gradients", arrays, options | _SMOOTHNESS, wanted)
        adam["color"].grad, adam["density"].grad = gradients.values()
        # A short fit has as far to go, in fewer steps.
        pace = min(max(self.effort.steps / self._steps, 1) ** 0.5, 4)
        pace *= _FINAL_RATE ** (step / self._steps)
        rates = _MASKED_RATES if self._dataset.masked else _RATES
        adam.step({name: pace * rate for name, rate in rates.items()})
        _launch.fill("activate_voxels", *self._voxels(), {"templates": self._templates.detach()})
        if (voxels := self._stage(step).voxels) > self._templates.shape[1]:
            self._refine(voxels)

    def scene(self) -> Volumes:
        adam = self._adam
        return Volumes(
            self._sites + self._spacing * adam["shifts"],
            (rotation_matrices(adam["turns"])[:, :, None] * self._axes).sum(-1),
            _OVERLAP * self._spacing / 2 * adam["stretches"].exp(),
            self._templates,
            self._spacing / self._templates.shape[1],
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
        self._make_templates()

    def _stage(self, step: int) -> _Stage:
        return [stage for stage in _STAGES if stage.start <= step / self._steps][-1]

    def _voxels(self) -> tuple[dict[str, Tensor], dict[str, float]]:
        arrays = {"colors": self._adam["color"], "densities": self._adam["density"]}
        detached = {name: each.detach() for name, each in arrays.items()}
        return detached, {"density_scale": _DENSITY / self._spacing}

    def _make_templates(self) -> None:
        made = _launch.run("activate_voxels", *self._voxels(), ("templates",))
        self._templates = made["templates"].requires_grad_()

    def _refine(self, voxels: int) -> None:
        shown = self._shown()
        rows = (shown >= min(_LEAST_SHARE, float(shown.max()))).nonzero()[:, 0]
        self._sites = self._sites[rows]
        self._adam.gather(rows)
        for name in ("color", "density"):
            planes = self._adam[name].movedim(-1, 1)
            planes = interpolate(planes, (voxels,) * 3, mode="trilinear", align_corners=True)
            self._adam.replace(name, planes.movedim(1, -1))
        self._make_templates()

    @torch.enable_grad()
    def _shown(self) -> Tensor:
        """[K]: the most that each box adds to any picture, for each pixel that it spans."""
        scene = replace(self.scene().detach(), templates=self._templates)
        shown = torch.zeros_like(self._sites[:, 0])
        for view in self.views:
            camera = view.camera_within(self._pixels // 2)
            color = scene.march(*camera.rays()).color
            (weights,) = torch.autograd.grad(color[..., 0].sum(), self._templates)
            pixel = camera.pixel_size((self._sites - camera.positions).norm(dim=-1))
            share = weights[..., 0].sum((1, 2, 3)) * (pixel / self._spacing).square()
            shown = torch.maximum(shown, share)
        ranks.share_([shown])
        return shown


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
