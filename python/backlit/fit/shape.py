"""An optimiser for vertices that takes large, smooth steps (Nicolet et al. 2021).

Silhouettes give gradients to a few vertices only. Spreading both the gradient and the step by
(I + λL)⁻¹, where L is the mesh's Laplacian, makes whole regions move together and keeps the mesh
from tangling.
"""

import math

import torch
from torch import Tensor

from backlit.scene import Adjacency

_BETAS = 0.8, 0.99
_FLOOR = 0.1  # A share of the mean squared gradient.


class ShapeOptimizer:
    def __init__(self, vertices: Tensor, triangles: Tensor) -> None:
        self.vertices = vertices.detach().clone().requires_grad_()
        self._adjacency = Adjacency(triangles, len(vertices))
        #: Running means of the spread gradient and of its squared length.
        self.mean = torch.zeros_like(vertices)
        self.square = torch.zeros_like(vertices[:, :1])

    @torch.no_grad()
    def step(self, count: int, length: float, stiffness: float, fairing: float) -> None:
        """Takes the `count`-th step.

        Args:
            length: about how far a vertex with a steady gradient moves.
            stiffness: λ. A gradient spreads over about √λ / 2 edges.
            fairing: the share of the surface's roughest wrinkles that is smoothed away.
        """
        assert self.vertices.grad is not None
        gradient = spread(self.vertices.grad, self._adjacency, stiffness)
        self.mean.lerp_(gradient, 1 - _BETAS[0])
        self.square.lerp_(gradient.square().sum(-1, keepdim=True), 1 - _BETAS[1])

        # Adam, but alike on all axes, and with a floor so that faint gradients take small steps.
        scale = (self.square + _FLOOR * self.square.mean() + 1e-30).rsqrt()
        unbiased = math.sqrt(1 - _BETAS[1] ** count) / (1 - _BETAS[0] ** count)
        self.vertices.sub_(
            spread(self.mean * scale, self._adjacency, stiffness), alpha=length * unbiased
        )

        # The squared Laplacian smooths without shrinking.
        self.vertices.sub_(self._laplacian(self._laplacian(self.vertices)), alpha=fairing / 2)

    def _laplacian(self, values: Tensor) -> Tensor:
        return values - self._adjacency.neighbor_mean(values)


def spread(values: Tensor, adjacency: Adjacency, stiffness: float) -> Tensor:
    """(I + λL)⁻¹ values to within 10%, by Chebyshev's acceleration of Jacobi's iteration.

    Unlike conjugate gradients it needs no dot products, and is the same linear map every time.
    """
    radius = stiffness / (1 + stiffness)
    before, current, weight = torch.zeros_like(values), (1 - radius) * values, 2.0
    for _ in range(math.ceil(1.5 * math.sqrt(1 + 2 * stiffness))):
        jacobi = values.lerp(adjacency.neighbor_mean(current), radius)
        weight = 1 / (1 - radius**2 * weight / 4)
        before, current = current, before.lerp(jacobi, weight)
    return current
