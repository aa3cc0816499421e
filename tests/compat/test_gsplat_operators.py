"""gsplat's small operators, and its launcher."""

import math

import pytest
import torch

from backlit import ArgumentError
from backlit.compat import gsplat
from backlit.compat.gsplat.cuda._torch_impl import _eval_sh_bases_fast
from gaussians import reference


def assert_alike_with_gradients(ours, theirs, tensors, device):
    results = []
    for function, where in ((ours, device), (theirs, "cpu")):
        leaves = [each.to(where, torch.float64).requires_grad_() for each in tensors]
        output = function(*leaves).cpu()
        weights = torch.arange(output.numel()).double().cos().view(output.shape)
        gradients = torch.autograd.grad(output, leaves, weights, materialize_grads=True)
        results.append([output, *gradients])
    torch.testing.assert_close(*results, check_device=False)


@pytest.mark.parametrize(
    ("degree", "stored"), [(0, 1), (1, 16), (2, 10), (3, 16), (4, 25), (4, 36)]
)
def test_harmonics_are_bare_sums(device, degree, stored):
    def expected(dirs, coeffs):
        used = (degree + 1) ** 2
        return (reference.harmonics(dirs)[..., :used, None] * coeffs[..., :used, :]).sum(-2)

    tensors = [3 * torch.randn(2, 5, 3), torch.randn(2, 5, stored, 3)]
    assert_alike_with_gradients(
        lambda *t: gsplat.spherical_harmonics(degree, *t), expected, tensors, device
    )


def test_masked_harmonics_are_zero_even_if_not_finite(device):
    dirs = torch.tensor([[0.0, 0, 1], [math.nan, 0, 0]], device=device, requires_grad=True)
    coeffs = torch.ones(2, 4, 3, device=device, requires_grad=True)
    sums = gsplat.spherical_harmonics(1, dirs, coeffs, torch.tensor([True, False], device=device))
    sums.sum().backward()
    for each in (sums, dirs.grad, coeffs.grad):
        assert each[0].any()
        assert not each[1].any()


@pytest.mark.parametrize("count", [1, 4, 9, 16, 25])
def test_the_basis(device, count):
    assert_alike_with_gradients(
        lambda dirs: _eval_sh_bases_fast(count, dirs),
        lambda dirs: reference.harmonics(dirs)[..., :count],
        [torch.randn(2, 5, 3)],
        device,
    )


@pytest.mark.parametrize("triu", [False, True])
def test_covariances_and_precisions(device, triu):
    def expected(quats, scales):
        covariances = reference.covariances_of(scales[0], quats[0])[None]
        both = torch.stack([covariances, covariances.inverse()])
        return both.flatten(-2)[..., [0, 1, 2, 4, 5, 8]] if triu else both

    tensors = [torch.randn(1, 5, 4), 0.5 + torch.rand(1, 5, 3)]
    assert_alike_with_gradients(
        lambda *t: torch.stack(gsplat.quat_scale_to_covar_preci(*t, triu=triu)),
        expected,
        tensors,
        device,
    )
    assert gsplat.quat_scale_to_covar_preci(*tensors, False, False) == (None, None)


def test_rotation_matrices():
    quats = torch.nn.functional.normalize(torch.randn(2, 5, 4), dim=-1)
    found = gsplat.utils.normalized_quat_to_rotmat(quats)
    torch.testing.assert_close(found, reference.rotations(quats))


def test_nothing_gives_nothing(device):
    dirs, coeffs = torch.zeros(0, 3, device=device), torch.zeros(0, 4, 3, device=device)
    assert gsplat.spherical_harmonics(1, dirs, coeffs).shape == (0, 3)
    assert _eval_sh_bases_fast(4, dirs).shape == (0, 4)


def test_wrong_shapes_are_named():
    with pytest.raises(ArgumentError, match="is 2 with 4"):
        gsplat.spherical_harmonics(2, torch.ones(5, 3), torch.ones(5, 4, 3))
    with pytest.raises(ArgumentError, match=r"are \[5, 3\] and \[4, 4, 3\]"):
        gsplat.spherical_harmonics(1, torch.ones(5, 3), torch.ones(4, 4, 3))
    with pytest.raises(ArgumentError, match="`quats` and `scales`"):
        gsplat.quat_scale_to_covar_preci(torch.ones(5, 3), torch.ones(5, 4))


def test_the_launcher_runs_one_rank(monkeypatch):
    calls = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    with pytest.warns(UserWarning, match="first of the 4 GPUs"):
        gsplat.distributed.cli(lambda *arguments: calls.append(arguments), "settings")
    assert calls == [(0, 0, 1, "settings")]

    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="without mpirun"):
        gsplat.distributed.cli(print, None)
