"""Gradients where shading jumps within a surface, however the mesh is stored."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from backlit import Camera, Material, Mesh, render
from backlit.scene import lambert
from sample_scenes import square, torus
from scene.solids import assert_true_slope, assert_true_when_orbited, cube, globe, greys, unwelded

FACES = torch.arange(12) // 2
PAINTED = {"materials": greys(0.5, 0.1, 0.5, 0.3, 0.5, 1), "material_ids": FACES}

stored = pytest.mark.parametrize("store", [lambda mesh: mesh, unwelded], ids=["welded", "unwelded"])


def lamp(normals):
    return lambert(normals, normals.new_tensor([0.0, 0.2, 1]))


@stored
def test_creases_under_a_lamp(device, store):
    assert_true_when_orbited(store(cube()), device, lamp)


@stored
@pytest.mark.parametrize("projection", ["perspective", "orthographic", "fisheye"])
def test_borders_between_materials(device, store, projection):
    assert_true_when_orbited(store(cube(**PAINTED)), device, projection=projection)


@stored
def test_a_room_from_inside_has_no_outline(device, store):
    assert_true_when_orbited(store(cube(-6, **PAINTED)), device, distance=1)


def test_faces_with_vertex_colours_of_their_own(device):
    levels = torch.tensor([0.5, 0.1, 0.5, 0.3, 0.5, 1]).repeat_interleave(6)
    assert_true_when_orbited(replace(unwelded(cube()), colors=levels.expand(3, -1).T), device)


@stored
def test_faces_with_charts_of_their_own(device, store):
    texture = torch.tensor([0.5, 0.1, 0.5, 0.3, 0.5, 1]).expand(1, 3, 6).mT
    uv = torch.stack([torch.arange(0.5, 6) / 6, torch.zeros(6)], -1)
    fields = {"uv": uv, "uv_triangles": FACES.expand(3, -1).T}
    assert_true_when_orbited(store(cube(**fields, materials=[Material(texture=texture)])), device)


@pytest.mark.unemulated
@pytest.mark.parametrize("rings", [24, 150])
def test_a_jagged_border_on_a_smooth_surface(device, rings):
    mesh = globe(rings)
    sides = mesh.vertices[mesh.triangles].mean(1) @ torch.tensor([1.0, 0.4, -0.5]) > 0.1
    assert_true_when_orbited(replace(mesh, materials=greys(0, 1), material_ids=sides.int()), device)


@pytest.mark.unemulated
@pytest.mark.parametrize("rings", [24, 150])
def test_flat_facets_of_any_size(device, rings):
    mesh = unwelded(globe(rings))
    centers = mesh.vertices[mesh.triangles].mean(1).repeat_interleave(3, 0)
    assert_true_when_orbited(replace(mesh, colors=centers[:, [0] * 3]), device)


def test_seams_that_do_not_show_add_nothing(device):
    """Every other triangle reads the same texels from one turn of the texture further on."""
    mesh = globe(24)
    uv = mesh.vertices[mesh.triangles][..., :2] / 2 + (torch.arange(len(mesh)) % 2)[:, None, None]
    texture = (torch.arange(32) * torch.pi / 16).sin().expand(2, 3, 32).mT
    fields = {"uv": uv.view(-1, 2), "uv_triangles": torch.arange(3 * len(mesh)).view(-1, 3)}
    assert_true_when_orbited(replace(mesh, **fields, materials=[Material(texture=texture)]), device)


def test_storage_changes_neither_the_picture_nor_its_gradient(device):
    def picture_and_gradient(mesh):
        scale = torch.ones(3, device=device, requires_grad=True)
        mesh = replace(mesh.to(device), vertices=mesh.vertices.to(device) * scale)
        image = render(mesh, Camera.orbit(20, 35, 3.6, width=48, height=48).to(device), light=lamp)
        return image, torch.autograd.grad(image.over(1.0).mean(), scale)

    mesh = torus(96, 40)
    assert_close(picture_and_gradient(unwelded(mesh)), picture_and_gradient(mesh))


def test_an_outline_moves_its_own_vertices_and_not_their_copies(device):
    def draw(rise, **options):
        still, moving = square((-0.5, 0, 0), 0.5), square((0.5, 0, 0), 0.5)
        moving = replace(moving, vertices=moving.vertices + rise * torch.eye(3)[1])
        camera = Camera.orbit(0, 0, 4, width=64, height=64).to(device)
        return render(Mesh.join([still, moving]).to(device), camera, **options).color

    assert_true_slope(draw, 0.1)


def test_a_smooth_mesh_keeps_exact_derivatives():
    mesh = torus(32, 20)
    camera = Camera.orbit(20, 35, torch.tensor(3.6).double(), width=96, height=96)

    def picture(shift):
        moved = Mesh(mesh.vertices + shift, mesh.triangles, colors=mesh.colors.double())
        return render(moved, camera, light=lamp).color

    shift = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(picture, shift, eps=1e-8, fast_mode=True)


def test_crease_gradients_repeat_exactly(device, deterministic):
    mesh = unwelded(cube(**PAINTED)).to(device)
    camera = Camera.orbit(35, 20, 3.2, width=64, height=64, projection="fisheye").to(device)
    vertices = mesh.vertices.requires_grad_()
    first, second = (
        torch.autograd.grad(render(mesh, camera, light=lamp).color.square().sum(), vertices)[0]
        for _ in range(2)
    )
    assert first.any()
    assert torch.equal(first, second)
