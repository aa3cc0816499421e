import math
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from backlit import ArgumentError, Camera, Material, Mesh, render
from backlit.scene import rendering
from backlit.torch import rasterize, render_mesh
from sample_scenes import ball, box, square, torus

RED, BLUE = (1, 0, 0), (0, 0, 1)
UV = torch.tensor([[0.0, 1], [1, 1], [1, 0], [0, 0]])


def front(size=15, **options):
    return Camera.look_at((0, 0, 4), width=size, height=size, **options)


def middle(image):
    return image[0, image.shape[1] // 2, image.shape[2] // 2].cpu()


@pytest.mark.parametrize("kind", [square, ball, box])
@pytest.mark.parametrize("lens", ["perspective", "distorted", "fisheye", "orthographic"])
def test_a_point_lands_on_the_same_pixel_in_every_kind_of_scene(device, kind, lens):
    point = torch.tensor([0.7, 0.5, -0.3])
    projection = "perspective" if lens == "distorted" else lens
    camera = Camera.look_at((0.5, -0.4, 4), width=96, height=64, projection=projection)
    camera = replace(camera, intrinsics=camera.intrinsics + torch.tensor([0, 0, 3, -2]))
    if lens == "distorted":
        camera = replace(camera, distortion=torch.tensor([[0.6, 0.1, 0.02, -0.01]]))
    scene = square(point, 0.08) if kind is square else kind(point, 0.08, 4.0)

    _, alpha, depth = (
        each[0].cpu() for each in render(scene.to(device), camera.to(device), supersample=2)
    )
    centers = torch.cartesian_prod(torch.arange(64), torch.arange(96)).flip(1) + 0.5
    weights = alpha.flatten() / alpha.sum()
    pixel, z = camera.project(point[None])
    assert_close(weights @ centers, pixel[0, 0], atol=0.15, rtol=0)
    assert_close(weights @ depth.flatten(), z[0, 0], atol=0.03, rtol=0)


def test_a_texture_comes_out_upright_with_linear_depth(device):
    texture = torch.tensor([[RED, (0, 1, 0)], [BLUE, (1, 1, 1)]]).float()
    mesh = square(half=2, uv=UV, materials=[Material(texture=texture, boundary="clamp")])
    color, alpha, depth = (each.cpu() for each in render(mesh.to(device), front(16).to(device)))
    assert_close(color[0, ::15, ::15], texture)
    assert_close(alpha, torch.ones(1, 16, 16))
    assert_close(depth, torch.full((1, 16, 16), 4.0))


def test_joined_meshes_keep_their_materials_and_gradients(device):
    texture = torch.full((2, 2, 3), 0.5, requires_grad=True)
    tint = torch.tensor([0.2, 0.4, 0.6], requires_grad=True)
    parts = [
        square((-1, 0, 0), 0.4, uv=UV, materials=[Material(texture=texture)]),
        square((0, 0, 0), 0.4, RED),
        square((1, 0, 0), 0.4, materials=[Material(color=tint)]),
    ]
    row = render([part.to(device) for part in parts], front().to(device)).color[0, 7, 2::5].cpu()
    assert_close(row, torch.tensor([[0.5] * 3, RED, [0.2, 0.4, 0.6]]))
    row.sum().backward()
    assert_close(texture.grad.sum((0, 1)), torch.ones(3))
    assert_close(tint.grad, torch.ones(3))


@pytest.mark.parametrize(("z", "length"), [(1.0, 0.0), (0.2, 0.3), (-1.0, 1.0)])
def test_a_mesh_ends_the_rays_through_an_ellipsoid(device, z, length):
    scene = [square((0, 0, z), 1, RED).to(device), ball((0, 0, 0), 0.5, 2.0).to(device)]
    color, alpha, _ = map(middle, render(scene, front().to(device)))
    assert color[0] == pytest.approx(math.exp(-2 * length), abs=1e-3)
    assert alpha == pytest.approx(1)


@pytest.mark.parametrize("kind", [ball, box])
@pytest.mark.parametrize("layers", [1, 2])
def test_gradients_reach_both_parts_of_a_mixed_scene(device, kind, layers):
    def redness(heights):
        mesh_at, medium_at = (height * torch.eye(3)[2] for height in heights)
        scene = [square(mesh_at, 1, (*RED, 0.8)), kind(medium_at, 0.5, 1.0)]
        image = render([part.to(device) for part in scene], front().to(device), layers=layers)
        return middle(image.color)[0]

    heights = torch.tensor([0.1, 0.0], requires_grad=True)
    redness(heights).backward()
    nudges = 0.05 * torch.eye(2)
    slopes = [(redness(heights + each) - redness(heights - each)) / 0.1 for each in nudges]
    assert slopes[0] > 0.3
    assert_close(heights.grad, torch.stack(slopes), rtol=0.1, atol=0)


def test_a_medium_shows_through_a_transparent_mesh(device):
    medium, camera = ball((0, 0, 0), 0.5, 2.0).to(device), front().to(device)
    veil = square((0, 0, 1), 2, (*RED, 0.25)).to(device)
    expected = 0.75 * render(medium, camera).color + 0.25 * torch.tensor(RED, device=device)
    assert_close(render([veil, medium], camera, layers=2).color, expected)


def test_the_outline_gives_the_camera_a_gradient(device):
    distance = torch.tensor(4.0, requires_grad=True)
    camera = Camera.orbit(0, 0, distance, width=64, height=64)
    area = render(square(half=0.7).to(device), camera.to(device)).alpha.sum()
    area.backward()
    assert distance.grad == pytest.approx(-2 * area.item() / 4, rel=0.1)


def test_light_falls_on_the_side_that_is_seen(device):
    cameras = Camera.orbit([0, 180], 0, 4, width=5, height=5).to(device)
    color = render(square().to(device), cameras, light=lambda normals: normals).color
    assert_close(color[:, 2, 2].cpu(), torch.tensor([[0.0, 0, 1], [0, 0, -1]]))


@pytest.mark.parametrize("scale", [1e-5, 1e6])
def test_depth_order_holds_at_any_scale(device, scale):
    near_and_far = Mesh.join([square((0, 0, 1e-3), 1, RED), square((0, 0, 0), 1, BLUE)])
    scene = replace(near_and_far, vertices=scale * near_and_far.vertices)
    camera = Camera.orbit(20, 10, 4 * scale, width=15, height=15)
    assert_close(
        middle(render(scene.to(device), camera.to(device)).color), torch.tensor(RED).float()
    )


@pytest.mark.parametrize("projection", ["perspective", "orthographic"])
@pytest.mark.parametrize("distance", [1e-4, 3])
def test_a_vast_floor_cuts_nothing_near(device, projection, distance):
    card = square(half=distance / 6, color=RED)
    floor = Mesh(square((0, 0, -distance), 5000).vertices.roll(-1, 1), card.triangles)
    camera = Camera.orbit(0, 5, distance, width=32, height=32, projection=projection).to(device)
    alone, both = (render(each.to(device), camera) for each in (card, Mesh.join([card, floor])))
    covered = alone.alpha == 1
    assert covered.sum() > 100
    assert_close(both.color[covered], alone.color[covered])


def test_an_orthographic_camera_cuts_what_is_behind_it(device):
    slope = square(half=0.5).vertices @ torch.tensor([[1.0, 0, 40], [0, 1, 0], [0, 0, 0]])
    mesh = Mesh(slope + torch.tensor([0, 0, 4]), square().triangles).to(device)
    row = render(mesh, front(16, projection="orthographic").to(device)).alpha[0, 8].cpu()
    assert row[6:10].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("projection", ["perspective", "orthographic"])
def test_depths_from_separate_calls_can_be_compared(device, projection):
    camera = front(projection=projection).to(device)

    def depth(*heights):
        mesh = Mesh.join([square((0, 0, z)) for z in heights]).to(device)
        return middle(
            rasterize(camera.clip_positions(mesh.vertices), mesh.triangles, (15, 15)).depth
        )

    assert depth(1) == depth(1, -900) < depth(0.999) < depth(0, -1) < depth(-900)


@pytest.mark.parametrize("projection", ["perspective", "orthographic"])
@pytest.mark.parametrize("size", [16, 300], ids=["small triangles", "large triangles"])
def test_culling_through_a_camera_keeps_the_front_faces(device, projection, size):
    mesh = square().to(device)
    cameras = Camera.orbit(
        [10, 190], 5, 4 if size > 16 else 20, width=size, height=size, projection=projection
    )
    positions = cameras.to(device).clip_positions(mesh.vertices)
    arguments = mesh.triangles, (size, size)
    both = rasterize(positions, *arguments).mask
    assert both.any((1, 2)).all()
    expected = torch.stack([both[0], torch.zeros_like(both[1])])

    assert torch.equal(rasterize(positions, *arguments, cull_back_faces=True).mask, expected)
    assert torch.equal(rasterize(positions[0], *arguments, cull_back_faces=True).mask, expected[:1])
    copy = positions.double()
    assert torch.equal(
        rasterize(copy, *arguments, cull_back_faces=True, y_down=True).mask, expected
    )
    image = render_mesh(positions, *arguments, colors=mesh.vertices, cull_back_faces=True)
    assert image.mask.any((1, 2)).tolist() == [True, False]


def test_a_compiled_function_culls_the_same_faces():
    mesh, cameras = square(), Camera.orbit([10, 190], 5, 4, width=8, height=8)

    @torch.compile(backend="aot_eager", fullgraph=True)
    def mask(vertices):
        positions = cameras.clip_positions(vertices)
        return rasterize(positions, mesh.triangles, (8, 8), cull_back_faces=True).mask

    assert mask(mesh.vertices).any((1, 2)).tolist() == [True, False]


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("projection", ["perspective", "orthographic"])
def test_a_vertex_that_is_not_finite_costs_only_its_triangles(device, bad, projection):
    def picture_and_gradients(mesh):
        vertices, turn = mesh.vertices.clone().requires_grad_(), torch.zeros((), requires_grad=True)
        camera = Camera.orbit(70 + turn, 30, 3.5, width=32, height=32, projection=projection)
        mesh = replace(mesh, vertices=vertices).to(device)
        image = render(mesh, camera.to(device), light=lambda normals: normals)
        return image, torch.autograd.grad(sum(map(torch.mean, image)), [vertices, turn])

    mesh = torus()
    spoilt = replace(mesh, vertices=mesh.vertices.index_fill(0, torch.tensor(1), bad))
    holed = replace(mesh, triangles=mesh.triangles[(mesh.triangles != 1).all(1)])
    assert_close(picture_and_gradients(spoilt), picture_and_gradients(holed))
    assert_close(spoilt.bounds(), mesh.bounds())


@pytest.mark.parametrize("lens", ["perspective", "distorted", "orthographic"])
@pytest.mark.parametrize("opacity", [1, 0.5])
def test_tiles_change_neither_the_picture_nor_its_gradient(device, monkeypatch, lens, opacity):
    camera = Camera.orbit([20, 70], 30, 3.0, width=50, height=37)
    if lens == "distorted":
        camera = replace(camera, distortion=torch.tensor([[0.3, 0, 0.01, 0], [-0.2, 0, 0, 0]]))
    else:
        camera = Camera.orbit([20, 70], 30, 3.0, width=50, height=37, projection=lens)
    camera = camera._map(lambda tensor: tensor.to(device, torch.float64))
    mesh = replace(torus(8, 4), materials=[Material(color=torch.tensor([1, 1, 1, opacity]))])
    mesh = mesh._map(lambda t: t.to(device, torch.float64 if t.is_floating_point() else t.dtype))

    def picture_and_gradient():
        image = render(mesh, camera, light=lambda normals: normals, supersample=2)
        return image, torch.autograd.grad(image.color.square().mean(), mesh.vertices)

    mesh.vertices.requires_grad_()
    whole = picture_and_gradient()
    monkeypatch.setattr(rendering, "_OPAQUE_TILE", 72)
    monkeypatch.setattr(rendering, "_LAYERED_TILE", 72)
    assert_close(picture_and_gradient(), whole, atol=1e-4, rtol=0)


def test_autocast_leaves_the_picture_as_it_is(device):
    def picture():
        mesh = torus().to(device).transformed(torch.eye(4, device=device) * 1.01)
        camera = Camera.orbit(20, 30, 3.5, width=64, height=64).to(device)
        camera = replace(camera, distortion=camera.intrinsics.new_tensor([[0.1, 0, 0, 0]]))
        return render(mesh, camera, light=mesh.default_light())

    expected = picture()
    with torch.autocast(device.type, torch.bfloat16):
        assert_close(picture(), expected)


def test_scenes_with_different_origins_keep_their_places(device):
    origin = 5e6, 4e6, 100.0
    parts = [
        square((0, 0, 0.1), 0.5, RED),
        square((1, 0, 0), 0.4, BLUE),
        ball((0, 0.2, 0), 0.6, 2.0),
    ]
    far = [
        replace(parts[0], origin=origin),
        square(half=0.4, color=BLUE, origin=(5e6 + 1, 4e6, 100.0)),
        replace(ball((0, -1.8, 0), 0.6, 2.0), origin=(5e6, 4e6 + 2, 100.0)),
    ]
    camera = Camera.orbit(10, 5, 4, width=16, height=16).to(device)
    images = [render([part.to(device) for part in each], camera) for each in (far, parts)]
    assert_close(*images, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "mesh", [Mesh(torch.zeros(0, 3), torch.zeros(0, 3).int()), square((0, 0, 9))]
)
def test_nothing_in_view_gives_an_empty_picture(device, mesh):
    image = render(mesh.to(device), front().to(device), light=mesh.default_light())
    assert not any(each.any() for each in image)
    assert (image.over(0.5) == 0.5).all()


def test_volumes_with_ellipsoids_are_refused():
    with pytest.raises(ArgumentError, match=r"\[Ellipsoids, Volumes\]"):
        render([ball((0, 0, 0), 1.0, 1.0), box((0, 0, 0), 1.0, 1.0)], front())


def test_importing_the_package_leaves_pytorch_alone():
    code = "import sys, backlit, backlit.cli; assert 'torch' not in sys.modules; backlit.Camera"
    subprocess.run([sys.executable, "-c", code], check=True)
