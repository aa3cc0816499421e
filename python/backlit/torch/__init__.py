"""The native operators for PyTorch."""

from backlit._operators.texture import Mips
from backlit.torch._bvh import Bvh, build_bvh
from backlit.torch._mesh import (
    Raster,
    antialias,
    build_topology,
    interpolate,
    rasterize,
    rasterize_layers,
)
from backlit.torch._texture import build_mips, texture

__all__ = [
    "Bvh",
    "Mips",
    "Raster",
    "antialias",
    "build_bvh",
    "build_mips",
    "build_topology",
    "interpolate",
    "rasterize",
    "rasterize_layers",
    "texture",
]
