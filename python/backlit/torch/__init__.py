"""The native operators for PyTorch."""

from backlit._operators.ellipsoids import TracedEllipsoids
from backlit._operators.texture import Mips
from backlit._operators.volumes import MarchedVolumes
from backlit.torch._bvh import Bvh, build_bvh
from backlit.torch._ellipsoids import (
    camera_rays,
    ellipsoid_bounds,
    render_ellipsoids,
    shade_ellipsoids,
    trace_ellipsoids,
)
from backlit.torch._mesh import (
    Raster,
    antialias,
    build_topology,
    interpolate,
    rasterize,
    rasterize_layers,
)
from backlit.torch._shade import MeshImage, render_mesh
from backlit.torch._texture import build_mips, texture
from backlit.torch._volumes import march_volumes, volume_bounds

__all__ = [
    "Bvh",
    "MarchedVolumes",
    "MeshImage",
    "Mips",
    "Raster",
    "TracedEllipsoids",
    "antialias",
    "build_bvh",
    "build_mips",
    "build_topology",
    "camera_rays",
    "ellipsoid_bounds",
    "interpolate",
    "march_volumes",
    "rasterize",
    "rasterize_layers",
    "render_ellipsoids",
    "render_mesh",
    "shade_ellipsoids",
    "texture",
    "trace_ellipsoids",
    "volume_bounds",
]
