"""The drop-in for EVER."""

import subprocess
import sys

import pytest
import torch

from backlit.compat.ever import eval_sh, trace_rays
from ellipsoids import reference
from ellipsoids.scenes import assert_alike, cloud, differentiated, ray_along_z, rays, spheres


def columns(*tensors, **options):
    result = trace_rays(*tensors, **options)
    return result[:, :3], result[:, 3], 0 * result[:, 3], result[:, 4]


def expected_columns(*tensors, **options):
    color, opacity, _, distortion = reference.trace(*tensors, ever=True, **options)
    return color, opacity, 0 * opacity, distortion


@pytest.mark.parametrize(("distance", "bounds"), [(3, {"tmin": 0.2}), (0.3, {"tmax": 0.5})])
def test_colour_opacity_and_its_own_distortion(device, dtype, distance, bounds):
    tensors = cloud(coefficients=4, density=1.0) + rays(distance=distance)
    expected = differentiated(expected_columns, tensors, dtype=torch.float64, **bounds)
    tolerances = (1e-4, 2e-3) if dtype == torch.float32 else (1e-9, 1e-8)
    assert_alike(differentiated(columns, tensors, device, dtype, **bounds), expected, *tolerances)


def test_a_ray_ends_at_an_optical_depth_of_5_54_and_not_at_max_iters(device):
    scene = spheres([[0, 0, 3 * i + 3] for i in range(8)], 1, 0.5)
    scene[3] = scene[3][:, None]
    tensors = [each.to(device) for each in scene + ray_along_z()]
    result, extras = trace_rays(*tensors, max_iters=2, return_extras=True)
    assert result.shape == (1, 5)
    assert result[0, 3].item() == pytest.approx(1 - torch.e**-6)
    assert extras["iters"].tolist() == [11]
    assert extras["touch_count"].tolist() == [2, 2, 2, 2, 2, 1, 0, 0]
    assert extras["iters"].dtype == extras["touch_count"].dtype == torch.int32
    assert torch.equal(extras["opacity"], result[:, 3])
    assert torch.equal(extras["distortion_loss"], result[:, 4])
    assert {"tri_collection", "saved"} <= extras.keys()


@pytest.mark.parametrize("matrices", [1, 10])
def test_gradients_are_clamped_but_not_the_screen_space_one(device, matrices):
    leaves = [each.to(device).requires_grad_() for each in cloud() + rays()]
    wcts = torch.eye(4).repeat(matrices, 1, 1)
    wcts[:, :, :3] += 0.2 * torch.randn(matrices, 4, 3)
    probe = torch.zeros(12, 2, device=device, requires_grad=True)
    (1e6 * trace_rays(*leaves, dL_dmeans2D=probe, wcts=wcts.to(device))[:, 0].sum()).backward()
    assert [each.grad.abs().max().item() for each in leaves] == [1e3] * 3 + [50] + [1e3] * 3

    doubles = [each.detach().cpu().double().requires_grad_() for each in leaves]
    reds, means = reference.trace(*doubles)[0][:, 0], doubles[0]
    expected = torch.zeros(12, 2)
    for ray, red in enumerate(reds):
        matrix = wcts[ray if ray < matrices else 0].double()
        (gradient,) = torch.autograd.grad(1e6 * red, means, retain_graph=True)
        depths = means.detach() @ matrix[:3, 2] + matrix[3, 2]
        expected += depths[:, None] * (gradient @ matrix.inverse()[:2, :3].T)
    torch.testing.assert_close(probe.grad.cpu(), expected, rtol=0, atol=2e-3 * expected.abs().max())


def test_eval_sh_gives_gradients_to_the_features_that_count(device):
    means, features = torch.randn(5, 3), torch.randn(5, 16, 3)
    leaves = [each.to(device, copy=True).requires_grad_() for each in (means, features)]
    colors = eval_sh(*leaves, torch.ones(3, device=device), 2)
    basis = reference.harmonics(torch.nn.functional.normalize(means - 1, dim=-1))[:, :9]
    torch.testing.assert_close(colors.cpu(), 0.5 + (basis[..., None] * features[:, :9]).sum(1))

    arriving = torch.ones(5, 3)
    arriving[0], arriving[1] = 5e-9, -1
    colors.backward(arriving.to(device))
    arriving[0] = 0
    assert leaves[0].grad is None
    torch.testing.assert_close(leaves[1].grad[:, :9].cpu(), basis[..., None] * arriving[:, None])
    assert not leaves[1].grad[0].any()
    assert not leaves[1].grad[:, 9:].any()


@pytest.mark.unemulated
def test_a_program_imports_it_under_evers_names(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "from ever.splinetracers.fast_ellipsoid_splinetracer import trace_rays\n"
        "from ever.eval_sh import eval_sh\n"
        "print(trace_rays.uses_density, eval_sh.__module__)\n"
    )
    output = subprocess.check_output([sys.executable, "-m", "backlit.compat", script], text=True)
    assert output.split() == ["True", "backlit.compat.ever"]
