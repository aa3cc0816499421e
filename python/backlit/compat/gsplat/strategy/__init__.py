"""Ways of adding, moving and removing Gaussians during training."""

from backlit.compat.gsplat.strategy.base import Strategy
from backlit.compat.gsplat.strategy.default import DefaultStrategy
from backlit.compat.gsplat.strategy.mcmc import MCMCStrategy

__all__ = ["DefaultStrategy", "MCMCStrategy", "Strategy"]
