"""What one kind of scene supplies to the common fitting loop, and what it is given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from backlit.fit.dataset import Dataset, resize, unmixed
from backlit.io.stages import Stages
from backlit.scene import Camera, Scene
from backlit.scene.box import Box


class Effort(NamedTuple):
    """How much work a fit does, unless it is told."""

    steps: int
    batch: int = 1
    #: Training photos of more pixels than this are reduced.
    pixels: int | None = None


@dataclass(frozen=True)
class Settings:
    steps: int
    #: Views in each step, over all ranks.
    batch: int
    seed: int
    device: torch.device
    #: None leaves it to the trainer.
    max_primitives: int | None = None
    #: What a mesh or volumes stand for, if no masks say. None leaves it to the cameras.
    box: Box | None = None


@dataclass(frozen=True)
class Batch:
    """Training views of one size."""

    step: int
    #: The views' places among the dataset's training views.
    indices: list[int]
    camera: Camera
    #: [N, H, W, 3], premultiplied.
    color: Tensor
    #: [N, H, W]; ones if the photos have no masks.
    alpha: Tensor
    #: This batch's share of the step's views, by which the loop multiplies its loss.
    weight: float
    #: One for each view, seeded alike however the step is split between ranks or runs.
    generators: list[torch.Generator]
    #: [N, H, W]: 0 at the pixels to ignore, and otherwise 1. None ignores none.
    mask: Tensor | None = None

    def __len__(self) -> int:
        return len(self.camera)

    def uniform(self, *shape: int) -> Tensor:
        """Random numbers [N, *shape] from 0 to 1."""
        return stacked([torch.rand(shape, generator=g, device=g.device) for g in self.generators])

    def masked(self, picture: Tensor) -> Tensor:
        """Pictures or errors [N, H, W, C] with zeros at the pixels to ignore."""
        return picture if self.mask is None else picture * self.mask[..., None]

    def reduced(self, factor: float) -> Batch:
        """The same views with each side `factor` times shorter."""
        if factor == 1:
            return self
        width, height = (max(1, round(s / factor)) for s in (self.camera.width, self.camera.height))
        color, alpha = (resize(each, width, height) for each in (self.color, self.alpha[..., None]))
        camera = self.camera.resized(width, height)
        mask = self.mask
        if mask is not None:
            mask = unmixed(resize(mask[..., None], width, height))[..., 0].to(mask)
        return replace(self, camera=camera, color=color, alpha=alpha[..., 0], mask=mask)


class Trainer(ABC):
    """Holds a scene's parameters and improves them.

    In each step the loop calls `loss`, back-propagates it and calls `observe`, for one or more
    batches. It then sums the gradients over the ranks and calls `update`, after which the state
    must be the same on every rank. None of these should wait for the device in an ordinary step.
    """

    effort: ClassVar[Effort]
    #: What two cores do in about five minutes.
    cpu_effort: ClassVar[Effort]
    #: Whether the training photos must be resampled to cameras without distortion.
    needs_linear_cameras: ClassVar[bool] = False
    #: Whether the scene is one subject, which masks outline or else a box holds.
    needs_outline: ClassVar[bool] = False

    @abstractmethod
    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        """PyTorch's global generators have just been seeded; later, use only those passed in."""

    def start(self, stages: Stages | None) -> None:  # noqa: B027
        """Slow work that finds the first scene. A fit that resumes calls `restore` instead."""

    @abstractmethod
    def parameters(self) -> Iterable[Tensor]:
        """The leaves whose gradients `update` reads. The loop clears those afterwards."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The mean over the batch's views."""

    def observe(self, batch: Batch) -> None:  # noqa: B027
        """Gathers statistics from the backward pass that has just run."""

    @abstractmethod
    def update(self, step: int, generator: torch.Generator) -> None:
        """Ends a step. The generator, on the device, is seeded alike on every rank."""

    @abstractmethod
    def scene(self) -> Scene: ...

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """All that a new trainer needs in order to go on exactly as this one would."""

    @abstractmethod
    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Takes over a `state`, whose tensors are on the device."""


def stacked(tensors: list[Tensor]) -> Tensor:
    """`torch.stack`, without a copy for the usual batch of one."""
    return tensors[0][None] if len(tensors) == 1 else torch.stack(tensors)
