"""Recovers a mesh's materials and the light round it from 32 pictures, and saves both.

It is scored on the maps themselves, and under a light that it never saw. `--mesh` takes any file
with one texture, and `--sky` an `.hdr` or `.exr`.
"""

from dataclasses import replace
from pathlib import Path

import torch
import typer
from torch import Tensor
from torch.nn.functional import interpolate

from backlit import Camera, Lamp, Lights, Material, Mesh, render
from backlit.demo import knot
from backlit.fit import Adam
from backlit.io import read_image, read_mesh, write_image, write_scene
from backlit.scene import linear_to_srgb, studio_environment, tone_map
from backlit.scene.defaults import default_device

VIEWS, BATCH = 32, 4


def resized(picture: Tensor, *size: int) -> Tensor:
    return interpolate(picture.movedim(-1, 0)[None], size, mode="area")[0].movedim(0, -1)


def dressed(mesh: Mesh, maps: Tensor) -> Mesh:
    """`maps` [H, W, 5] is base colour, metalness and roughness."""
    color, metallic, roughness = maps.split([3, 1, 1], -1)
    material = Material(texture=color, metallic_texture=metallic, roughness_texture=roughness)
    return replace(mesh, materials=(material,), material_ids=None)


def true_maps(mesh: Mesh, side: int) -> Tensor:
    """Its own colours, with bands of metal and a roughness that waves."""
    assert mesh.materials[0].texture is not None
    v, u = torch.meshgrid(*[torch.linspace(0, 1, side)] * 2, indexing="ij")
    finish = torch.stack([(8 * (12 * u).sin()).sigmoid(), 0.4 + 0.2 * (9 * v).sin()], -1)
    return torch.cat([resized(mesh.materials[0].texture[..., :3], side, side), finish], -1)


def main(
    size: int = 128,
    steps: int = 600,
    mesh: Path | None = None,
    sky: Path | None = None,
    output: Path = Path("out/material_recovery.png"),
) -> None:
    torch.manual_seed(0)
    device = default_device(None)
    shape = knot(rings=96, spokes=16) if mesh is None else read_mesh(mesh)
    truth, shape = true_maps(shape, size // 2).to(device), shape.to(device)
    true_sky = (
        studio_environment() * torch.tensor([1, 0.9, 0.7]) if sky is None else read_image(sky)
    )
    true_sky = resized(true_sky, 32, 64).to(device)
    center, radius = shape.bounding_sphere()
    index = torch.arange(VIEWS, device=device)
    elevations = (1 - (2 * index + 1) / VIEWS).asin().rad2deg()
    cameras = Camera.orbit(137.5 * index, elevations, 3 * radius, center, width=size, height=size)

    def pictures(maps: Tensor, lights: Lights, views: Tensor = index) -> Tensor:
        return linear_to_srgb(
            tone_map(render(dressed(shape, maps), cameras[views], light=lights).color)
        )

    photos = pictures(truth.requires_grad_(), Lights(true_sky))
    shown = torch.autograd.grad(photos.sum(), truth)[0][..., :3].sum(-1)
    seen, truth, photos = shown > 0.1 * shown.mean(), truth.detach(), photos.detach()
    new_light = Lights(studio_environment().roll(100, 1) / 2, [Lamp.directional((-1, 1, 1), 2)])

    def scores(maps: Tensor) -> list[float]:
        """RMS errors: of the three maps where photos show them, and of pictures in a new light."""
        errors = [*(maps - truth)[seen].split([3, 1, 1], -1)]
        errors.append(pictures(maps, new_light) - pictures(truth, new_light))
        return [float(each.detach().square().mean().sqrt()) for each in errors]

    adam = Adam({"maps": torch.full_like(truth, 0.5), "sky": torch.zeros_like(true_sky)}, eps=1e-10)

    def recovered_sky() -> Tensor:
        # A brighter sky looks like a paler surface, so its mean is given, as by a grey card.
        radiance = adam["sky"].exp()
        return radiance * (true_sky.mean((0, 1)) / radiance.mean((0, 1)))

    before = scores(adam["maps"])
    for step in range(steps):
        views, finish = index[step % (VIEWS // BATCH) :: VIEWS // BATCH], adam["maps"][..., 3:]
        errors = pictures(adam["maps"], Lights(recovered_sky()), views) - photos[views]
        variation = sum(finish.diff(dim=axis).abs().mean() for axis in (0, 1))
        adam.zero_grad()
        (errors.abs().mean() + 0.005 * variation).backward()
        pace = 0.05 ** (step / steps) ** 2
        adam.step({"maps": 0.03 * pace, "sky": 0.1 * pace}, limits={"maps": (0, 1)})

    maps = adam["maps"].detach()
    write_scene(output.with_suffix(".glb"), dressed(shape, maps))
    write_image(output.with_suffix(".exr"), recovered_sky())
    rows = [
        torch.cat(
            [
                *pictures(each, new_light, index[12:14]),
                resized(each[..., :3], size, size),
                *(resized(each[..., [c] * 3], size, size) for c in (3, 4)),
            ],
            1,
        )
        for each in (truth, maps)
    ]
    write_image(output, torch.cat(rows))
    names = "base colour", "metalness", "roughness", "pictures in a new light"
    for name, first, last in zip(names, before, scores(maps), strict=True):
        print(f"RMS error of the {name}: {first:.4f} -> {last:.4f}")
    print(f"See {output}, with the truth above, and the .glb and .exr beside it.")


if __name__ == "__main__":
    typer.run(main)
