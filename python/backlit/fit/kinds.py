"""The trainer for each kind of scene."""

from backlit.fit.trainer import Trainer

TRAINERS: dict[str, type[Trainer]] = {}
