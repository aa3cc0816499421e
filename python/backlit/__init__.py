"""A differentiable renderer for triangle meshes, Gaussian splats, voxel boxes and solid ellipsoids.

The scene classes and `render` are PyTorch's side of it. They load on first use, so that importing
`backlit` or `backlit.jax` does not import PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from backlit._core import VERSION, ArgumentError

__version__ = VERSION
__all__ = [
    "ArgumentError",
    "Camera",
    "Ellipsoids",
    "Gaussians",
    "Lamp",
    "Lights",
    "Material",
    "Mesh",
    "MeshBatch",
    "Volumes",
    "__version__",
    "render",
]

if TYPE_CHECKING:
    from backlit.scene import (
        Camera,
        Ellipsoids,
        Gaussians,
        Lamp,
        Lights,
        Material,
        Mesh,
        MeshBatch,
        Volumes,
        render,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'backlit' has no attribute {name!r}")
        return getattr(import_module("backlit.scene"), name)
