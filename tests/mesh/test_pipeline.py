"""The four operators in a chain, on inputs that have broken other renderers."""

import multiprocessing
import sys

import pytest
import torch

import backlit.torch as bt
from mesh import scenes


def step(positions, triangles, uv, texels, size=(40, 52), weights=None):
    """The image, then the gradients of the positions, the coordinates and the texels."""
    inputs = [t.detach().requires_grad_() for t in (positions, uv, texels)]
    raster = bt.rasterize(inputs[0], triangles, size, derivatives=True)
    color = bt.texture(inputs[2], *bt.interpolate(inputs[1], raster, triangles, derivatives=True))
    image = bt.antialias(color * raster.mask[..., None], raster, inputs[0], triangles)
    weights = image.detach().cos() if weights is None else weights
    return image.detach(), *torch.autograd.grad(image, inputs, weights)


def textured_ball(device, dtype=torch.float32, rings=5):
    positions, triangles, uv = (t.to(device) for t in scenes.ball(rings, images=2))
    return positions.to(dtype), triangles, uv.to(dtype), torch.rand(1, 16, 24, 3).to(device, dtype)


def test_strided_offset_and_int64_inputs_change_nothing(device):
    inputs = textured_ball(device)
    weights = torch.rand(2, 40, 52, 1, device=device).expand(-1, -1, -1, 3)

    def strided(tensor):
        return torch.stack([tensor, tensor], -1)[..., 1]

    def offset(tensor):
        return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view_as(tensor)

    def wide(tensor):
        return tensor if tensor.is_floating_point() else tensor.long()

    want = step(*inputs, weights=weights.contiguous())
    for change in (strided, offset, wide):
        for a, b in zip(step(*map(change, inputs), weights=change(weights)), want, strict=True):
            scenes.assert_close(a, b, 1e-5)


@pytest.mark.parametrize(
    ("images", "vertices", "triangles"), [(2, 0, 0), (2, 9, 0), (2, 0, 9), (0, 9, 9)]
)
def test_empty_meshes_and_batches(device, images, vertices, triangles):
    positions, faces, uv, texels = textured_ball(device)
    inputs = positions[:images, :vertices], faces[:triangles], uv[:vertices], texels
    image, *gradients = step(*inputs)
    assert image.shape == (images, 40, 52, 3)
    assert [g.shape for g in gradients] == [inputs[i].shape for i in (0, 2, 3)]
    assert not any(t.any() for t in (image, *gradients))


@pytest.mark.parametrize("poison", [torch.nan, torch.inf, -torch.inf])
def test_broken_triangles_leave_the_rest_unchanged(device, poison):
    positions, triangles, uv, texels = textured_ball(device)
    count = len(uv)
    extra = scenes.soup(4, 1.0, images=2)[0].to(device)
    extra[:, [0, 3, 6, 9], [0, 1, 2, 3]] = poison
    broken = [*(count + torch.arange(12).reshape(4, 3)).tolist(), [0, 20, -1], [0, 20, 2**31 - 1]]
    got = step(
        torch.cat([positions, extra], 1),
        torch.cat([triangles, triangles.new_tensor(broken)]),
        torch.cat([uv, torch.full_like(uv[:12], poison)]),
        texels,
    )
    want = step(positions, triangles, uv, texels)
    assert not got[1][:, count:].any()
    for a, b in zip((got[0], got[1][:, :count], got[2][:count], got[3]), want, strict=True):
        scenes.assert_close(a, b, 1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_wild_numbers_give_a_finite_image_and_the_next_call_works(device, dtype, seed):
    torch.manual_seed(seed)
    positions, triangles, uv, texels = textured_ball(device, dtype)
    want = step(positions, triangles, uv, texels)[0]
    limits = torch.finfo(dtype)
    wild = [torch.nan, torch.inf, limits.max, -limits.max, limits.tiny / 8, 0, 1e18, -1e-18, 1e6]
    values = positions.new_tensor(wild)[torch.randint(len(wild), positions.shape)]
    corrupt = torch.where(torch.rand_like(positions) < 0.15, values, positions)
    corrupt[:, 7] = 0
    indices = torch.randint_like(triangles, -(2**31), 2**31 - 1)
    scrambled = torch.where(torch.rand(triangles.shape, device=device) < 0.1, indices, triangles)
    assert step(corrupt, scrambled, uv, texels)[0].isfinite().all()
    assert torch.equal(step(positions, triangles, uv, texels)[0], want)


def test_deterministic_sums_match_ordinary_ones(device, dtype):
    inputs = textured_ball(device, dtype)
    want = step(*inputs)
    torch.use_deterministic_algorithms(True)
    try:
        got = step(*inputs)
    finally:
        torch.use_deterministic_algorithms(False)
    for a, b in zip(got, want, strict=True):
        scenes.assert_close(a, b, scenes.tolerance_of(dtype) / 20)


@pytest.mark.unemulated
@pytest.mark.usefixtures("deterministic")
def test_a_deterministic_fit_repeats_bit_for_bit_on_any_number_of_threads(device):
    start = textured_ball(device, rings=2)

    def fit(threads):
        torch.set_num_threads(threads)
        positions, triangles, uv, texels = start
        for _ in range(200):
            _, grad_positions, _, grad_texels = step(positions, triangles, uv, texels, (64, 64))
            positions, texels = positions - 1e-6 * grad_positions, texels - 1e-4 * grad_texels
        return torch.cat([positions.flatten(), texels.flatten()])

    before = torch.get_num_threads()
    try:
        assert torch.equal(fit(1), fit(2))
    finally:
        torch.set_num_threads(before)


def _render_in_child(positions, triangles, want):
    got = bt.rasterize(positions, triangles, (128, 128)).triangle_id
    sys.exit(0 if (got.numpy() == want).all() else 1)


@pytest.mark.unemulated
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks data loaders")
def test_threads_work_after_a_fork():
    positions, triangles, _ = scenes.ball()
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        want = bt.rasterize(positions, triangles, (128, 128)).triangle_id.numpy()
        child = multiprocessing.get_context("fork").Process(
            target=_render_in_child, args=(positions, triangles, want), daemon=True
        )
        child.start()
        child.join(60)
    finally:
        torch.set_num_threads(before)
    assert child.exitcode == 0
