"""Stands in for gsplat 1.5.3, under the same module paths."""

from backlit.compat.gsplat import distributed, relocation, utils
from backlit.compat.gsplat.compression import PngCompression
from backlit.compat.gsplat.cuda._wrapper import quat_scale_to_covar_preci, spherical_harmonics
from backlit.compat.gsplat.exporter import export_splats
from backlit.compat.gsplat.optimizers import SelectiveAdam
from backlit.compat.gsplat.rendering import rasterization
from backlit.compat.gsplat.strategy import DefaultStrategy, MCMCStrategy, Strategy
from backlit.compat.gsplat.version import __version__

__all__ = [
    "DefaultStrategy",
    "MCMCStrategy",
    "PngCompression",
    "SelectiveAdam",
    "Strategy",
    "__version__",
    "distributed",
    "export_splats",
    "quat_scale_to_covar_preci",
    "rasterization",
    "relocation",
    "spherical_harmonics",
    "utils",
]
