"""What one kind of scene supplies to the common fitting loop, and what it is given."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from backlit.fit.dataset import Dataset, View
from backlit.io.stages import Stages
from backlit.scene import Camera, Scene
from backlit.scene.box import Box
from backlit.torch import photometric_loss

_USUAL_CAPTURE_PIXELS, _MOST_GROWTH = 100 * 800**2, 4
_MOST_SMALL_GROWTH = 2.2
# A step of this many fits a card of 8 GB.
_MOST_STEP_PIXELS = 2**23


class Effort(NamedTuple):
    """How much work a fit does, unless it is told."""

    steps: int
    batch: int = 1
    #: Training photos of more pixels than this are reduced.
    pixels: int | None = None
    #: Views of fewer pixels than this cost less, and get more steps.
    small_view: int = 0

    def scaled(self, views: Sequence[int]) -> Effort:
        """For training views of so many pixels each: more steps for many, fewer views if large."""
        growth = min(max(1, math.sqrt(sum(views) / _USUAL_CAPTURE_PIXELS)), _MOST_GROWTH)
        growth = max(growth, min(self.small_view / max(views), _MOST_SMALL_GROWTH))
        batch = min(max(1, _MOST_STEP_PIXELS // max(views)), self.batch)
        return self._replace(steps=100 * round(self.steps * growth / 100), batch=batch)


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
    #: [N]: the views' places among the dataset's training views.
    indices: Tensor
    camera: Camera
    #: [N, H, W, 3], premultiplied.
    color: Tensor
    #: [N, H, W]; ones if the photos have no masks.
    alpha: Tensor
    #: [N, 3] each, at random from 0 to 1: a colour, and a shift of the rays across and along them.
    background: Tensor
    jitter: Tensor
    #: [N, H, W]: 0 at the pixels to ignore, and otherwise 1. None ignores none.
    mask: Tensor | None = None
    #: [N, H, W, 3]: what lies behind the scene, if the views say.
    backdrop: Tensor | None = None

    def __len__(self) -> int:
        return len(self.camera)

    def masked(self, picture: Tensor) -> Tensor:
        """Pictures or errors [N, H, W, C] with zeros at the pixels to ignore."""
        return picture if self.mask is None else picture * self.mask[..., None]

    def photometric_loss(
        self, color: Tensor, opacity: Tensor, ssim_weight: float = 0.2, gains: Tensor | None = None
    ) -> Tensor:
        """Over a background that keeps changing, which leaves a scene no way to use it."""
        return photometric_loss(
            color,
            self.color,
            opacity=opacity,
            target_opacity=self.alpha,
            background=self.background,
            mask=self.mask,
            ssim_weight=ssim_weight,
            gains=gains,
        )

    def jittered(self, side: float) -> Camera:
        """The cameras, with their rays moved within a square of so many pixels."""
        shifts = pad(side * (self.jitter[:, :2] - 0.5), (2, 0))
        return replace(self.camera, intrinsics=self.camera.intrinsics + shifts)


class Trainer(ABC):
    """Holds a scene's parameters and improves them.

    In each step the loop calls `loss`, back-propagates it and calls `observe`, for one or more
    batches. It then sums the gradients over the ranks and calls `update`, after which the state
    must be the same on every rank. None of these should wait for the device in an ordinary step.

    On a GPU, `loss` and `observe` are replayed from a graph for as long as `phase`, `reduction` and
    the tensors of `parameters` stay the same. Until then, all that they read must change in place.
    """

    effort: ClassVar[Effort]
    #: What two cores do in about five minutes.
    cpu_effort: ClassVar[Effort]
    #: Whether the training photos must be resampled to cameras without distortion.
    needs_linear_cameras: ClassVar[bool] = False
    #: Whether the scene is one subject, which masks outline or else a box holds.
    needs_outline: ClassVar[bool] = False

    #: What it learns from, once it has started: the dataset's training views, or stand-ins.
    views: list[View]

    @abstractmethod
    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        """PyTorch's global generators have just been seeded; later, nothing may draw on them."""

    def start(self, stages: Stages | None) -> None:  # noqa: B027
        """Slow work that finds the first scene. A fit that resumes calls `restore` instead."""

    @abstractmethod
    def parameters(self) -> Iterable[Tensor]:
        """The leaves whose gradients `update` reads. The loop clears those afterwards."""

    def reduction(self, step: int) -> int:
        """How many times shorter than the photos' the sides of this step's pictures are."""
        return 1

    def phase(self, step: int) -> Hashable:
        """All that `loss` and `observe` make of the step's number."""
        return None

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The mean over the batch's views."""

    def observe(self) -> None:  # noqa: B027
        """Gathers statistics from the backward pass that has just run."""

    @abstractmethod
    def update(self, step: int) -> None:
        """Ends a step."""

    @abstractmethod
    def scene(self) -> Scene: ...

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """All that a new trainer needs in order to go on exactly as this one would."""

    @abstractmethod
    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Takes over a `state`, whose tensors are on the device."""
