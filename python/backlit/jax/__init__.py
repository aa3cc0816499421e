"""The native operators for JAX. Each takes the arguments of its namesake in `backlit.torch`."""

from backlit._operators.texture import Mips
from backlit._operators.volumes import MarchedVolumes
from backlit.jax._bvh import Bvh, build_bvh
from backlit.jax._mesh import (
    Raster,
    antialias,
    build_mips,
    build_topology,
    interpolate,
    rasterize,
    rasterize_layers,
    texture,
)
from backlit.jax._volumes import march_volumes, volume_bounds

__all__ = [
    "Bvh",
    "MarchedVolumes",
    "Mips",
    "Raster",
    "antialias",
    "build_bvh",
    "build_mips",
    "build_topology",
    "interpolate",
    "march_volumes",
    "rasterize",
    "rasterize_layers",
    "texture",
    "volume_bounds",
]
