"""Fits ellipsoids to photographs.

The parameters and the loss are EVER's (Mai et al. 2024). Growth follows a budget instead of a
threshold: each round prunes what is transparent, and then divides the primitives that the pictures
pull at hardest.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from backlit._operators.ellipsoids import CONSTANT_HARMONIC
from backlit.fit import ranks
from backlit.fit.adam import Adam
from backlit.fit.dataset import Dataset
from backlit.fit.ellipsoids_start import spacing, starting_points
from backlit.fit.metrics import ssim
from backlit.fit.trainer import Batch, Settings, Trainer
from backlit.scene import Ellipsoids
from backlit.scene.ellipsoids import MAX_ALPHA, densities_of, traced
from backlit.torch import shade_ellipsoids


@dataclass(frozen=True)
class _Recipe:
    """Lengths are in units of the cameras' distance from the scene, and times in those of a fit."""

    #: The default budget is this times the square root of the number of training pixels.
    primitives_per_root_pixel: float = 50
    first_alpha: float = 0.1
    #: In pixels.
    least_scale: float = 0.05

    #: The rates are for a fit of at least this many steps. A shorter one has as far to go, and
    #: multiplies them by up to `most_haste`.
    unhurried_steps: int = 8000
    most_haste: float = 8
    mean_rate: float = 1e-4
    scale_rate: float = 6e-3
    quat_rate: float = 2e-3
    opacity_rate: float = 0.025
    color_rate: float = 4e-3
    harmonics_rate: float = 2e-4
    #: What is left at the end: of the means' rate, and of the others.
    mean_decay: float = 0.02
    late_decay: float = 0.15

    growth_begins: float = 0.03
    growth_ends: float = 0.5
    pruning_ends: float = 0.8
    least_alpha: float = 0.01
    #: Taken from every alpha in each round, so that what no picture needs fades away.
    fading: float = 0.003
    #: The side of the square, in pixels, over which a pixel's ray moves from step to step.
    jitter: float = 0.7


#: Masks keep matter out of empty space, and every view sees the whole object. Without them, rates
#: this high grow blobs between the cameras, and this much fading erases what few photos show.
_MASKED_RECIPE = _Recipe(
    primitives_per_root_pixel=35,
    unhurried_steps=5000,
    most_haste=2.5,
    mean_rate=2.5e-4,
    scale_rate=0.02,
    quat_rate=8e-3,
    opacity_rate=0.05,
    color_rate=8e-3,
    mean_decay=0.015,
    late_decay=0.1,
    fading=0.01,
    jitter=0.5,
)


class EllipsoidsTrainer(Trainer):
    default_steps = 6000

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self._recipe = _MASKED_RECIPE if dataset.masked else _Recipe()
        cameras = [view.camera for view in dataset.train]
        pixels = sum(camera.width * camera.height for camera in cameras)
        usual = round(self._recipe.primitives_per_root_pixel * math.sqrt(pixels))
        self._budget = settings.max_primitives or usual
        self._steps = settings.steps
        # A round lasts until every view has been seen, unless the fit is too short for that.
        self._round = max(5, min(max(100, len(cameras) // settings.batch), settings.steps // 20))

        positions, colors = starting_points(dataset, max(1, self._budget // 2))
        self._viewpoints = torch.cat([camera.positions for camera in cameras])
        distances = torch.cdist(self._viewpoints, positions[:: 1 + len(positions) // 10_000])
        self._length = float(distances.median())
        focal = float(torch.cat([camera.intrinsics[:, 0] for camera in cameras]).median())
        self._pixel = self._length / focal
        # Matter next to a camera would explain its photo, and ruin the views nearby.
        self._clearances = 0.3 * distances.quantile(0.02, dim=1)

        pixel = (positions - self._viewpoints.mean(0)).norm(dim=-1).clamp(min=self._length) / focal
        radii = (1.2 * spacing(positions)).clamp(pixel, 0.1 * focal * pixel)
        self._first_count = len(positions)
        self._adam = Adam(
            {
                "means": positions,
                "log_scales": radii.log()[:, None].repeat(1, 3),
                "quats": normalize(torch.randn(len(positions), 4, device=settings.device), dim=-1),
                "logits": _logits(torch.full_like(radii, self._recipe.first_alpha)),
                "colors": (colors[:, None] - 0.5) / CONSTANT_HARMONIC,
                "harmonics": colors.new_zeros(len(positions), 15, 3),
            }
        )
        self._probe = torch.empty(0)
        self._observed: list[Tensor] = []
        # [2, P] since the last round: the screen-space gradients' total length, and their number.
        self._pulls = positions.new_zeros(2, len(positions))

    def parameters(self) -> Iterable[Tensor]:
        return self._adam.values()

    def scene(self) -> Ellipsoids:
        own = self._adam
        scales = own["log_scales"].exp()
        densities = densities_of(self._alphas(), scales)
        features = torch.cat([own["colors"], own["harmonics"]], 1)
        return Ellipsoids(own["means"], scales, own["quats"], densities, features)

    def loss(self, batch: Batch) -> Tensor:
        scene, camera, progress = self.scene(), batch.camera, batch.step / self._steps
        degree = min(3, int(progress * 15))
        features = shade_ellipsoids(
            scene.means.detach(), scene.features, camera.positions.detach(), degree=degree
        )
        self._probe = features.new_empty(len(batch), len(scene), 2)
        result = traced(
            scene,
            features,
            camera,
            jitter=(batch.uniform(camera.height, camera.width, 2) - 0.5) * self._recipe.jitter,
            min_transmittance=1 / 255,
            screen_probe=self._probe.requires_grad_(progress < self._recipe.pruning_ends),
        )
        # A background that keeps changing leaves the scene no way to use it.
        background = batch.uniform(1, 1, 3)
        picture = torch.addcmul(result.color, 1 - result.opacity[..., None], background)
        photo = torch.addcmul(batch.color, 1 - batch.alpha[..., None], background)
        picture, photo = batch.masked(picture), batch.masked(photo)
        return torch.lerp((picture - photo).abs().mean(), 1 - ssim(picture, photo), 0.2)

    def observe(self, batch: Batch) -> None:
        if self._probe.grad is not None:
            lengths = self._probe.grad.norm(dim=-1)
            self._observed.append(torch.stack([lengths, lengths.sign()]).sum(1))

    @torch.no_grad()
    def update(self, step: int, generator: torch.Generator) -> None:
        recipe, progress = self._recipe, step / self._steps
        haste = min(recipe.most_haste, max(1.0, math.sqrt(recipe.unhurried_steps / self._steps)))
        late = haste * recipe.late_decay ** max(0.0, 2 * progress - 1)
        self._adam.step(
            {
                "means": recipe.mean_rate * haste * self._length * recipe.mean_decay**progress,
                "log_scales": recipe.scale_rate * late,
                "quats": recipe.quat_rate * late,
                "logits": recipe.opacity_rate * late,
                "colors": recipe.color_rate * late,
                "harmonics": recipe.harmonics_rate * late,
            }
        )
        self._adam["log_scales"].clamp_(
            math.log(recipe.least_scale * self._pixel), math.log(10 * self._length)
        )
        self._adam["logits"].clamp_(-10, 10)

        if self._observed:
            self._pulls += ranks.sum_(sum(self._observed[1:], self._observed[0]))
            self._observed.clear()
        if (step + 1) % self._round == 0 and recipe.growth_begins < progress < recipe.pruning_ends:
            self._renew(progress)

    def state(self) -> dict[str, Tensor]:
        return {"pulls": self._pulls, **self._adam.state()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._pulls = state["pulls"].clone()
        self._adam.restore(state)

    def _alphas(self) -> Tensor:
        return MAX_ALPHA * self._adam["logits"].sigmoid()

    def _renew(self, progress: float) -> None:
        """Prunes, and then divides primitives until there are as many as there should be by now."""
        recipe = self._recipe
        alphas = self._alphas() - recipe.fading * (1 - progress)
        self._adam["logits"].copy_(_logits(alphas))
        useful = (alphas > recipe.least_alpha) & ~self._crowds_a_camera()
        kept = (useful if useful.any() else ~useful).nonzero()[:, 0]

        grown = (progress - recipe.growth_begins) / (recipe.growth_ends - recipe.growth_begins)
        goal = self._budget - (self._budget - self._first_count) * max(0.0, 1 - grown) ** 1.5
        total, views = self._pulls[:, kept]
        # A few more views in the divisor keep those that one picture alone sees from winning.
        scores = total / (views + 0.1 * self._round)
        count = max(0, min(int(goal) - len(kept), len(kept) // 3, int((scores > 0).sum())))
        chosen = scores.argsort(descending=True, stable=True)[:count]

        rows = torch.cat([kept, kept[chosen]])
        halves = torch.stack([chosen, len(kept) + torch.arange(count, device=chosen.device)])
        fresh = torch.zeros_like(rows, dtype=torch.bool).index_fill_(0, halves.flatten(), True)
        self._adam.gather(rows, fresh)
        self._divide(halves)
        self._pulls = self._pulls.new_zeros(2, len(rows))

    def _divide(self, halves: Tensor) -> None:
        """Turns pairs [2, C] of copies into the two ends of what they copy, along its longest axis.

        The pair has its density, and nearly its mass and covariance, so pictures change little.
        """
        own = self._adam
        scales = own["log_scales"][halves[0]].exp()
        longest = one_hot(scales.argmax(-1), 3).bool()
        offsets = _rotated(own["quats"][halves[0]], 0.35 * scales * longest)
        own["means"][halves] += torch.stack([offsets, -offsets])

        smaller = scales * torch.where(longest, 0.62, 0.9)
        thinning = smaller.amin(-1) / scales.amin(-1)
        own["logits"][halves] = _logits(1 - (1 - self._alphas()[halves[0]]) ** thinning)
        own["log_scales"][halves] = smaller.log()

    def _crowds_a_camera(self) -> Tensor:
        parts = self._adam["means"].split(max(1, 2**25 // len(self._viewpoints)))
        near = [(torch.cdist(part, self._viewpoints) < self._clearances).any(-1) for part in parts]
        return torch.cat(near)


def _logits(alphas: Tensor) -> Tensor:
    return (alphas / MAX_ALPHA).logit(1e-5)


def _rotated(quats: Tensor, vectors: Tensor) -> Tensor:
    w, axis = normalize(quats, dim=-1).split([1, 3], -1)
    turn = 2 * torch.linalg.cross(axis, vectors)
    rotated: Tensor = vectors + w * turn + torch.linalg.cross(axis, turn)
    return rotated
