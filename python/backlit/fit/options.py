"""What decides the course of a fit, and so is kept in its checkpoints."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import torch

from backlit._core import ArgumentError
from backlit.fit import ranks
from backlit.fit.kinds import TRAINERS
from backlit.fit.plan import Masks, Request

_LEAST = {"steps": 1, "batch": 1, "seed": 0, "size": 16, "downscale": 1, "max_primitives": 1}


@dataclass(frozen=True)
class Options:
    kind: str
    steps: int
    batch: int
    seed: int = 0
    size: int = 512
    #: None reduces only large photos.
    downscale: float | None = None
    max_primitives: int | None = None
    refine_poses: bool = False
    deterministic: bool = False
    #: None leaves it to the source.
    masks: Masks | None = None
    train_all: bool = False
    #: From `box_numbers`.
    box: list[float] | None = None
    #: As in `Effort`. The held-out photos are scored whole.
    pixels: int | None = None

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None and not least <= value < math.inf:
                raise ArgumentError(f"fit: `{name}` must be at least {least}, but is {value}")
        if self.masks not in (None, *get_args(Masks)):
            raise ArgumentError(
                f"fit: `masks` must be one of {get_args(Masks)}, not {self.masks!r}"
            )
        if self.box and not TRAINERS[self.kind].needs_outline:
            raise ArgumentError(f"fit: `box` is for a mesh or volumes, not for {self.kind}")
        if self.batch < ranks.count():
            raise ArgumentError(
                f"fit: a batch of {self.batch} cannot keep {ranks.count()} ranks busy"
            )

    def request(self, device: torch.device) -> Request:
        outline = TRAINERS[self.kind].needs_outline
        return Request(device, self.masks, self.downscale, self.train_all, outline, self.size)

    @staticmethod
    def resolve(
        asked: Mapping[str, Any],
        earlier: Mapping[str, Any] | None,
        device: torch.device,
        views: Sequence[int] = (1,),
    ) -> Options:
        """Fills in what is None: from the fit that is being resumed, or else with defaults.

        Args:
            views: the number of pixels of each training view, once that is known.
        """
        given = {name: value for name, value in asked.items() if value is not None}
        if (trainer := TRAINERS.get(asked["kind"])) is None:
            raise ArgumentError(
                f"fit: `kind` must be one of {list(TRAINERS)}, not {asked['kind']!r}"
            )
        if earlier is None:
            is_brief = device.type == "cpu" and "steps" not in given
            effort = trainer.cpu_effort if is_brief else trainer.effort.scaled(views)
            usual: dict[str, Any] = {
                "steps": effort.steps,
                "batch": math.ceil(effort.batch / ranks.count()) * ranks.count(),
                "pixels": None if given.keys() & {"size", "downscale"} else effort.pixels,
            }
            return Options(**usual | given)
        # What a checkpoint of release 0.1.0 does not say.
        earlier = {"masks": "object", "train_all": False, "box": None, **earlier}
        for name in given.keys() - {"steps"}:
            if given[name] != earlier[name]:
                raise ArgumentError(
                    f"fit: began with `{name}` {earlier[name]}, so cannot resume with {given[name]}"
                )
        return Options(**{**earlier, **given})
