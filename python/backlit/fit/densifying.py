"""What the fits of Gaussians and of ellipsoids share: parameters, loss and densification.

The parameters and the loss are those of Gaussian splatting (Kerbl et al. 2023). Densification
follows a budget instead of a threshold: each round prunes what is transparent, and then splits the
primitives with the greatest screen-space gradients.
"""

import math
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from backlit._operators.ellipsoids import CONSTANT_HARMONIC
from backlit.fit import ranks
from backlit.fit.adam import Adam
from backlit.fit.dataset import Dataset
from backlit.fit.exposures import Exposures
from backlit.fit.recipe import Recipe
from backlit.fit.starting_points import spacing, starting_points
from backlit.fit.trainer import Batch, Settings, Trainer
from backlit.io.splats import morton_order

_COEFFICIENTS = 16


class DensifyingTrainer(Trainer):
    #: No primitive becomes more opaque than this.
    max_alpha: ClassVar[float]

    @staticmethod
    @abstractmethod
    def recipe(dataset: Dataset, settings: Settings) -> Recipe: ...

    @abstractmethod
    def _draw(self, batch: Batch, degree: int, probe: Tensor | None) -> tuple[Tensor, Tensor]:
        """Premultiplied colour and opacity. `probe` [N, P, 2] gets the screen-space gradient."""

    @abstractmethod
    def _thinning(self, scales: Tensor, smaller: Tensor) -> Tensor | float:
        """The optical depth of each half of a split, as a share of the whole's."""

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self._recipe = recipe = self.recipe(dataset, settings)
        self.views = dataset.train
        cameras = [view.camera for view in dataset.train]
        self._side = min(max(camera.width, camera.height) for camera in cameras)
        pixels = sum(camera.width * camera.height for camera in cameras)
        usual = round(recipe.primitives_per_root_pixel * math.sqrt(pixels))
        self._budget = settings.max_primitives or usual
        self._steps = settings.steps
        # A round lasts until every view has been seen, unless the fit is too short for that.
        self._round = max(5, min(max(100, len(cameras) // settings.batch), settings.steps // 20))

        positions, colors = starting_points(dataset, max(1, self._budget // 2))
        order = morton_order(positions).to(settings.device)
        positions, colors = positions[order], colors[order]
        self._first_count = count = len(positions)

        self._viewpoints = torch.cat([camera.positions for camera in cameras])
        distances = _distances(self._viewpoints, positions[:: 1 + count // 2000]).cpu()
        self._length = float(distances.median())
        self._pixel = float(
            torch.cat([each.pixel_size(self._length) for each in cameras]).cpu().median()
        )
        # Matter next to a camera would explain its photo, and ruin the views nearby.
        self._clearances = recipe.clearance * distances.quantile(0.02, dim=1).to(positions)

        remoteness = ((positions - self._viewpoints.mean(0)).norm(dim=-1) / self._length).clamp(1)
        radii = recipe.first_scale * spacing(positions)
        radii = radii.clamp(self._pixel * remoteness, 0.1 * self._length * remoteness)
        features = colors.new_zeros(count, _COEFFICIENTS, 3)
        features[:, 0] = (colors - 0.5) / CONSTANT_HARMONIC
        self._adam = Adam(
            {
                "means": positions,
                "log_scales": radii.log()[:, None].repeat(1, 3),
                "quats": normalize(torch.randn(count, 4, device=settings.device), dim=-1),
                "logits": self._logits(torch.full_like(radii, recipe.first_alpha)),
                "features": features,
            }
        )
        # CUDA has no deterministic median.
        middle = positions.cpu().median(0).values.to(positions)
        self._exposures = Exposures(self._viewpoints - middle)
        # For each degree, the share of the colours' rate that each coefficient learns at.
        self._rate_scales = [features.new_zeros(_COEFFICIENTS, 3) for _ in range(4)]
        for degree, shares in enumerate(self._rate_scales):
            shares[0], shares[1 : (degree + 1) ** 2] = 1, recipe.harmonics_share

        self._probe: Tensor | None = None
        self._count_from(positions.new_zeros(2, count))

    def parameters(self) -> Iterable[Tensor]:
        return [*self._adam.values(), *self._exposures.values()]

    def reduction(self, step: int) -> int:
        return self._recipe.reduction(step / self._steps, self._side)

    def phase(self, step: int) -> Hashable:
        progress = step / self._steps
        return self._recipe.degree(progress), progress < self._recipe.prune_until

    def loss(self, batch: Batch) -> Tensor:
        recipe, progress = self._recipe, batch.step / self._steps
        means, self._probe = self._adam["means"], None
        if progress < recipe.prune_until:
            self._probe = means.new_empty(len(batch), len(means), 2).requires_grad_()
        color, opacity = self._draw(batch, recipe.degree(progress), self._probe)
        gains = self._exposures.gains(batch.indices)
        return batch.photometric_loss(color, opacity, recipe.ssim_weight, gains)

    def observe(self) -> None:
        if self._probe is None or self._probe.grad is None:
            return
        total, views = self._screen_grads if self._unshared is None else self._unshared
        for lengths in torch.linalg.vector_norm(self._probe.grad, dim=-1):
            total += lengths
            views += lengths.sign()

    @torch.no_grad()
    def update(self, step: int) -> None:
        recipe, progress = self._recipe, step / self._steps
        rates = recipe.rates(progress, self._steps)
        rates["means"] *= self._length
        sizes = math.log(recipe.least_scale * self._pixel), math.log(10 * self._length)
        self._adam.step(
            rates,
            rate_scales={"features": self._rate_scales[recipe.degree(progress)]},
            limits={"log_scales": sizes, "logits": (-10, 10)},
        )
        self._exposures.step({"gains": recipe.gain_rate}, limits={"gains": (0.25, 4)})

        if self._unshared is not None:
            self._screen_grads += ranks.sum_(self._unshared)
            self._unshared.zero_()
        if (step + 1) % self._round == 0:
            self._adam["features"][:, 1:] *= 1 - recipe.harmonics_decay * recipe.calm(progress)
            self._exposures.leave_trend_to_scene()
            if progress > recipe.densify_until:
                self._exposures.drop_if_slight()
            if recipe.densify_from < progress < recipe.prune_until:
                self._densify(progress)

    def state(self) -> dict[str, Tensor]:
        """Checkpoints call the screen-space gradients "pulls", and keep the features in two."""
        state = {"pulls": self._screen_grads, **self._exposures.state("exposures")}
        state |= self._adam.state()
        for part in ("value", "mean", "square"):
            halves = state.pop(f"adam.features.{part}").tensor_split([1], 1)
            state[f"adam.colors.{part}"], state[f"adam.harmonics.{part}"] = halves
        steps = state.pop("adam.features.steps")
        return state | {"adam.colors.steps": steps, "adam.harmonics.steps": steps.clone()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._count_from(state["pulls"].clone())
        joined = {**self._exposures.state("exposures"), **state}
        joined["adam.features.steps"] = state["adam.colors.steps"]
        for part in ("value", "mean", "square"):
            halves = [state[f"adam.colors.{part}"], state[f"adam.harmonics.{part}"]]
            joined[f"adam.features.{part}"] = torch.cat(halves, 1)
        self._adam.restore(joined)
        self._exposures.restore(joined, "exposures")

    def _alphas(self) -> Tensor:
        alphas = self._adam["logits"].sigmoid()
        return alphas if self.max_alpha == 1 else self.max_alpha * alphas

    def _logits(self, alphas: Tensor) -> Tensor:
        return (alphas / self.max_alpha).logit(1e-5)

    def _densify(self, progress: float) -> None:
        """Prunes, and then splits primitives until there are as many as there should be by now."""
        recipe = self._recipe
        alphas = self._alphas() - recipe.opacity_decay * (1 - progress)
        self._adam["logits"].copy_(self._logits(alphas))
        useful = (alphas > recipe.least_alpha) & (self._camera_distances(self._clearances) >= 0)
        kept = (useful if useful.any() else ~useful).nonzero()[:, 0]

        total, views = self._screen_grads[:, kept]
        # A few more views in the divisor keep those that one picture alone sees from winning.
        scores = total / (views + 0.1 * self._round)
        room = recipe.goal(progress, self._first_count, self._budget) - len(kept)
        count = max(0, min(room, len(kept) // 3, int((scores > 0).sum())))
        copies = torch.ones_like(kept)
        copies[scores.argsort(descending=True, stable=True)[:count]] = 2

        # The halves of a split stay side by side, which keeps the rows in about Morton order.
        rows = torch.arange(len(kept), device=kept.device)
        rows = rows.repeat_interleave(copies, output_size=len(kept) + count)
        fresh = copies[rows] == 2
        self._adam.gather(kept[rows], fresh)
        self._split(fresh.nonzero().view(-1, 2).T)
        self._count_from(self._screen_grads.new_zeros(2, len(rows)))

    def _count_from(self, screen_grads: Tensor) -> None:
        # [2, P] since the last round: the screen-space gradients' total length, and their number.
        self._screen_grads = screen_grads
        # The same of this rank's share of a step.
        self._unshared = torch.zeros_like(screen_grads) if ranks.count() > 1 else None

    def _split(self, halves: Tensor) -> None:
        """Turns pairs [2, C] of copies into the two ends of what they copy, along its longest axis.

        The pair has nearly its mass and covariance, so pictures change little.
        """
        own, recipe = self._adam, self._recipe
        scales = own["log_scales"][halves[0]].exp()
        longest = one_hot(scales.argmax(-1), 3).bool()
        offsets = _rotated(own["quats"][halves[0]], recipe.split_offset * scales * longest)
        own["means"][halves] += torch.stack([offsets, -offsets])

        smaller = scales * torch.where(longest, recipe.split_along, recipe.split_across)
        transmittance = (1 - self._alphas()[halves[0]]) ** self._thinning(scales, smaller)
        own["logits"][halves] = self._logits(1 - transmittance)
        own["log_scales"][halves] = smaller.log()

    def _camera_distances(self, radii: Tensor | float = 0) -> Tensor:
        """[P]: from each centre to the nearest of the balls of `radii` [N] round the cameras."""
        parts = self._adam["means"].split(max(1, 2**24 // len(self._viewpoints)))
        return torch.cat([(_distances(part, self._viewpoints) - radii).amin(-1) for part in parts])


def _distances(points: Tensor, others: Tensor) -> Tensor:
    """[P, Q]. `cdist` would start cuBLAS, which takes longer than all of a fit's calls to this."""
    axes = zip(points.unbind(-1), others.unbind(-1), strict=True)
    x, y, z = (a[:, None] - b for a, b in axes)
    return x.mul_(x).addcmul_(y, y).addcmul_(z, z).sqrt_()


def _rotated(quats: Tensor, vectors: Tensor) -> Tensor:
    w, axis = normalize(quats, dim=-1).split([1, 3], -1)
    turn = 2 * torch.linalg.cross(axis, vectors)
    rotated: Tensor = vectors + w * turn + torch.linalg.cross(axis, turn)
    return rotated
