"""`shade_surfaces` and the prefiltered environment."""

import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

import backlit.torch as ops
from backlit import ArgumentError
from backlit.scene import prefilter_environment, sample_environment
from backlit.scene.environment import texel_directions
from shading import reference

BASE = torch.tensor([0.9, 0.5, 0.1]).double()
UP = torch.tensor([0.0, 0, 1]).double()


def facing(count, least_cosine=0.3):
    """Unit normals [P, 3] on the side of +z."""
    heights = torch.linspace(least_cosine, 1, count).double()[:, None]
    sideways = normalize(torch.randn(count, 2).double(), dim=-1) * (1 - heights**2).sqrt()
    return torch.cat([sideways, heights], -1)


def shade(normals, metallic, roughness, device, base=BASE, dtype=torch.float64, **lights):
    """Points at the origin, seen from far along +z."""
    normals = normals[None, None].to(device, dtype)
    if "environment" in lights:
        lights["prefiltered"] = prefilter_environment(lights["environment"].to(normals))
    plane = torch.ones_like(normals[..., 0])
    surface = base.to(normals).expand_as(normals), normals, 0 * normals
    numbers = (torch.as_tensor(each).to(plane) * plane for each in (metallic, roughness))
    lights = {name: each.to(normals) for name, each in lights.items()}
    eyes = normals.new_tensor([[0, 0, 1, 0]])
    return ops.shade_surfaces(*surface, *numbers, eyes, **lights)[0, 0].double().cpu()


@pytest.mark.parametrize("metallic", [0, 0.4, 1])
@pytest.mark.parametrize("roughness", [0.3, 0.6, 1])
def test_lamps_give_the_brdf_of_gltf(device, dtype, metallic, roughness):
    normals, ways, colors = facing(24), facing(2), torch.rand(2, 3).double()
    lamps = torch.cat([ways * torch.tensor([[7], [2]]), torch.tensor([[0], [1]])], -1)
    found = shade(
        normals, metallic, roughness, device, dtype=dtype, lamps=lamps, lamp_colors=colors
    )
    colors[1] /= 4
    expected = reference.radiance(normals, UP[None], BASE, metallic, roughness, ways, colors)
    # Only the diffuse term rests on a fit.
    assert_close(found, expected, rtol=1e-4 if metallic == 1 else 1e-2, atol=1e-6)


def test_a_sharp_highlight_keeps_its_digits_in_float32(device):
    normals = normalize(UP + 0.002 * torch.randn(50, 3), dim=-1).float()
    lamp = {"lamps": torch.tensor([[0.0, 0, 1, 0]]), "lamp_colors": torch.ones(1, 3)}
    narrow, wide = (
        shade(normals, 1, 0.04, device, dtype=t, **lamp) for t in (torch.float32, torch.float64)
    )
    assert_close(narrow, wide, rtol=1e-3, atol=0)


def test_no_material_gains_energy_in_a_white_furnace(device, dtype):
    count = 20_000
    metallic, roughness = (torch.rand(2, count) * 1.2 - 0.1).clamp(0, 1)
    white = {"base": torch.ones(3), "environment": torch.ones(8, 16, 3), "dtype": dtype}
    found = shade(facing(count, -0.2), metallic, roughness, device, **white)
    assert found.max() <= 1 + 1e-5
    assert found[metallic == 0].min() >= 1 - 1e-5


@pytest.mark.parametrize("roughness", [0.25, 0.5, 0.75, 1])
@pytest.mark.parametrize("f0", [0.0, 1.0])
def test_a_metal_in_a_furnace_shows_the_albedo_of_its_lobe(device, roughness, f0):
    normals, base = facing(12), torch.full((3,), f0).double()
    found = shade(normals, 1, roughness, device, base, environment=torch.ones(4, 8, 3))
    lights, angles = reference.sky_directions(128)
    expected = reference.radiance(
        normals, UP[None], base, 1, roughness, lights, angles.expand(-1, 3)
    )
    assert_close(found, expected, rtol=0, atol=0.02)


@pytest.mark.parametrize(("metallic", "roughness"), [(0, 0.3), (0, 1), (1, 0.3), (1, 0.7)])
def test_the_split_sum_is_near_the_integral(device, metallic, roughness):
    lights, angles = reference.sky_directions(96)
    sky = (1.5 * lights @ torch.tensor([[1.0, 0, 0.5], [0, 1, 0.5], [0.3, 0, -1]]).double()).exp()
    normals = facing(24, 0.6)
    found = shade(normals, metallic, roughness, device, environment=sky.view(96, 192, 3))
    expected = reference.radiance(
        normals, UP[None], BASE, metallic, roughness, lights, sky * angles
    )
    assert (found - expected).norm() < 0.08 * expected.norm()


def test_a_mirror_shows_the_environment_itself(device):
    sky, normals = torch.rand(30, 50, 3).double(), facing(40, 0.5)
    found = shade(normals, 1, 0, device, torch.ones(3), environment=sky)
    assert_close(
        found, sample_environment(sky, 2 * normals[:, 2:] * normals - UP), rtol=0.02, atol=0
    )


@pytest.mark.parametrize("size", [(5, 7), (64, 128), (150, 200)])
def test_the_last_level_is_the_irradiance(device, size):
    sky = torch.zeros(*size, 3, device=device)
    sky[..., 0] = 1
    sky[..., 1] = texel_directions(*size)[..., 0] + 1
    levels = prefilter_environment(sky).cpu()
    assert_close(levels[..., 0], torch.ones_like(levels[..., 0]))
    expected = 1 + 2 / 3 * texel_directions(*levels.shape[1:3])[..., 0].float()
    assert_close(levels[-1, ..., 1], expected, rtol=0, atol=0.5 / size[0])


def test_a_pixel_without_a_normal_is_black_and_spoils_no_gradient(device):
    normals = torch.tensor([[0, 0, 0], [torch.nan, 0, 1], [0, 1, 0], [0, 0, 1]]).requires_grad_()
    sky, color = torch.rand(4, 8, 3).requires_grad_(), torch.ones(1, 3).requires_grad_()
    lamp = {"lamps": torch.tensor([[0.0, 0, 0, 1]]), "lamp_colors": color}
    found = shade(normals, 0.5, 0.5, device, environment=sky, **lamp)
    found.sum().backward()
    assert (found > 0).all(1).tolist() == [False, False, True, True]
    assert not found[:2].any()
    assert all(each.grad.isfinite().all() for each in (normals, sky, color))


def test_lights_come_in_pairs(device):
    with pytest.raises(ArgumentError, match="`lamps` needs `lamp_colors`"):
        shade(facing(1), 0, 1, device, lamps=torch.ones(1, 4))
    with pytest.raises(ArgumentError, match="`prefiltered` needs `environment`"):
        shade(facing(1), 0, 1, device, prefiltered=torch.ones(2, 4, 4, 3))
