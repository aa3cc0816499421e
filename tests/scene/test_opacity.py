from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from backlit import Camera, Material, Mesh, render
from backlit.fit.dataset import from_mesh
from sample_scenes import square
from scene.solids import assert_true_slope, cube, globe, unwelded

RED, GREEN, BLUE = torch.eye(3).tolist()


def front(size=15):
    return Camera.look_at((0, 0, 4), width=size, height=size)


def middle(image):
    return image[0, image.shape[1] // 2, image.shape[2] // 2].cpu()


def tinted(mesh, color):
    return replace(mesh, materials=[Material(color=torch.as_tensor(color, dtype=torch.float32))])


def test_surfaces_are_blended_from_front_to_back(device):
    scene = Mesh.join([square((0, 0, -1), 1, (*BLUE, 0.5)), square((0, 0, 1), 1, (*RED, 0.25))])
    for layers in None, 3:
        image = render(scene.to(device), front().to(device), layers=layers)
        color, alpha, depth = map(middle, image)
        assert_close(color, torch.tensor([0.25, 0, 0.375]))
        assert_close(alpha, torch.tensor(0.625))
        assert_close(depth, torch.tensor((0.25 * 3 + 0.375 * 5) / 0.625))
    assert_close(middle(render(scene, front(), layers=1).color), torch.tensor(RED))


@pytest.mark.parametrize("gap", [0.02, 0], ids=["apart", "in one plane"])
def test_a_wall_shows_through_any_number_of_panes(device, gap):
    panes = [square((0, 0, gap * (1 + i)), 1, (*BLUE, 0.05)) for i in range(40)]
    image = render(Mesh.join([square(color=RED), *panes]).to(device), front().to(device))
    assert_close(middle(image.color), torch.tensor([0.95**40, 0, 1 - 0.95**40]))
    assert_close(middle(image.alpha), torch.tensor(1.0))


@pytest.mark.parametrize("opacity", [0.0, 0.25, 1.0])
def test_opacity_has_a_gradient_at_any_value(device, opacity):
    color = torch.tensor([*BLUE, opacity], requires_grad=True)
    scene = [tinted(square((0, 0, 1)), color), square(color=(*GREEN, 0.5))]
    scene.append(square((0, 0, -1), color=RED))
    image = render([part.to(device) for part in scene], front().to(device))
    for value, expected in (middle(image.color)[0], -0.5), (middle(image.depth), 3 - 4.5):
        (gradient,) = torch.autograd.grad(value, color, retain_graph=True)
        assert gradient[3].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "glass",
    [cube(), unwelded(cube()), globe(12), pytest.param(globe(100), marks=pytest.mark.unemulated)],
    ids=["cube", "unwelded cube", "coarse ball", "fine ball"],
)
@pytest.mark.parametrize("wall", [-2, -0.5, 0], ids=["behind", "touching", "cutting"])
def test_no_background_gets_through_a_wall(device, glass, wall):
    scene = [tinted(glass, (*GREEN, 0.5)), square((0, 0, wall), 30, RED)]
    cameras = Camera.orbit([0, 17, -33], [0, 29, 8], 4, width=64, height=64)
    alpha = render([part.to(device) for part in scene], cameras.to(device)).alpha
    assert_close(alpha, torch.ones_like(alpha))


@pytest.mark.parametrize("moved", ["glass", "behind it", "through it"])
def test_outlines_have_true_gradients_in_every_layer(device, moved):
    def draw(shift, **options):
        glass, solid = tinted(globe(16), (0.2, 0.2, 0.2, 0.4)), cube(0.8)
        depth = -1.8 if moved == "behind it" else -0.8
        offset = shift * torch.tensor([1.0, 0, 0])
        if moved == "glass":
            glass = replace(glass, vertices=glass.vertices + offset)
        solid = replace(solid, vertices=solid.vertices + torch.tensor([0.1, 0.2, depth]))
        if moved != "glass":
            solid = replace(solid, vertices=solid.vertices + offset)
        scene = Mesh.join([glass, solid, square((0, 0, -3), 30, (0.7,) * 3)])
        camera = Camera.orbit(10, 15, 4, width=64, height=64)
        return render(scene.to(device), camera.to(device), **options).color

    assert_true_slope(draw, 0.08)


def test_the_border_of_a_window_has_a_gradient(device):
    glass = Material(color=torch.tensor([1, 1, 1, 0.1]))
    wall = square(half=9, materials=[Material(), glass], material_ids=torch.arange(2))

    def draw(shift, **options):
        moved = replace(wall, vertices=wall.vertices + shift * torch.tensor([1.0, 0, 0]))
        return render(moved.to(device), front(64).to(device), **options).color

    assert_true_slope(draw, 0.1)


@pytest.mark.parametrize(
    ("fields", "alpha"),
    [
        ({}, 0.4),
        ({"alpha_mode": "opaque"}, 1),
        ({"alpha_mode": "mask"}, 0),
        ({"alpha_mode": "mask", "alpha_cutoff": 0.3}, 1),
    ],
)
def test_alpha_modes(device, fields, alpha):
    alone = square(color=(*RED, 0.4), materials=[Material(**fields)])
    for scene in alone, Mesh.join([alone, square((3, 0, 0), color=(*RED, 0.5))]):
        image = render(scene.to(device), front().to(device))
        assert middle(image.alpha).item() == pytest.approx(alpha)


def test_an_opaque_mesh_is_shaded_once():
    calls = []
    scene = [square((0, 0, z), color=(*RED, 1)) for z in (0, 1)]
    render(scene, front(), light=lambda normals: calls.append(1) or normals)
    assert calls == [1]


def test_the_pictures_that_a_fit_takes_honour_opacity(device):
    dataset = from_mesh(tinted(cube(), (*RED, 0.5)).to(device), 9)
    alphas = torch.stack([view.picture()[4, 4, 3] for view in dataset.train])
    assert_close(alphas, torch.full_like(alphas, 0.75), atol=1 / 255, rtol=0)
