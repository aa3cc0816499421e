"""The trainer for each kind of scene."""

from backlit.fit.ellipsoids import EllipsoidsTrainer
from backlit.fit.gaussians import GaussiansTrainer
from backlit.fit.mesh import MeshTrainer
from backlit.fit.trainer import Trainer
from backlit.fit.volumes import VolumesTrainer
from backlit.scene import Ellipsoids, Gaussians, Mesh, Volumes

TRAINERS: dict[str, type[Trainer]] = {
    Gaussians.kind: GaussiansTrainer,
    Mesh.kind: MeshTrainer,
    Volumes.kind: VolumesTrainer,
    Ellipsoids.kind: EllipsoidsTrainer,
}
