"""`python -m backlit.demo`: turns a grey sphere into a textured knot, from pictures of the knot."""

import math
from pathlib import Path
from typing import Annotated

import torch
import typer

from backlit import io
from backlit.cli.options import Device
from backlit.cli.progress import progress_bar
from backlit.fit import fit
from backlit.fit.dataset import from_mesh
from backlit.fit.mesh import MeshTrainer
from backlit.fit.report import captioned_grid
from backlit.fit.trainer import Settings
from backlit.scene import Camera, Material, Mesh, lambert, render
from backlit.scene.defaults import default_device, framing_distance

__all__ = ["knot"]


def knot(rings: int = 192, spokes: int = 24) -> Mesh:
    """A tube round a trefoil knot, with a texture of coloured stripes."""
    u, v = torch.meshgrid(
        torch.linspace(0, 1, rings + 1), torch.linspace(0, 1, spokes + 1), indexing="ij"
    )
    along, around = 2 * math.pi * u[:-1, :-1, None], 2 * math.pi * v[:-1, :-1, None]
    outward = torch.cat([(2 * along).cos(), (2 * along).sin(), 0 * along], -1)
    swing = (3 * along).cos() * outward + (3 * along).sin() * torch.tensor([0, 0, 1])
    spine = 0.55 * outward + 0.26 * swing
    side = torch.nn.functional.normalize(
        torch.linalg.cross(spine.roll(-1, 0) - spine, swing), dim=-1
    )
    vertices = spine + 0.19 * (around.cos() * swing + around.sin() * side)

    def triangles(grid: torch.Tensor) -> torch.Tensor:
        a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
        return torch.stack([a, b, c, a, c, d], -1).view(-1, 3).int()

    # The tube closes on itself both ways, whereas its texture coordinates run on to 1.
    wrapped = (torch.arange(rings + 1)[:, None] % rings) * spokes + torch.arange(
        spokes + 1
    ) % spokes
    t, s = torch.meshgrid(torch.arange(128) / 128, torch.arange(1024) / 1024, indexing="ij")
    hues = 0.55 + 0.4 * (2 * math.pi * (s[..., None] + torch.tensor([0, 0.33, 0.6]))).cos()
    stripes = (8 * (2 * math.pi * (18 * s + t)).sin()).sigmoid()[..., None]
    return Mesh(
        vertices.view(-1, 3),
        triangles(wrapped),
        uv=torch.stack([u, v], -1).view(-1, 2),
        uv_triangles=triangles(torch.arange(u.numel()).view(u.shape)),
        materials=(Material(texture=hues * (0.45 + 0.55 * stripes)),),
    )


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="Is overwritten.")] = Path(
        "out/demo"
    ),
    steps: int = 400,
    size: int = 128,
    device: Device = None,
) -> None:
    """Fit a mesh to pictures of a knot, and draw it before and after."""
    chosen = default_device(device)
    target = knot().to(chosen)
    io.write_scene(output / "knot.glb", target)
    print(f"Fitting a sphere to 32 pictures of a knot, on {chosen}.")
    with progress_bar() as progress:
        metrics = fit(
            "mesh",
            output / "knot.glb",
            output,
            steps=steps,
            size=size,
            batch=4,
            device=chosen,
            overwrite=True,
            watch=progress,
        )

    untrained = MeshTrainer(from_mesh(target, size), Settings(steps, 1, 0, chosen))
    untrained.start(None)
    scenes = {
        "before": untrained.scene(),
        "after": io.read_mesh(output / "scene.glb").to(chosen),
        "target": target,
    }
    distance = framing_distance(1.05, 400, 400)
    camera = Camera.orbit(20, 15, distance, width=400, height=400).to(chosen)
    lamp = camera.positions + camera.positions.new_tensor([-2, 3, 0])

    def picture(mesh: Mesh) -> torch.Tensor:
        image = render(mesh, camera, light=lambda n: 0.5 + 0.6 * lambert(n, lamp), supersample=2)
        return image.over(1)[0]

    row = [(name, picture(mesh)) for name, mesh in scenes.items()]
    captioned_grid([row]).save(output / "before-after.png")
    print(
        f"{metrics['psnr']:.1f} dB on 8 views that it never saw. See {output / 'before-after.png'}"
    )


if __name__ == "__main__":
    typer.run(demo)
