"""Fitting scenes to pictures."""

from backlit.fit.adam import Adam
from backlit.fit.run import fit

__all__ = ["Adam", "fit"]
