"""The steps of a fit, whatever the kind of scene.

All that is random in a step follows from the step's number, so neither stopping and resuming nor
the number of ranks changes the course of a fit.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from operator import is_

import numpy as np
import torch
from torch import Tensor

from backlit.fit import ranks
from backlit.fit.adam import Adam
from backlit.fit.dataset import Dataset, View
from backlit.fit.replay import Pieces, Replay, stack
from backlit.fit.trainer import Batch, Settings, Trainer
from backlit.scene import Camera

# In radians and in radii of the scene, at the start and at the end.
_POSE_RATES = 3e-4, 1e-5
# Scene and cameras could drift together, away from the held-out views; this pulls them back.
_POSE_DECAY = 1e-3

#: A batch's loss, and the gradient of each parameter.
_Gradients = tuple[Tensor, list[Tensor | None]]


class Loop:
    """Drives a trainer. `step` counts the steps that are done, and `losses` holds their losses."""

    def __init__(
        self, trainer: Trainer, dataset: Dataset, settings: Settings, refine_poses: bool = False
    ) -> None:
        device = settings.device
        self.trainer = trainer
        self.step = 0
        self.losses = torch.zeros(settings.steps, device=device)
        self._settings = settings
        self._cameras = [view.camera for view in dataset.train]
        self._indices = torch.arange(len(self._cameras), device=device).unbind()
        draws = np.random.default_rng(settings.seed).random((settings.steps * settings.batch, 2, 3))
        self._draws = torch.from_numpy(draws).float().to(device)
        motions = torch.zeros(len(self._cameras), 6, device=device)
        self._poses = Adam({"motions": motions} if refine_poses else {}, eps=1e-8)
        self._scene_radius = dataset.focus()[1] if refine_poses else 1.0

        # PyTorch's deterministic algorithms wait for the device, which no graph can.
        replays = device.type == "cuda" and not torch.are_deterministic_algorithms_enabled()
        self._replay: Replay[_Gradients] | None = Replay(device) if replays else None
        self._phase: Hashable = None
        self._parameters: list[Tensor] = []
        self._reduction = 0
        self._views: list[View] = []

    def advance(self) -> None:
        self._follow_trainer()
        batches = list(self._batches())
        losses = []
        for kind, camera, pieces in batches:
            work = partial(self._differentiate, camera)
            if self._replay is not None and len(batches) == 1:
                loss, gradients = self._replay(kind, work, pieces)
            else:
                loss, gradients = work(stack(pieces, self._settings.device))
            losses.append(loss)
        self.losses[self.step] = ranks.sum_(sum(losses[1:], losses[0]))
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient
        ranks.sum_gradients(self._parameters)

        self.trainer.update(self.step)
        if self._poses:
            first, last = _POSE_RATES
            rate = first * (last / first) ** (self.step / self._settings.steps)
            self._poses.step({"motions": rate})
            self._poses["motions"].detach().mul_(1 - _POSE_DECAY * rate / first)
        for parameter in self._parameters:
            parameter.grad = None
        self.step += 1

    def camera(self, index: int) -> Camera:
        """That of a training view, as refined so far."""
        return self._refined(self._cameras[index], self._indices[index][None])

    def state(self) -> dict[str, Tensor]:
        own = {"losses": self.losses[: self.step], **self._poses.state("poses")}
        return own | {f"trainer.{name}": each for name, each in self.trainer.state().items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.step = len(state["losses"])
        self.losses[: self.step] = state["losses"]
        self._poses.restore(state, "poses")
        names = [name for name in state if name.startswith("trainer.")]
        self.trainer.restore({name.removeprefix("trainer."): state[name] for name in names})

    def _follow_trainer(self) -> None:
        """Takes up any change in what a step does."""
        reduction = self.trainer.reduction(self.step)
        if reduction != self._reduction:
            self._reduction = reduction
            self._views = [view.reduced(reduction) for view in self.trainer.views]
        phase = reduction, self.trainer.phase(self.step)
        parameters = [*self.trainer.parameters(), *self._poses.values()]
        if phase != self._phase or not all(map(is_, parameters, self._parameters)):
            self._phase, self._parameters = phase, parameters
            if self._replay is not None:
                self._replay.forget()

    def _batches(self) -> Iterator[tuple[Hashable, Camera, Pieces]]:
        """This rank's share of the step's views, in groups that can be stacked."""
        size = self._settings.batch
        groups: dict[Hashable, dict[int, int]] = defaultdict(dict)
        for turn in range(self.step * size + ranks.rank(), (self.step + 1) * size, ranks.count()):
            epoch, place = divmod(turn, len(self._views))
            index = _shuffled(len(self._views), self._settings.seed, epoch)[place]
            groups[self._views[index].camera._kind][turn] = index
        for kind, group in groups.items():
            views = [self._views[index] for index in group.values()]
            cameras = [view.camera for view in views]
            pieces = {
                "indices": [self._indices[index] for index in group.values()],
                "draws": [self._draws[turn] for turn in group],
                "image": [view.image for view in views],
                "world_to_camera": [camera.world_to_camera for camera in cameras],
                "intrinsics": [camera.intrinsics for camera in cameras],
                "distortion": [c.distortion for c in cameras if c.distortion is not None],
                "backdrop": [view.backdrop for view in views if view.backdrop is not None],
            }
            if ignores := any(view.mask is not None for view in views):
                pieces["mask"] = [view.used() for view in views]
            yield (kind, ignores), cameras[0], {name: p for name, p in pieces.items() if p}

    def _differentiate(self, like: Camera, inputs: dict[str, Tensor]) -> _Gradients:
        """Adds to the parameters' gradients. `like` tells the kind of camera."""
        fields = {"world_to_camera", "intrinsics", "distortion"} & inputs.keys()
        camera = replace(like, **{name: inputs[name][:, 0] for name in fields})  # type: ignore[arg-type]
        alpha = inputs["image"][..., 3] / 255
        batch = Batch(
            self.step,
            inputs["indices"],
            self._refined(camera, inputs["indices"]),
            (inputs["image"][..., :3] / 255).mul_(alpha[..., None]),
            alpha,
            inputs["draws"][:, 0],
            inputs["draws"][:, 1],
            inputs["mask"].float() if "mask" in inputs else None,
            inputs["backdrop"] / 255 if "backdrop" in inputs else None,
        )
        loss = self.trainer.loss(batch)
        if len(batch) != self._settings.batch:
            loss = loss * (len(batch) / self._settings.batch)
        # Handing the pass to autograd's thread for the device takes longer than the pass.
        with torch.autograd.set_multithreading_enabled(False):
            loss.backward()
        self.trainer.observe()
        return loss.detach(), [parameter.grad for parameter in self._parameters]

    def _refined(self, camera: Camera, indices: Tensor) -> Camera:
        if not self._poses:
            return camera
        motions = self._poses["motions"].index_select(0, indices)
        return camera.moved(motions[:, :3], motions[:, 3:] * self._scene_radius)


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> list[int]:
    return [int(index) for index in np.random.default_rng([seed, epoch]).permutation(count)]
