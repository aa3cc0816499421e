"""An optimiser for the vertices of a mesh."""

from collections.abc import Mapping

import torch
from torch import Tensor

from backlit._core import ArgumentError
from backlit.scene import Adjacency
from backlit.torch._autograd import apply


class LargeSteps:
    """Moves vertices [V, 3] in large, smooth steps (Nicolet et al. 2021).

    Silhouettes give gradients to a few vertices only. Spreading both the gradient and the step by
    (I + λL)⁻¹, where L is the mesh's Laplacian, makes whole regions move together and keeps the
    mesh from tangling, with no term in the loss. A step is one call to the core.

    Attributes:
        vertices: the leaf to render from, which starts as a copy of the argument.
    """

    def __init__(self, vertices: Tensor, triangles: Tensor) -> None:
        self.vertices = vertices.detach().clone().requires_grad_()
        self.steps = 0
        self._mean, self._square = torch.zeros_like(vertices), torch.zeros_like(vertices[:, :1])
        edges = Adjacency(triangles, len(vertices)).edges
        owners, order = edges.flatten().sort(stable=True)
        starts = torch.searchsorted(owners, torch.arange(len(vertices) + 1, device=owners.device))
        self._graph = {"starts": starts.int(), "neighbors": edges.flip(1).flatten()[order].int()}

    @torch.no_grad()
    def step(self, length: float, stiffness: float = 8, fairing: float = 0) -> None:
        """Follows the gradient of `vertices`.

        Args:
            length: about how far a vertex with a steady gradient moves.
            stiffness: λ. A gradient spreads over about √λ / 2 edges.
            fairing: the share of the surface's roughest wrinkles that is smoothed away, from 0
                to 1. It suits meshes with even triangles.
        """
        if self.vertices.grad is None:
            raise ArgumentError("LargeSteps: `vertices` has no gradient; call `backward` first")
        moments = {"mean": self._mean, "square": self._square}
        inputs = {"vertices": self.vertices, "gradient": self.vertices.grad, **moments}
        options = {"length": length, "stiffness": stiffness, "fairing": fairing}
        moved = apply("large_step", inputs | self._graph, options | {"count": self.steps + 1})
        self.vertices.copy_(moved["next_vertices"])
        self._mean, self._square = moved["next_mean"], moved["next_square"]
        self.steps += 1

    def zero_grad(self) -> None:
        """Clears the vertices' gradient."""
        self.vertices.grad = None

    def state(self) -> dict[str, Tensor]:
        """With `steps`, all that `restore` needs."""
        moments = {"vertices.mean": self._mean, "vertices.square": self._square}
        return {"vertices": self.vertices.detach(), **moments}

    def restore(self, state: Mapping[str, Tensor], steps: int) -> None:
        """Goes on from a `state`, which was taken after so many steps."""
        self.vertices.detach().copy_(state["vertices"])
        self._mean, self._square = state["vertices.mean"], state["vertices.square"]
        self.steps = steps
