"""Recovers an environment map from its reflections in a mirrored object.

It shows how to shade by hand: rasterize, ask for normals, and look up whatever they call for.
"""

from pathlib import Path

import torch
import typer
from torch import Tensor

from backlit import Camera
from backlit.demo import knot
from backlit.io import read_image, write_image
from backlit.scene import linear_to_srgb, sample_environment, surface_normals
from backlit.torch import rasterize


def sky(height: int) -> Tensor:
    """A blue sky with a sun, above a chequered floor."""
    v, u = torch.meshgrid(
        torch.linspace(0, 1, height), torch.linspace(0, 1, 2 * height), indexing="ij"
    )
    sun = 4 * (-((2 * u - 1.3) ** 2 + (v - 0.25) ** 2) / 0.005).exp()
    above = torch.stack([0.1 + v, 0.3 + v, 0.9 + 0 * v], -1) + sun[..., None]
    squares = ((12 * u).floor() + (8 * v).floor()) % 2
    return torch.where(
        v[..., None] < 0.5, above, squares[..., None] * torch.tensor([0.5, 0.2, 0.1])
    )


def main(
    size: int = 128,
    steps: int = 300,
    environment: Path | None = None,
    output: Path = Path("out/environment_recovery.png"),
) -> None:
    mesh = knot(rings=64, spokes=12)
    truth = sky(size // 2) if environment is None else read_image(environment)[..., :3]

    def photograph(surroundings: Tensor, camera: Camera) -> Tensor:
        raster = rasterize(camera.clip_positions(mesh.vertices), mesh.triangles, (size, size))
        normals, (_, directions) = surface_normals(mesh, raster), camera.rays()
        reflected = directions - 2 * (directions * normals).sum(-1, keepdim=True) * normals
        return sample_environment(surroundings, reflected) * raster.mask[..., None]

    # Radiance spans decades and is never negative, so its logarithm is what is optimised.
    log_radiance = torch.full_like(truth, -1, requires_grad=True)
    optimizer = torch.optim.Adam([log_radiance], lr=0.1)
    first = (log_radiance.exp() - truth).abs().mean().item()
    torch.manual_seed(0)
    for _ in range(steps):
        azimuth, elevation = 360 * torch.rand(2), 160 * torch.rand(2) - 80
        camera = Camera.orbit(azimuth, elevation, 3.2, width=size, height=size)
        optimizer.zero_grad()
        difference = photograph(log_radiance.exp(), camera) - photograph(truth, camera)
        difference.square().mean().backward()
        optimizer.step()

    write_image(output, linear_to_srgb(torch.cat([log_radiance.exp(), truth])))
    last = (log_radiance.exp() - truth).abs().mean().item()
    print(f"error of the map: {first:.4f} -> {last:.4f}; see {output}")


if __name__ == "__main__":
    typer.run(main)
