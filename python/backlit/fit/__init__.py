"""Fitting meshes, volumes and ellipsoids to pictures."""

from backlit.fit.run import fit

__all__ = ["fit"]
