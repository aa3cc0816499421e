"""All the public functions, for a front end to inherit."""

from backlit._operators import A
from backlit._operators.ellipsoids import EllipsoidFunctions
from backlit._operators.gaussians import GaussianFunctions
from backlit._operators.isosurface import IsosurfaceFunctions
from backlit._operators.materials import MaterialFunctions
from backlit._operators.rays import RayFunctions
from backlit._operators.shade import ShadeFunctions
from backlit._operators.train import TrainFunctions
from backlit._operators.volumes import VolumeFunctions


class Functions(
    ShadeFunctions[A],
    MaterialFunctions[A],
    RayFunctions[A],
    VolumeFunctions[A],
    EllipsoidFunctions[A],
    GaussianFunctions[A],
    IsosurfaceFunctions[A],
    TrainFunctions[A],
):
    """They are methods so that editors see them with each front end's own type of array."""
