"""Closed meshes, in the ways that files store them, and the true gradients of their pictures."""

from dataclasses import replace

import pytest
import torch

from backlit import Camera, Material, Mesh, render

_QUADS = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]


def cube(side=1.0, **fields):
    corners = torch.cartesian_prod(*[torch.tensor([-side / 2, side / 2])] * 3)
    return Mesh(corners, torch.tensor(_QUADS)[:, [0, 1, 2, 0, 2, 3]].view(-1, 3), **fields)


def globe(rings, **fields):
    """A unit sphere whose poles are repeated vertices."""
    polar = torch.linspace(0, torch.pi, rings + 1)[:, None]
    turn, reach = torch.arange(2 * rings) * torch.pi / rings, polar.sin().clamp(min=0)
    x, z = reach * turn.sin(), reach * turn.cos()
    ids = torch.arange(x.numel()).view(x.shape)
    a, b = ids[:-1], ids[1:]
    c, d = b.roll(-1, 1), a.roll(-1, 1)
    vertices = torch.stack([x, polar.cos().expand_as(x), z], -1).view(-1, 3)
    return Mesh(vertices, torch.stack([a, b, c, a, c, d], -1).view(-1, 3), **fields)


def unwelded(mesh):
    """With three vertices of its own for each triangle, as STL stores it."""
    corners = mesh.triangles.flatten().long()
    return replace(
        mesh,
        vertices=mesh.vertices[corners],
        triangles=torch.arange(len(corners)).view(-1, 3),
        colors=None if mesh.colors is None else mesh.colors[corners],
        uv_triangles=None if mesh.uv is None else mesh._uv_rows,
    )


def greys(*levels):
    return [Material(color=torch.full((3,), float(level))) for level in levels]


def weighed(image):
    """Weighs the picture by a ramp, so that sideways movement shows."""
    side = torch.arange(0.5, image.shape[1], device=image.device) * 2 / image.shape[1] - 1
    return (image[0].mean(-1).double() * (0.3 + side + 0.7 * side[:, None])).mean()


def assert_true_slope(draw, step):
    """`draw(t, **options)` has the gradient at t = 0 that differences of fine pictures have."""
    with torch.no_grad():
        ahead, behind = (
            weighed(draw(torch.tensor(t), supersample=8, antialias=False)) for t in (step, -step)
        )
    at = torch.zeros((), requires_grad=True)
    weighed(draw(at)).backward()
    found, true = at.grad.item(), (ahead - behind).item() / (2 * step)
    assert abs(true) * step > 1e-4, true
    assert found == pytest.approx(true, rel=0.1), (found, true)


def assert_true_when_orbited(mesh, device, light=None, distance=3.2, **lens):
    def draw(turn, **options):
        camera = Camera.orbit(35 + turn, 20, distance, width=64, height=64, **lens)
        return render(mesh.to(device), camera.to(device), light=light, **options).color

    assert_true_slope(draw, 1.5)
