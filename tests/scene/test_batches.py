"""Batches of meshes, and the outputs beside colour."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from backlit import ArgumentError, Camera, Lamp, Lights, Material, Mesh, MeshBatch, render, scene
from backlit.scene.lighting import studio_light
from sample_scenes import square, torus

OUTPUTS = ["normals", "positions", "uv", "features", "ids"]
LIGHTS = Lights(torch.ones(4, 8, 3), [Lamp.point((1, 2, 1), 9)], shadows=True, occlusion_rays=2)


def dressed(mesh, **material):
    features = torch.randn(len(mesh.vertices), 5)
    fields = {"uv": mesh.vertices[:, :2].clone(), "materials": (Material(**material),)}
    return Mesh(mesh.vertices.clone(), mesh.triangles, features=features, **fields)


def different_meshes():
    """The second has the first one's positions, and must not be welded to it."""
    ring = torus()
    two_tone = replace(
        dressed(ring),
        triangles=ring.triangles[::2],
        materials=(Material(color=torch.rand(4)), Material(texture=torch.rand(5, 7, 3))),
        material_ids=torch.arange(len(ring) // 2) % 2,
    )
    nothing = dressed(Mesh(torch.zeros(0, 3), ring.triangles[:0]))
    far = replace(dressed(square(), texture=torch.rand(4, 4, 3)), origin=(1e6, 0, 0))
    return [dressed(ring, texture=torch.rand(8, 8, 3)), two_tone, nothing, far]


def cameras(count, device, **options):
    return Camera.orbit(50 * torch.arange(count) + 10, 35, 3.5, width=26, height=22, **options).to(
        device
    )


def assert_equals_a_loop(batch, camera, leaves, **options):
    whole = render(batch, camera, outputs=OUTPUTS, **options)
    loop = [render(m, camera[i], outputs=OUTPUTS, **options) for i, m in enumerate(batch.meshes)]
    joined = [torch.cat(each) for each in zip(*loop, strict=True)]
    assert_close(list(whole), joined, rtol=1e-4, atol=1e-4)
    weights = [torch.rand_like(each) for each in whole[:2] + whole[3:7]]
    gradients = [
        torch.autograd.grad([*images[:2], *images[3:7]], leaves, weights, retain_graph=True)
        for images in (whole, joined)
    ]
    assert all(each.any() for each in gradients[0])
    assert_close(*gradients, rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("light", [None, studio_light, LIGHTS], ids=["unlit", "lamps", "physical"])
@pytest.mark.parametrize("projection", ["perspective", "orthographic", "fisheye"])
def test_different_meshes_in_one_pass_equal_a_loop(device, light, projection):
    batch, camera = (
        MeshBatch(different_meshes()).to(device),
        cameras(4, device, projection=projection),
    )
    first, second, *_ = batch.meshes
    leaves = [first.vertices, second.vertices, first.materials[0].texture, camera.world_to_camera]
    assert_equals_a_loop(batch, camera, [each.requires_grad_() for each in leaves], light=light)


def test_one_topology_takes_batched_vertices_colours_and_textures(device):
    mesh = dressed(torus()).to(device)
    tensors = {
        "vertices": mesh.vertices * torch.rand(3, 1, 3, device=device).add(0.5),
        "colors": torch.rand(3, len(mesh.vertices), 3, device=device),
        "textures": torch.rand(3, 8, 8, 3, device=device),
    }
    leaves = [each.requires_grad_() for each in tensors.values()]
    assert_equals_a_loop(MeshBatch.of(mesh, **tensors), cameras(3, device), leaves, supersample=2)


def test_one_camera_serves_a_batch_and_any_other_number_is_refused(device):
    batch = MeshBatch([torus(), square()]).to(device)
    image = render(batch, cameras(1, device))
    assert_close(image.alpha[1:], render(batch.meshes[1], cameras(1, device)).alpha)
    with pytest.raises(ArgumentError, match="2 meshes need as many cameras"):
        render(batch, cameras(3, device))
    with pytest.raises(ArgumentError, match="share a first axis"):
        MeshBatch.of(torus(), vertices=torch.zeros(2, 4, 3), colors=torch.zeros(3, 4, 3))


def test_outputs_are_those_of_the_surface_in_each_pixel(device):
    mesh = dressed(square()).to(device)
    mesh = replace(mesh, features=2 * mesh.vertices[:, :1])
    camera = Camera.orbit(160, 15, 4, width=30, height=30).to(device)
    image = render(mesh, camera, outputs=OUTPUTS, antialias=False)
    origins, directions = camera.rays()
    points = (origins - origins[..., 2:] / directions[..., 2:] * directions) * image.alpha[
        ..., None
    ]
    assert_close(image.positions, points, rtol=0, atol=1e-5)
    assert_close(image.uv, points[..., :2], rtol=0, atol=1e-5)
    assert_close(image.features, 2 * points[..., :1], rtol=0, atol=2e-5)
    assert_close(image.normals, image.alpha[..., None] * points.new_tensor([0, 0, -1]))
    assert image.triangle_id.unique().tolist() == [-1, 0, 1]
    assert_close(image.material_id, image.alpha.int() - 1)
    assert_close(tuple(image[:3]), tuple(render(mesh, camera, antialias=False)))


@pytest.mark.parametrize(("name", "message"), [("features", "has none"), ("albedo", "must be of")])
def test_an_output_that_there_is_not_is_refused(name, message):
    with pytest.raises(ArgumentError, match=message):
        render(torus(), cameras(1, "cpu"), outputs=[name])


def test_a_pivot_keeps_its_place_in_the_picture(device):
    camera, pivot = cameras(2, device), torch.tensor([0.3, 0.2, -0.1], device=device)
    turned = camera.moved(torch.randn(2, 3, device=device), torch.zeros(2, 3, device=device), pivot)
    assert_close(turned.to_camera(pivot[None]), camera.to_camera(pivot[None]))
    assert (turned.positions - camera.positions).norm(dim=-1).min() > 0.1


def test_the_glue_takes_any_leading_axes(device):
    mesh = torus().to(device)
    adjacency = scene.Adjacency(mesh.triangles, len(mesh.vertices))
    with device:
        vertices = mesh.vertices + 0.02 * torch.randn(2, 3, *mesh.vertices.shape)
        skies, lamps = torch.rand(2, 3, 6, 12, 3), torch.randn(2, 3, 2, 3)
        normals = torch.nn.functional.normalize(torch.randn(2, 3, 4, 5, 3), dim=-1)

    def one_by_one(function, *tensors):
        rows = zip(*(each.flatten(0, 1) for each in tensors), strict=True)
        return torch.stack([function(*row) for row in rows]).unflatten(0, (2, 3))

    harmonics = scene.environment_harmonics(skies)
    for function, *tensors in [
        (lambda v: scene.vertex_normals(v, mesh.triangles), vertices),
        (adjacency.neighbor_mean, vertices),
        (scene.environment_harmonics, skies),
        (scene.harmonic_light, normals, harmonics),
        (scene.sample_environment, skies, normals),
        (lambda n: scene.sample_environment(skies[0, 0], n[..., 0, 0, :]), normals),
        (scene.lambert, normals, lamps, lamps.abs()),
        (scene.pad_texture, skies, skies[..., 0] > 0.5),
    ]:
        assert_close(function(*tensors), one_by_one(function, *tensors))
    for loss in (
        lambda v: scene.laplacian_loss(v, adjacency),
        lambda v: scene.normal_loss(v, mesh.triangles, adjacency),
    ):
        assert_close(loss(vertices), one_by_one(loss, vertices).mean())
