"""A differentiable renderer for triangle meshes, voxel boxes and solid ellipsoids."""

from backlit._core import VERSION, ArgumentError

__version__ = VERSION
__all__ = ["ArgumentError", "__version__"]
