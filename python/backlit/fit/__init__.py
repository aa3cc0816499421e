"""Fitting scenes to pictures."""

from backlit.fit.adam import Adam
from backlit.fit.command import fit
from backlit.fit.distance import distances_to_surface, surface_distance
from backlit.fit.shape import LargeSteps

__all__ = ["Adam", "LargeSteps", "distances_to_surface", "fit", "surface_distance"]
