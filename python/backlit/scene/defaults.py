"""Defaults for a scene that comes alone: where to stand, how to light it, where to compute."""

import math
import re

import torch
from torch import Tensor

from backlit import _core
from backlit._core import ArgumentError
from backlit.scene.ellipsoids import Ellipsoids
from backlit.scene.lighting import Light, lambert
from backlit.scene.mesh import Mesh
from backlit.scene.rendering import Scene

#: For a mesh's finished pictures: antialiasing alone misses small triangles' edges.
MESH_SUPERSAMPLE = 2

# Ellipsoids fitted to photos include far background; the subject is the nearer part of them.
_SUBJECT_SHARE = 0.9

# A key light, a fill and a rim. No normal gets more than 0.95 from them and the ambient together.
_LAMP_DIRECTIONS = ((0.4, 0.8, 0.6), (-0.9, 0.1, 0.3), (0.3, -0.4, -0.9))
_LAMP_STRENGTHS = ((0.62,), (0.25,), (0.3,))
_AMBIENT = 0.3


def bounding_sphere(scene: Scene) -> tuple[Tensor, float]:
    """The centre [3] and radius of a sphere round a scene that is not empty."""
    if isinstance(scene, Ellipsoids):
        center = scene.means.detach().median(0).values
        reach = (scene.means - center).norm(dim=-1) + scene.scales.amax(-1)
        return center, float(reach.detach().kthvalue(math.ceil(_SUBJECT_SHARE * len(scene))).values)
    points = scene.bounds()
    center = points.mean(0)
    if isinstance(scene, Mesh):
        points = scene.vertices.detach()
    return center, float((points - center).norm(dim=-1).max()) or 1.0


def framing_distance(radius: float, width: int, height: int, fov: float = 40) -> float:
    """How far from its centre a sphere just fits a picture with this vertical field of view."""
    tangent = math.tan(math.radians(fov) / 2) * min(1, width / height)
    return radius / math.sin(math.atan(tangent))


def default_light(scene: Scene) -> Light | None:
    """Lamps fixed in the world for a mesh without a texture, whose shape would not show unlit."""
    if not isinstance(scene, Mesh) or scene.is_textured:
        return None
    like = scene.vertices
    directions, strengths = like.new_tensor(_LAMP_DIRECTIONS), like.new_tensor(_LAMP_STRENGTHS)
    return lambda normals: _AMBIENT + lambert(normals, directions, strengths)


def default_device(device: torch.device | str | None = None) -> torch.device:
    """The device asked for if it can be used; by default CUDA if it can, and else the CPU."""
    obstacle = why_no_cuda()
    name = str(device or ("cpu" if obstacle else "cuda"))
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise ArgumentError(f"`device` must be cpu, cuda or cuda:N, but is {name!r}")
    if name != "cpu" and obstacle:
        raise ArgumentError(f"`device` is {name}, but {obstacle}")
    chosen = torch.device(name)
    if name != "cpu" and (chosen.index or 0) >= (count := torch.cuda.device_count()):
        raise ArgumentError(f"`device` is {name}, but there are only {count} CUDA devices")
    return chosen


def why_no_cuda() -> str:
    """What keeps backlit or PyTorch from using CUDA, and what to do; empty if nothing does."""
    advice = f"PyTorch {torch.__version__} cannot use CUDA; install a build that suits the driver"
    return _core.why_no_cuda() or ("" if torch.cuda.is_available() else advice)
