"""gsplat's optimizer."""

from backlit.compat.gsplat.optimizers.selective_adam import SelectiveAdam

__all__ = ["SelectiveAdam"]
