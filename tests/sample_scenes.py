"""Small scenes and captures that the tests of several layers share."""

import json
import math

import torch

from backlit import Camera, Ellipsoids, Gaussians, Mesh, Volumes, render
from backlit.io import write_image

CUBE_OBJ = """\
v -1 -1 -1 1 0 0
v 1 -1 -1 0 1 0
v 1 1 -1 0 0 1
v -1 1 -1 1 1 0
v -1 -1 1 1 0 1
v 1 -1 1 0 1 1
v 1 1 1 0 0 0
v -1 1 1 1 1 1
f 1 4 3 2
f 5 6 7 8
f 1 2 6 5
f 3 4 8 7
f 2 3 7 6
f 1 5 8 4
"""


def square(center=(0, 0, 0), half=1.0, color=None, **fields):
    """A square that faces +z."""
    corners = torch.tensor([[-1.0, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
    colors = None if color is None else torch.as_tensor(color, dtype=torch.float32).expand(4, -1)
    triangles = torch.tensor([[0, 1, 2], [0, 2, 3]], dtype=torch.int32)
    return Mesh(corners * half + torch.as_tensor(center), triangles, colors=colors, **fields)


def ball(center, radius, density):
    """A green ellipsoid."""
    means, scales = torch.as_tensor(center)[None].float(), torch.full((1, 3), radius)
    green = torch.tensor([[[-5.0, 2, -5]]])
    return Ellipsoids(means, scales, torch.eye(4)[:1], torch.tensor([density]), green)


def box(center, radius, density):
    """A green box of voxels."""
    positions, scales = torch.as_tensor(center)[None].float(), torch.full((1, 3), radius)
    template = torch.tensor([0, 1, 0, density]).expand(1, 2, 2, 2, 4)
    return Volumes(positions, torch.eye(3)[None], scales, template, step=radius / 64)


def torus(rings=24, spokes=10):
    """A ring about the y axis, coloured by position."""
    u, v = torch.meshgrid(torch.arange(rings), torch.arange(spokes), indexing="ij")
    along, around = 2 * math.pi * u / rings, 2 * math.pi * v / spokes
    reach = 0.7 + 0.3 * around.cos()
    vertices = torch.stack([reach * along.cos(), 0.3 * around.sin(), reach * along.sin()], -1)
    a = u * spokes + v
    b, c, d = a.roll(-1, 1), a.roll((-1, -1), (0, 1)), a.roll(-1, 0)
    triangles = torch.stack([a, b, c, a, c, d], -1).view(-1, 3).int()
    vertices = vertices.view(-1, 3)
    return Mesh(vertices, triangles, colors=0.5 + 0.4 * (4 * vertices).sin())


def write_capture(folder, scene, sizes=((32, 32),), count=17, antialias=True):
    """Masked photos from all round, and the `transforms.json` of their cameras."""
    frames = []
    for i in range(count):
        width, height = sizes[i % len(sizes)]
        elevation = math.degrees(math.asin(1 - (2 * i + 1) / count))
        camera = Camera.orbit(137.5 * i, elevation, 3.5, width=width, height=height)
        color, alpha, _ = render(scene, camera, supersample=2, antialias=antialias)
        alpha = alpha[..., None]
        image = torch.cat([color / alpha.clamp(min=1e-6), alpha], -1)[0]
        write_image(folder / "images" / f"{i:02}.png", image)
        to_world = camera.world_to_camera[0].inverse() @ torch.tensor([1.0, -1, -1, 1]).diag()
        frames.append({"file_path": f"images/{i:02}.png", "transform_matrix": to_world.tolist()})
    (folder / "transforms.json").write_text(
        json.dumps({"camera_angle_y": math.radians(40), "frames": frames})
    )
    return folder


def gaussians(count=60, degree=3, **fields):
    """Splats within a cube of side 2, whose colours change with the view."""
    features = 0.15 * torch.randn(count, (degree + 1) ** 2, 3).clamp(-3, 3)
    features[:, 0] = 3 * torch.rand(count, 3) - 1.5
    shapes = 2 * torch.rand(count, 3) - 1, (2 * torch.rand(count, 3) - 3.5).exp()
    return Gaussians(*shapes, torch.randn(count, 4), torch.rand(count), features, **fields)
