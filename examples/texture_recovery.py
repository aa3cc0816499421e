"""Recovers a mesh's texture from pictures: first by baking them, then by gradient descent."""

from dataclasses import replace
from pathlib import Path

import torch
import typer

from backlit import Camera, Material, render
from backlit.demo import knot
from backlit.io import write_image
from backlit.scene import bake_texture


def main(
    size: int = 128, steps: int = 300, output: Path = Path("out/texture_recovery.png")
) -> None:
    truth = knot(rings=64, spokes=12)
    index = torch.arange(16)
    cameras = Camera.orbit(137.5 * index, 70 - 9 * index, 3.2, width=size, height=size)
    photos = render(truth, cameras)

    weighted = torch.cat([photos.color, (photos.alpha == 1)[..., None]], -1)
    texture = bake_texture(truth, cameras, weighted, (size // 2, 4 * size)).requires_grad_()
    mesh = replace(truth, materials=(Material(texture=texture),))

    unseen = Camera.orbit(20, 15, 3.2, width=size, height=size)
    target, baked = render(truth, unseen).color, render(mesh, unseen).color
    optimizer = torch.optim.Adam([texture], lr=0.005)
    for step in range(steps):
        view = step % len(cameras)
        optimizer.zero_grad()
        (render(mesh, cameras[view]).color - photos.color[view]).square().mean().backward()
        optimizer.step()

    refined = render(mesh, unseen).color
    write_image(output, torch.cat([baked, refined, target], 2)[0])
    first, last = ((image - target).abs().mean().item() for image in (baked, refined))
    print(f"error in an unseen view, baked and refined: {first:.4f} -> {last:.4f}; see {output}")


if __name__ == "__main__":
    typer.run(main)
