"""The steps of a fit, whatever the kind of scene.

All that is random in a step is seeded from the step's number, so neither stopping and resuming nor
the number of ranks changes the course of a fit.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from backlit.fit import ranks
from backlit.fit.adam import Adam
from backlit.fit.dataset import Dataset
from backlit.fit.trainer import Batch, Settings, Trainer, stacked
from backlit.scene import Camera

# In radians and in radii of the scene, at the start and at the end.
_POSE_RATES = 3e-4, 1e-5
# Scene and cameras could drift together, away from the held-out views; this pulls them back.
_POSE_DECAY = 1e-3


class Loop:
    """Drives a trainer. `step` counts the steps that are done, and `losses` holds their losses."""

    def __init__(
        self, trainer: Trainer, dataset: Dataset, settings: Settings, refine_poses: bool = False
    ) -> None:
        self.trainer = trainer
        self.step = 0
        self.losses = torch.zeros(settings.steps, device=settings.device)
        self._views = dataset.train
        self._settings = settings
        self._generators = [torch.Generator(settings.device) for _ in range(settings.batch + 1)]
        motions = torch.zeros(len(self._views), 6, device=settings.device)
        self._poses = Adam({"motions": motions} if refine_poses else {}, eps=1e-8)
        self._scene_radius = dataset.focus()[1] if refine_poses else 1.0

    def advance(self) -> None:
        loss = self.losses[self.step]
        for batch in self._batches():
            weighted = self.trainer.loss(batch)
            if batch.weight != 1:
                weighted = weighted * batch.weight
            # Handing the pass to autograd's thread for the device takes longer than the pass.
            with torch.autograd.set_multithreading_enabled(False):
                weighted.backward()
            self.trainer.observe(batch)
            loss += weighted.detach()
        parameters = [*self.trainer.parameters(), *self._poses.values()]
        ranks.sum_(loss)
        ranks.sum_gradients(parameters)

        self.trainer.update(self.step, self._seeded(self._settings.batch))
        if self._poses:
            first, last = _POSE_RATES
            rate = first * (last / first) ** (self.step / self._settings.steps)
            self._poses.step({"motions": rate})
            self._poses["motions"].detach().mul_(1 - _POSE_DECAY * rate / first)
        for parameter in parameters:
            parameter.grad = None
        self.step += 1

    def camera(self, indices: list[int]) -> Camera:
        """The cameras of some training views, as refined so far."""
        camera = Camera.stack([self._views[index].camera for index in indices])
        if not self._poses:
            return camera
        motions = torch.stack([self._poses["motions"][index] for index in indices])
        return camera.moved(motions[:, :3], motions[:, 3:] * self._scene_radius)

    def state(self) -> dict[str, Tensor]:
        own = {"losses": self.losses[: self.step], **self._poses.state("poses")}
        return own | {f"trainer.{name}": each for name, each in self.trainer.state().items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.step = len(state["losses"])
        self.losses[: self.step] = state["losses"]
        self._poses.restore(state, "poses")
        names = [name for name in state if name.startswith("trainer.")]
        self.trainer.restore({name.removeprefix("trainer."): state[name] for name in names})

    def _batches(self) -> Iterator[Batch]:
        """This rank's share of the step's views, grouped so that each batch can be stacked."""
        size = self._settings.batch
        groups: dict[object, dict[int, int]] = defaultdict(dict)
        for slot in range(ranks.rank(), size, ranks.count()):
            epoch, place = divmod(self.step * size + slot, len(self._views))
            index = _shuffled(len(self._views), self._settings.seed, epoch)[place]
            groups[self._views[index].camera._kind][slot] = index
        for group in groups.values():
            indices = list(group.values())
            views = [self._views[index] for index in indices]
            pixels = stacked([view.pixels() for view in views])
            alpha = pixels[..., 3] / 255
            ignoring = any(view.mask is not None for view in views)
            yield Batch(
                self.step,
                indices,
                self.camera(indices),
                (pixels[..., :3] / 255).mul_(alpha[..., None]),
                alpha,
                len(group) / size,
                [self._seeded(slot) for slot in group],
                stacked([view.weights() for view in views]) if ignoring else None,
            )

    def _seeded(self, slot: int) -> torch.Generator:
        entropy = np.random.SeedSequence([self._settings.seed, self.step, slot])
        return self._generators[slot].manual_seed(int(entropy.generate_state(1)[0]))


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> list[int]:
    return [int(index) for index in np.random.default_rng([seed, epoch]).permutation(count)]
