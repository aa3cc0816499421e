import math
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from backlit import ArgumentError, Camera, Material, Mesh, render
from sample_scenes import ball, box, square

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


def test_layers_blend_transparent_surfaces_from_front_to_back(device):
    scene = Mesh.join([square((0, 0, -1), 1, (*BLUE, 0.5)), square((0, 0, 1), 1, (*RED, 0.25))])
    color, alpha, depth = map(middle, render(scene.to(device), front().to(device), layers=3))
    assert_close(color, torch.tensor([0.25, 0, 0.375]))
    assert_close(alpha, torch.tensor(0.625))
    assert_close(depth, torch.tensor((0.25 * 3 + 0.375 * 5) / 0.625))
    assert_close(middle(render(scene, front()).color), torch.tensor(RED).float())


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


@pytest.mark.parametrize(
    "mesh", [Mesh(torch.zeros(0, 3), torch.zeros(0, 3).int()), square((0, 0, 9))]
)
def test_nothing_in_view_gives_an_empty_picture(device, mesh):
    image = render(mesh.to(device), front().to(device))
    assert not any(each.any() for each in image)
    assert (image.over(0.5) == 0.5).all()


def test_volumes_with_ellipsoids_are_refused():
    with pytest.raises(ArgumentError, match=r"\[Ellipsoids, Volumes\]"):
        render([ball((0, 0, 0), 1.0, 1.0), box((0, 0, 0), 1.0, 1.0)], front())


def test_importing_the_package_leaves_pytorch_alone():
    code = "import sys, backlit, backlit.cli; assert 'torch' not in sys.modules; backlit.Camera"
    subprocess.run([sys.executable, "-c", code], check=True)
