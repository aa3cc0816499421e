"""Lossy storage of trained Gaussians."""

from backlit.compat.gsplat.compression.png_compression import PngCompression

__all__ = ["PngCompression"]
