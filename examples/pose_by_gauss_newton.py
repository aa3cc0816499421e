"""Finds an object's pose in a few Gauss-Newton steps, with Jacobians from forward mode."""

from pathlib import Path

import torch
import typer
from torch import Tensor
from torch.nn.functional import avg_pool2d

from backlit import Camera, render
from backlit.demo import knot
from backlit.io import write_image


def main(
    size: int = 128, steps: int = 10, output: Path = Path("out/pose_by_gauss_newton.png")
) -> None:
    mesh = knot(rings=64, spokes=12)
    truth = Camera.orbit(25, 15, 3.4, width=size, height=size)
    photo = render(mesh, truth).color

    def moved(camera: Camera, motion: Tensor) -> Camera:
        return camera.moved(motion[None, :3], motion[None, 3:], pivot=(0, 0, 0))

    def residuals(motion: Tensor, camera: Camera, blur: int) -> tuple[Tensor, Tensor]:
        errors = (render(mesh, moved(camera, motion)).color - photo).movedim(-1, 1)
        errors = avg_pool2d(errors, blur).flatten()
        return errors, errors

    def degrees_off(camera: Camera) -> float:
        chord = (camera.world_to_camera - truth.world_to_camera)[0, :3, :3].norm()
        return float((2 * (chord / 8**0.5).asin()).rad2deg())

    turn = torch.tensor([6.0, -6.4, 4.8]).deg2rad()
    start = camera = moved(truth, torch.cat([turn, torch.tensor([0.05, -0.05, 0.1])]))
    for step in range(steps):
        # A blurred picture stays linear in the pose over a longer way.
        blur = max(size // 8 >> step // 2, 1)
        jacobian, errors = torch.func.jacfwd(residuals, has_aux=True)(torch.zeros(6), camera, blur)
        camera = moved(camera, torch.linalg.solve(jacobian.T @ jacobian, -jacobian.T @ errors))

    write_image(
        output, torch.cat([render(mesh, each).color[0] for each in (start, camera, truth)], 1)
    )
    first, last = degrees_off(start), degrees_off(camera)
    print(f"degrees from the true pose: {first:.4f} -> {last:.4f}; see {output}")


if __name__ == "__main__":
    typer.run(main)
