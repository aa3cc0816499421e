"""Trains a small network to predict a mesh from a picture, with a batch of renders as its loss."""

from pathlib import Path

import torch
import typer
from torch import Tensor, nn

from backlit import Camera, Mesh, MeshBatch, render
from backlit.io import write_image
from backlit.scene.defaults import default_device
from backlit.torch import isosurface


def main(size: int = 64, steps: int = 300, output: Path = Path("out/mesh_prediction.png")) -> None:
    torch.manual_seed(0)
    device = default_device(None)
    axis = torch.linspace(-1, 1, 10, device=device)
    radii = torch.cartesian_prod(axis, axis, axis).norm(dim=-1).view(10, 10, 10)
    vertices, triangles, _ = isosurface(radii, 0.8)
    ball = Mesh(nn.functional.normalize(vertices - 4.5, dim=-1), triangles)
    # A shape is a radius in each direction: a polynomial of that direction.
    x, y, z = ball.vertices.T
    basis = torch.stack([x * x, y * y, z * z, x * y, y * z, z * x, x**3, y**3, x * x * y])
    camera = Camera.orbit(20, 15, 5, width=size, height=size).to(device)

    def pictures(shapes: Tensor) -> Tensor:
        """[N, H, W, 3] for coefficients [N, 9]: N meshes, in one pass."""
        batch = MeshBatch.of(ball, vertices=ball.vertices * (shapes @ basis).exp()[..., None])
        return render(batch, camera, light=ball.default_light()).color

    def random_pictures(count: int) -> Tensor:
        return pictures(0.3 * torch.randn(count, len(basis), device=device))

    network = nn.Sequential(
        nn.Conv2d(3, 16, 4, 4),
        nn.GELU(),
        nn.Flatten(),
        nn.LazyLinear(64),
        nn.GELU(),
        nn.Linear(64, len(basis)),
    ).to(device)

    def predicted(photos: Tensor) -> Tensor:
        return pictures(network(photos.movedim(-1, 1) - 0.2))

    unseen = random_pictures(8)
    first_error = (predicted(unseen) - unseen).square().mean().item()
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-3)
    for _ in range(steps):
        photos = random_pictures(16)
        optimizer.zero_grad()
        (predicted(photos) - photos).square().mean().backward()
        optimizer.step()

    result = predicted(unseen)
    write_image(output, torch.cat([torch.cat([*unseen], 1), torch.cat([*result], 1)]))
    error = (result - unseen).square().mean().item()
    print(f"squared error on unseen shapes: {first_error:.5f} -> {error:.5f}; see {output}")


if __name__ == "__main__":
    typer.run(main)
