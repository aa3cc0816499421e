"""Times `isosurface`, forward and backward, on a ball and on a gyroid that fills the grid.

Memory is PyTorch's peak in the forward pass above the inputs, which it counts on CUDA only.
"""

import argparse
import math

import torch
from torch import Tensor
from torch.utils.benchmark import Timer

from backlit.scene.defaults import default_device
from backlit.torch import isosurface


def grids(side: int, device: torch.device) -> dict[str, Tensor]:
    x, y, z = torch.meshgrid(*[torch.linspace(-1, 1, side, device=device)] * 3, indexing="ij")
    waves = [4 * math.pi * each for each in (x, y, z)]
    gyroid = sum(waves[i].sin() * waves[i - 1].cos() for i in range(3))
    return {"ball": (x * x + y * y + z * z).sqrt() - 0.8, "gyroid": gyroid}


def measure(values: Tensor, offsets: Tensor | None, capacity: tuple[int, int] | None) -> str:
    leaves = [each.requires_grad_() for each in (values, offsets) if each is not None]

    def step() -> None:
        vertices = isosurface(values, offsets=offsets, capacity=capacity).vertices
        torch.autograd.grad(vertices, leaves, vertices)

    timer = Timer("step()", globals={"step": step}, num_threads=torch.get_num_threads())
    figures = f"{1e3 * timer.blocked_autorange(min_run_time=0.3).median:8.2f} ms"
    if values.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        isosurface(values, offsets=offsets, capacity=capacity)
        figures += f" {(torch.cuda.max_memory_allocated() - before) / 1e6:6.0f} MB"
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--sides", type=int, nargs="+", default=[256, 512])
    arguments = parser.parse_args()
    for side in arguments.sides:
        for name, values in grids(side, default_device(arguments.device)).items():
            counts = tuple(isosurface(values).counts.tolist())
            print(f"{side}^3 {name}, {counts[1]:,} triangles")
            print("  counting     ", measure(values, None, None))
            print("  with capacity", measure(values, None, counts))
            print("  with offsets ", measure(values, values.new_zeros(*values.shape, 3), None))


if __name__ == "__main__":
    main()
