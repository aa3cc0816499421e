"""Times physical shading, rays against triangles, and a batch of meshes.

    python benchmarks/shading.py [MESH]

`shading` is 4 x 1024² pixels that all show a bumpy ball with mapped materials, under a 512 x 256
sky and two lamps, with the gradients of the surfaces and of the lights. `rays` are 2048² against
MESH, seen from close by, with its tree built. `batch` is 64 different textured meshes at 224², lit,
forward plus backward. Times are in milliseconds.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import eager_shading
import torch
from timing import measure
from torch import Tensor
from torch.nn.functional import interpolate, normalize

import backlit.torch as ops
from backlit import Camera, Material, Mesh, MeshBatch, io, render
from backlit.demo import knot
from backlit.scene import prefilter_environment
from backlit.scene.defaults import default_device
from backlit.scene.lighting import studio_light

Runs = Iterator[tuple[str, Callable[[], object]]]


def shading(device: torch.device, side: int) -> Runs:
    def mottled(channels: int) -> Tensor:
        noise = torch.rand(4, channels, side // 32, side // 32)
        return interpolate(noise, side, mode="bilinear").movedim(1, -1).contiguous()

    with device:
        x, y = torch.meshgrid(*[torch.linspace(-0.7, 0.7, side)] * 2, indexing="xy")
        ball = torch.stack([x, y, (1 - x * x - y * y).sqrt()], -1).repeat(4, 1, 1, 1)
        sky, arriving = torch.randn(256, 512, 3).exp(), torch.randn_like(ball)
        inputs = {
            "base_color": mottled(3),
            "normals": ball + 0.3 * (mottled(3) - 0.5),
            "positions": ball,
            "metallic": mottled(1)[..., 0],
            "roughness": mottled(1)[..., 0],
            "environment": sky,
            "prefiltered": prefilter_environment(sky),
            "lamps": torch.tensor([[1.0, 2, 2, 0], [-2, 1, 3, 1]]),
            "lamp_colors": torch.rand(2, 3),
        }
        eyes = torch.tensor([[0.0, 0, 4, 1]]).repeat(4, 1)
    leaves = [each.requires_grad_() for each in inputs.values()]

    def step(shade: Callable[..., Tensor]) -> tuple[Tensor, ...]:
        return torch.autograd.grad(shade(**inputs, eyes=eyes), leaves, arriving)

    ours, theirs = (
        each(**inputs, eyes=eyes).detach()
        for each in (ops.shade_surfaces, eager_shading.shade_surfaces)
    )
    # Not pixel by pixel: float32 leaves few digits of the sharpest highlights.
    assert (ours - theirs).abs().sum() < 1e-3 * theirs.abs().sum()
    yield "backlit", partial(step, ops.shade_surfaces)
    yield "eager", partial(step, eager_shading.shade_surfaces)
    yield "torch.compile", partial(step, torch.compile(eager_shading.shade_surfaces))
    yield "prefiltering", lambda: prefilter_environment(sky).sum().backward()


def rays(mesh: Mesh, side: int) -> Runs:
    center, radius = mesh.bounding_sphere()
    camera = Camera.orbit(30, 20, 1.5 * radius, center, width=side, height=side)
    geometry = mesh.vertices, mesh.triangles
    yield "building the tree", lambda: ops.build_bvh(ops.triangle_bounds(*geometry))
    bvh = ops.build_bvh(ops.triangle_bounds(*geometry))
    trace = partial(ops.trace_triangles, *geometry, bvh=bvh)

    # Each scattered ray comes from anywhere on the bounding sphere, and aims at a random triangle.
    rows = torch.randint(len(mesh), (side * side,), device=center.device)
    targets = mesh.vertices[mesh.triangles[rows]].mean(1)
    starts = center + radius * normalize(torch.randn_like(targets), dim=-1)
    kinds = {
        "camera": [each.contiguous() for each in camera.rays()],
        "scattered": [starts, targets - starts],
    }
    for name, pair in kinds.items():
        yield f"{name}, {trace(*pair).mask.float().mean():.0%} hit", partial(trace, *pair)
        yield f"{name}, any hit", partial(trace, *pair, any_hit=True)


def batch(device: torch.device, count: int) -> Runs:
    meshes = [
        replace(knot(48 + i, 8 + i % 9), materials=(Material(texture=torch.rand(128, 128, 3)),)).to(
            device
        )
        for i in range(count)
    ]
    leaves = [t.requires_grad_() for m in meshes for t in (m.vertices, m.materials[0].texture)]
    cameras = Camera.orbit(10 * torch.arange(count), 20, 3.2, width=224, height=224).to(device)
    singly = [cameras[i] for i in range(count)]

    def step(images: list[Tensor]) -> tuple[Tensor, ...]:
        return torch.autograd.grad(torch.cat(images).square().mean(), leaves)

    draw = partial(render, light=studio_light)
    yield "MeshBatch", lambda: step([draw(MeshBatch(meshes), cameras).color])
    yield "loop", lambda: step([draw(*each).color for each in zip(meshes, singly, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("mesh", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+", default=["shading", "rays", "batch"])
    parser.add_argument("--shrink", type=int, default=1, help="divides the sides and the batch")
    parser.add_argument("--kernels", action="store_true", help="also list the longest kernels")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    device, shrink = default_device(None), arguments.shrink
    mesh = io.read_mesh(arguments.mesh) if arguments.mesh else knot(1024, 32)
    groups = {
        "shading": shading(device, 1024 // shrink),
        "rays": rays(mesh.to(device), 2048 // shrink),
        "batch": batch(device, 64 // shrink),
    }
    for group in arguments.only:
        for name, run in groups[group]:
            figures = measure(run, device.type == "cuda", 5)
            kernels = sorted(figures.pop("kernels", {}).items(), key=lambda each: -each[1])
            print(
                f"{group:8} {name:24}", *(f"{k} {v:9.3f}" for k, v in figures.items()), flush=True
            )
            for kernel, time in kernels[:8] if arguments.kernels else ():
                print(f"    {time:7.3f} {kernel[:110]}")


if __name__ == "__main__":
    main()
