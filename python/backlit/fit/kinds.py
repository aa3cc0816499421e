"""The trainer for each kind of scene."""

from backlit.fit.trainer import Trainer
from backlit.fit.volumes import VolumesTrainer

TRAINERS: dict[str, type[Trainer]] = {"volumes": VolumesTrainer}
