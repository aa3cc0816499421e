"""Fits a mesh and a cloud of ellipsoids together. Each hides parts of the other."""

import math
from dataclasses import replace
from pathlib import Path

import torch
import typer
from torch import Tensor

from backlit import Camera, Ellipsoids, render
from backlit.demo import knot
from backlit.io import write_image


def main(
    size: int = 128, steps: int = 300, output: Path = Path("out/mesh_with_ellipsoids.png")
) -> None:
    torch.manual_seed(0)
    mesh, count = knot(rings=64, spokes=12), 48

    def scene(offset: Tensor, means: Tensor, features: Tensor) -> list:
        radii, quats = torch.full((count, 3), 0.16), torch.eye(4)[:1].expand(count, 4)
        cloud = Ellipsoids(means, radii, quats, torch.full((count,), 3.0), features)
        return [replace(mesh, vertices=mesh.vertices + offset), cloud]

    # A ring of mist passes through the knot.
    angle = torch.arange(count) * 2 * math.pi / count
    ring = 0.75 * torch.stack([angle.cos(), 0.3 * angle.sin(), angle.sin()], -1)
    truth = scene(torch.zeros(3), ring, 0.8 + ring[:, None])

    offset = torch.tensor([0.08, -0.06, 0.05], requires_grad=True)
    means = (ring + 0.1 * torch.randn_like(ring)).requires_grad_()
    features = torch.zeros(count, 1, 3, requires_grad=True)
    optimizer = torch.optim.Adam(
        [{"params": [offset, means]}, {"params": features, "lr": 0.05}], 0.005
    )

    unseen = Camera.orbit(20, 15, 3.2, width=size, height=size)
    before = render(scene(offset, means, features), unseen).color
    for _ in range(steps):
        camera = Camera.orbit(
            360 * torch.rand(1), 120 * torch.rand(1) - 60, 3.2, width=size, height=size
        )
        optimizer.zero_grad()
        image, photo = render(scene(offset, means, features), camera), render(truth, camera)
        (image.color - photo.color).square().mean().backward()
        optimizer.step()

    after, target = (render(each, unseen).color for each in (scene(offset, means, features), truth))
    write_image(output, torch.cat([before, after, target], 2)[0])
    first, last = ((image - target).abs().mean().item() for image in (before, after))
    print(f"error in an unseen view: {first:.4f} -> {last:.4f}; see {output}")


if __name__ == "__main__":
    typer.run(main)
