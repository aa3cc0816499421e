"""The native operators for JAX. Each takes the arguments of its namesake in `backlit.torch`."""

from backlit._operators.ellipsoids import TracedEllipsoids
from backlit._operators.texture import Mips
from backlit._operators.volumes import MarchedVolumes
from backlit.jax._bvh import Bvh, build_bvh
from backlit.jax._ellipsoids import (
    camera_rays,
    ellipsoid_bounds,
    render_ellipsoids,
    shade_ellipsoids,
    trace_ellipsoids,
)
from backlit.jax._mesh import (
    MeshImage,
    Raster,
    antialias,
    build_mips,
    build_topology,
    interpolate,
    rasterize,
    rasterize_layers,
    render_mesh,
    texture,
)
from backlit.jax._volumes import march_volumes, volume_bounds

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
