"""The native operators for PyTorch."""

from backlit.torch._bvh import Bvh, build_bvh

__all__ = [
    "Bvh",
    "build_bvh",
]
