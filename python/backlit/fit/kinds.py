"""The trainer for each kind of scene."""

from backlit.fit.ellipsoids import EllipsoidsTrainer
from backlit.fit.mesh import MeshTrainer
from backlit.fit.trainer import Trainer
from backlit.fit.volumes import VolumesTrainer

TRAINERS: dict[str, type[Trainer]] = {
    "mesh": MeshTrainer,
    "volumes": VolumesTrainer,
    "ellipsoids": EllipsoidsTrainer,
}
