"""Finds where a picture was taken from, by gradient descent on the camera."""

from pathlib import Path

import torch
import typer

from backlit import Camera, render
from backlit.demo import knot
from backlit.io import write_image


def main(size: int = 128, steps: int = 200, output: Path = Path("out/pose_estimation.png")) -> None:
    mesh = knot(rings=64, spokes=12)
    truth = Camera.orbit(25, 15, 3.4, width=size, height=size)
    photo = render(mesh, truth).color

    # Azimuth and elevation in radians, and distance.
    guess = torch.tensor([0.2, 0.45, 3.7], requires_grad=True)
    optimizer = torch.optim.Adam([guess], lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def camera() -> Camera:
        return Camera.orbit(
            guess[0].rad2deg(), guess[1].rad2deg(), guess[2], width=size, height=size
        )

    def error() -> float:
        return (camera().positions - truth.positions).norm().item()

    before, first_error = render(mesh, camera()).color, error()
    for _ in range(steps):
        optimizer.zero_grad()
        (render(mesh, camera()).color - photo).square().mean().backward()
        optimizer.step()
        schedule.step()

    write_image(output, torch.cat([before, render(mesh, camera()).color, photo], 2)[0])
    print(f"distance from the true camera: {first_error:.4f} -> {error():.4f}; see {output}")


if __name__ == "__main__":
    typer.run(main)
