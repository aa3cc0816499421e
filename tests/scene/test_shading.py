"""Materials and normals, as `render` shades them."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import backlit.torch as ops
from backlit import Camera, Material, Mesh, render
from backlit.scene import linear_to_srgb, srgb_to_linear, surface_normals
from sample_scenes import square, torus
from scene.solids import globe

UV = torch.tensor([[0.0, 1], [1, 1], [1, 0], [0, 0]])


def seen(scene, device, **options):
    camera = Camera.look_at((0, 0, 4), width=15, height=15)
    return render(scene.to(device), camera.to(device), **options).color[0, 7, 7].cpu()


def beside_another(mesh):
    other = square((3, 0, 0), uv=UV, materials=[Material(texture=torch.rand(2, 2, 3))])
    return Mesh.join([other, mesh])


among = pytest.mark.parametrize("place", [lambda mesh: mesh, beside_another])


@among
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, 0.1),
        ({"unlit": True}, 0.4),
        ({"emission": torch.full((3,), 0.5)}, 0.6),
        ({"emission_texture": torch.full((2, 2, 3), 0.6)}, 0.7),
        ({"emission": torch.full((3,), 0.5), "emission_texture": torch.full((2, 2, 3), 0.6)}, 0.4),
    ],
)
def test_light_leaves_emission_and_unlit_materials_alone(device, place, fields, expected):
    mesh = square(uv=UV, materials=[Material(color=torch.full((3,), 0.4), **fields)])
    color = seen(place(mesh), device, light=lambda normals: normals[..., 2:] / 4)
    assert_close(color, torch.full((3,), expected))


@among
def test_srgb_colours_are_combined_as_linear_values(device, place):
    colors = torch.tensor([[1.0, 0, 0], [0, 1, 0], [0, 1, 0], [1, 0, 0]])
    tint, emission = torch.tensor([0.9, 0.5, 1]), torch.tensor([0, 0.3, 0.2])
    material = Material(color=tint, emission=emission, srgb=True)
    linear = torch.tensor([0.5, 0.5, 0]) * srgb_to_linear(tint) + srgb_to_linear(emission)
    mesh = replace(square(materials=[material]), colors=colors)
    assert_close(seen(place(mesh), device), linear_to_srgb(linear))


def test_each_pixel_reads_only_its_own_texture(device, monkeypatch):
    textures = [torch.rand(4, 4, 3 + i % 2, requires_grad=True) for i in range(9)]
    parts = [
        square((i - 3, 0, 0), 0.4, uv=UV, materials=[Material(texture=each, alpha_mode="opaque")])
        for i, each in enumerate(textures)
    ]
    parts = [part.to(device) for part in [*parts, square((0, 1, 0), 0.4)]]
    camera = Camera.look_at((0, 0, 9), width=40, height=40).to(device)
    expected = sum(render(part, camera).color for part in parts)

    lookups, texture = [], ops.texture
    monkeypatch.setattr(
        ops, "texture", lambda *a, **k: lookups.append(a[1][..., 0].numel()) or texture(*a, **k)
    )
    color = render(parts, camera).color
    assert sum(lookups) < 40 * 40
    assert_close(color, expected)
    assert_close(*(torch.autograd.grad(each.sum(), textures) for each in (color, expected)))


@pytest.mark.parametrize("inside_out", [False, True])
@pytest.mark.parametrize("mesh", [torus(32, 24), globe(24), globe(60)], ids=len)
def test_rims_are_lit_from_the_side_that_is_seen(device, mesh, inside_out):
    mesh = Mesh(mesh.vertices, mesh.triangles).to(device)
    cameras = Camera.orbit([10, 50, 95, 200], [20, 5, -30, 0], 3.5, width=128, height=128)
    cameras = cameras.to(device)
    raster = ops.rasterize(cameras.clip_positions(mesh.vertices), mesh.triangles, (128, 128))
    outward = surface_normals(mesh, raster)
    if inside_out:
        mesh = replace(mesh, triangles=mesh.triangles.flip(1))
    given = render(mesh, cameras, light=lambda normals: normals, antialias=False).color
    assert ((given * outward).sum(-1)[raster.mask] > 0.99).all()
