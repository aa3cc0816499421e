"""Stands a mesh in a textured room, photographs it without masks, and fits a mesh to the photos.

It prints the mean distance from the part of the true surface that the photos show to the fitted
one, as a share of the true mesh's diagonal.
"""

import argparse
import json
import math
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from backlit import Camera, Material, Mesh, io, render
from backlit.fit import distances_to_surface, fit
from backlit.scene.defaults import default_device
from backlit.torch import rasterize


def blotches(seed: int) -> Tensor:
    """A texture with detail at every scale."""
    generator = torch.Generator().manual_seed(seed)
    layers = [torch.randn(1, 3, side, side, generator=generator) for side in (4, 16, 64, 256)]
    noise = sum(interpolate(layer, 512, mode="bicubic") for layer in layers)
    return (0.5 + 0.09 * noise[0]).clamp(0, 1).movedim(0, -1).contiguous()


def room_round(subject: Mesh) -> Mesh:
    """Six walls, of which the floor touches the subject's lowest point."""
    center, radius = subject.bounding_sphere()
    half = 5 * radius
    middle = torch.tensor([center[0], subject.bounds()[0, 1] + half, center[2]])
    uv = torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    triangles = torch.tensor([[0, 1, 2], [0, 2, 3]], dtype=torch.int32)
    walls = []
    for wall in range(6):
        corners = torch.cat([torch.full((4, 1), wall % 2), uv], 1).roll(wall // 2, 1)
        material = Material(texture=blotches(wall))
        walls.append(
            Mesh(middle + half * (2 * corners - 1), triangles, uv=2 * uv, materials=(material,))
        )
    return Mesh.join(walls).to(center.device)


def cameras_round(subject: Mesh, count: int, side: int) -> Camera:
    """A spiral over the upper hemisphere, from 5 to 70 degrees up."""
    center, radius = subject.bounding_sphere()
    index = torch.arange(count, device=center.device)
    elevations = (0.09 + 0.85 * index / count).asin().rad2deg()
    return Camera.orbit(137.5 * index, elevations, 3.3 * radius, center, width=side, height=side)


def write_photos(folder: Path, subject: Mesh, cameras: Camera) -> None:
    scene, frames = [subject, room_round(subject)], []
    if not subject.is_textured and subject.colors is None:
        phases = 20 * subject.vertices / subject.bounding_sphere()[1]
        scene[0] = replace(subject, colors=0.5 + 0.3 * phases.sin())
    for index in range(len(cameras)):
        name = f"images/{index:03}.png"
        io.write_image(folder / name, render(scene, cameras[index], supersample=2).color[0])
        to_world = cameras.world_to_camera[index].cpu().inverse() * torch.tensor([1, -1, -1, 1])
        frames.append({"file_path": name, "transform_matrix": to_world.tolist()})
    listing = {"camera_angle_y": math.radians(40), "frames": frames}
    (folder / "transforms.json").write_text(json.dumps(listing))


def visible_distance(fitted: Mesh, subject: Mesh, cameras: Camera) -> float:
    seen = torch.zeros(len(subject), dtype=torch.bool, device=subject.vertices.device)
    for index in range(len(cameras)):
        positions = cameras[index].clip_positions(subject.vertices)
        raster = rasterize(positions, subject.triangles, (cameras.height, cameras.width))
        seen[raster.triangle_id[raster.mask]] = True
    a, b, c = subject.vertices[subject.triangles[seen]].unbind(1)
    areas = (b - a).cross(c - a, -1).norm(dim=-1)
    mean = (distances_to_surface((a + b + c) / 3, fitted) * areas).sum() / areas.sum()
    return float(mean / subject.bounds().diff(dim=0).norm())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mesh", type=Path, help="with y up")
    parser.add_argument("output", type=Path)
    parser.add_argument("--views", type=int, default=64)
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    subject = io.read_mesh(arguments.mesh).to(default_device(None))
    cameras = cameras_round(subject, arguments.views, arguments.size)
    photos, result = arguments.output / "photos", arguments.output / "fit"
    write_photos(photos, subject, cameras)
    metrics = fit("mesh", photos, result, steps=arguments.steps, overwrite=True)
    fitted = io.read_mesh(result / "scene.glb").to(subject.vertices.device)
    print(json.dumps(metrics | {"distance": visible_distance(fitted, subject, cameras)}, indent=2))


if __name__ == "__main__":
    main()
