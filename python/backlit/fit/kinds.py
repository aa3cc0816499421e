"""The trainer for each kind of scene."""

from backlit.fit.ellipsoids import EllipsoidsTrainer
from backlit.fit.mesh import MeshTrainer
from backlit.fit.trainer import Trainer
from backlit.fit.volumes import VolumesTrainer
from backlit.scene import Ellipsoids, Mesh, Volumes

TRAINERS: dict[str, type[Trainer]] = {
    Mesh.kind: MeshTrainer,
    Volumes.kind: VolumesTrainer,
    Ellipsoids.kind: EllipsoidsTrainer,
}
