"""Recovers a knot from pictures by optimising a grid of signed distances through `isosurface`.

The surface starts as a ball. Unlike a mesh's vertices, the grid's values can open holes in it.
"""

from pathlib import Path

import torch
import typer
from torch import Tensor
from torch.nn.functional import avg_pool3d

from backlit import Camera, Mesh, render
from backlit.demo import knot
from backlit.io import write_image
from backlit.torch import isosurface, render_mesh


def draw(vertices: Tensor, triangles: Tensor, cameras: Camera) -> Tensor:
    """Each pixel's position in the world, as a depth camera gives it, and its coverage."""
    size = cameras.height, cameras.width
    image = render_mesh(cameras.clip_positions(vertices), triangles, size, colors=vertices)
    return torch.cat([image.color, image.mask[..., None]], -1)


def main(
    size: int = 128, steps: int = 300, output: Path = Path("out/shape_from_distances.png")
) -> None:
    truth = knot(rings=96, spokes=12)
    index = torch.arange(24)
    cameras = Camera.orbit(137.5 * index, 80 - 7 * index, 3.6, width=size, height=size)
    targets = draw(truth.vertices, truth.triangles, cameras)

    axis = torch.linspace(-1.2, 1.2, 16 + size // 4)
    cell = float(axis[1] - axis[0])
    radii = torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij")).norm(dim=0)
    grid = ((radii - 1) / cell).clamp(-1, 1).requires_grad_()

    def surface() -> tuple[Tensor, Tensor]:
        # The blur passes each gradient on to the nodes beyond the surface, so that it can go on.
        distances = avg_pool3d(grid[None], 3, 1, 1, count_include_pad=False)[0]
        vertices, triangles, _ = isosurface(distances)
        return vertices * cell - 1.2, triangles

    def error(views: Tensor) -> Tensor:
        return (draw(*surface(), cameras[views]) - targets[views]).abs().mean()

    first = error(index).item()
    optimizer = torch.optim.Adam([grid], betas=(0.7, 0.99))
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 0.3 * 0.1 ** (step / steps)
        optimizer.zero_grad()
        error(index[step % 6 :: 6]).backward()
        optimizer.step()
        grid.detach().clamp_(-1, 1)

    view = Camera.orbit(20, 15, 3.6, width=4 * size, height=4 * size)
    meshes = Mesh(*surface()), Mesh(truth.vertices, truth.triangles)
    pictures = [render(mesh, view, light=mesh.default_light()).color[0] for mesh in meshes]
    write_image(output, torch.cat(pictures, 1).clamp(0, 1))
    print(f"error in the pictures: {first:.4f} -> {error(index).item():.4f}; see {output}")


if __name__ == "__main__":
    typer.run(main)
