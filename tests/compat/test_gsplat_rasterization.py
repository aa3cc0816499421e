"""gsplat's `rasterization`: what it adds to the native operator, and gsplat's defects."""

import math
import subprocess
import sys

import pytest
import torch

from backlit import ArgumentError
from backlit.compat.gsplat import DefaultStrategy, MCMCStrategy, rasterization
from gaussians import reference, scenes

HEIGHT, WIDTH = scenes.SIZE
F64 = torch.float64

packings = pytest.mark.parametrize("packed", [False, True])


def in_gsplats_words(native, device, dtype=torch.float32):
    """The tensors are new leaves."""
    fx, fy, cx, cy = native["intrinsics"].unbind(-1)
    zero = torch.zeros_like(fx)
    tensors = {name: native[name] for name in ("means", "quats", "scales", "opacities")} | {
        "colors": native["features"],
        "viewmats": native["world_to_camera"],
        "Ks": torch.stack([fx, zero, cx, zero, fy, cy, zero, zero, zero + 1], -1).view(-1, 3, 3),
    }
    leaves = {
        k: v.detach().to(device, dtype, copy=True).requires_grad_() for k, v in tensors.items()
    }
    height, width = native["resolution"]
    return leaves | {"width": width, "height": height, "sh_degree": native.get("degree")}


def loss_of(image):
    return (image * torch.arange(image.numel()).cos().view(image.shape).to(image)).sum()


@packings
@pytest.mark.parametrize("mode", ["RGB", "D", "ED", "RGB+D", "RGB+ED"])
def test_each_mode_with_a_background_for_each_camera(device, packed, mode):
    native = scenes.cloud(degree=1) | scenes.cameras(2) | {"background": torch.rand(2, 3)}
    native = scenes.moved(native, "cpu", F64)
    expected = reference.render_gaussians(**native, depth="linear")
    depth = expected.depth / (expected.opacity.clamp(min=1e-10) if "E" in mode else 1)
    parts = [expected.color] * ("RGB" in mode) + [depth[..., None]] * ("D" in mode)

    options = {
        "packed": packed,
        "render_mode": mode,
        "backgrounds": native["background"].to(device),
    }
    render, alphas, _ = rasterization(**in_gsplats_words(native, device, F64), **options)
    torch.testing.assert_close(render.cpu(), torch.cat(parts, -1))
    torch.testing.assert_close(alphas.cpu(), expected.opacity[..., None])


@packings
def test_one_background_serves_all_cameras(device, packed):
    arguments = in_gsplats_words(scenes.cloud() | scenes.cameras(2), device) | {"packed": packed}
    color = torch.rand(3, device=device)
    found, expected = (
        rasterization(**arguments, backgrounds=b) for b in (color, color.repeat(2, 1))
    )
    assert torch.equal(found[0], expected[0])


@packings
@pytest.mark.parametrize("channels", [3, 40])
def test_meta_and_its_gradients(device, packed, channels):
    native = scenes.cloud(30, channels=channels, spread=1) | scenes.cameras(2)
    native = scenes.moved(native, "cpu", F64)
    native["means"].requires_grad_()
    expected = reference.render_gaussians(**native, antialiased=True)
    loss_of(expected.color).backward()
    per_pixel = torch.stack([each.grad for each in expected.offsets])
    splats = reference.Projected(*map(torch.stack, zip(*expected.projected, strict=True)))
    wanted = splats._asdict() | {
        "conics": splats.conics.flatten(-2)[..., [0, 1, 3]],
        "grad": per_pixel.sum((2, 3)),
        "absgrad": per_pixel.abs().sum((2, 3)),
    }
    seen = splats.radii.all(-1)
    assert 0 < seen.sum() < seen.numel()

    options = {"packed": packed, "absgrad": True, "rasterize_mode": "antialiased"}
    render, _, meta = rasterization(**in_gsplats_words(native, device, F64), **options)
    meta["means2d"].retain_grad()
    loss_of(render).backward()
    found = meta | {"grad": meta["means2d"].grad, "absgrad": meta["means2d"].absgrad}
    for name, value in wanted.items():
        torch.testing.assert_close(found[name].cpu()[... if packed else seen], value[seen])
    ids = [meta[name] for name in ("camera_ids", "gaussian_ids")]
    assert torch.equal(torch.stack(ids, 1).cpu(), seen.nonzero()) if packed else ids == [None] * 2


@packings
@pytest.mark.parametrize("colors", [{"degree": 1}, {"channels": 3}, {"channels": 5}], ids=str)
def test_small_scenes_in_one_call_are_independent(device, packed, colors):
    natives = [scenes.cloud(5, **colors) | scenes.cameras(2) for _ in range(4)]
    natives[0]["opacities"].zero_()
    apart = [in_gsplats_words(each, device) for each in natives]
    names = [name for name, value in apart[0].items() if torch.is_tensor(value)]
    leaves = [each[name] for each in apart for name in names]
    stacked = {k: torch.stack([each[k] for each in apart]).unflatten(0, (2, 2)) for k in names}

    together, _, meta = rasterization(**apart[0] | stacked, packed=packed)
    looped = torch.stack([rasterization(**each, packed=packed)[0] for each in apart])
    assert torch.equal(together.flatten(0, 1), looped)
    assert looped.flatten(1).any(1).tolist() == [False, True, True, True]
    found, expected = (torch.autograd.grad(loss_of(each), leaves) for each in (together, looped))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert meta["n_batches"] == 4
    if packed:
        assert meta["batch_ids"].unique().tolist() == [1, 2, 3]


@packings
@pytest.mark.parametrize("degree", [None, 3])
def test_no_splats_give_the_background(device, packed, degree):
    arguments = in_gsplats_words(scenes.cloud(0, degree) | scenes.cameras(), device)
    color = torch.rand(1, 3, device=device)
    render, alphas, meta = rasterization(
        **arguments, packed=packed, backgrounds=color, absgrad=True
    )
    meta["means2d"].retain_grad()
    render.sum().backward()
    assert torch.equal(render, color.expand(1, HEIGHT, WIDTH, 3))
    assert not alphas.any()
    assert meta["means2d"].grad.numel() == meta["means2d"].absgrad.numel() == 0


def test_negative_depths_are_in_order(device):
    native = scenes.ahead([[0, 0, 1], [0, 0, -1], [0, 0, -2]], 0.2, 0.5, torch.eye(3))
    arguments = in_gsplats_words(native, device)
    render = rasterization(**arguments, camera_model="ortho", near_plane=-5)[0]
    assert render[0, 4, 4].tolist() == pytest.approx([0.125, 0.25, 0.5])


def test_the_picture_may_be_masked_in_place(device):
    arguments = in_gsplats_words(scenes.cloud() | scenes.cameras(), device)
    mask = torch.rand(1, HEIGHT, WIDTH, device=device) < 0.5
    masked, alphas, _ = rasterization(**arguments)
    masked[~mask] = 0
    alphas *= 2
    product = rasterization(**arguments)[0] * mask[..., None]
    found, expected = (
        torch.autograd.grad(loss_of(x), arguments["means"]) for x in (masked, product)
    )
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "other",
    [{"distributed": True}, {"with_ut": True}, {"radial_coeffs": torch.zeros(1, 6)}],
    ids=str,
)
def test_other_methods_are_refused(other):
    arguments = in_gsplats_words(scenes.cloud() | scenes.cameras(), "cpu")
    with pytest.raises(NotImplementedError, match=next(iter(other))):
        rasterization(**arguments, **other)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("camera_model", "ftheta"),
        ("colors", torch.zeros(19, 3)),
        ("viewmats", torch.zeros(1, 3, 4)),
        ("Ks", torch.zeros(1, 4)),
        ("backgrounds", torch.zeros(2, 3)),
    ],
)
def test_bad_arguments_have_gsplats_names(name, value):
    arguments = in_gsplats_words(scenes.cloud() | scenes.cameras(), "cpu")
    with pytest.raises(ArgumentError, match=f"^rasterization: .*`{name}`"):
        rasterization(**arguments | {name: value})


@packings
@pytest.mark.parametrize("kind", [DefaultStrategy, MCMCStrategy])
def test_a_strategy_grows_a_scene_while_the_loss_falls(device, packed, kind):
    arguments = in_gsplats_words(scenes.cloud(12, size=0.3) | scenes.cameras(2), device)
    arguments["colors"].data.uniform_()
    with torch.no_grad():
        target = rasterization(**arguments)[0]
    start = scenes.cloud(20) | {"colors": torch.rand(20, 3), "opacities": torch.zeros(20)}
    start["scales"] = torch.full((20, 3), math.log(0.15))
    names = ("means", "quats", "scales", "opacities", "colors")
    params = torch.nn.ParameterDict({name: start[name] for name in names}).to(device)
    optimizers = {name: torch.optim.Adam([params[name]], lr=0.03) for name in names}

    strategy = kind(refine_start_iter=5, refine_every=10, refine_stop_iter=25)
    strategy.check_sanity(params, optimizers)
    state, losses = strategy.initialize_state(), []
    for step in range(60):
        active = {"scales": params["scales"].exp(), "opacities": params["opacities"].sigmoid()}
        render, _, info = rasterization(**arguments | dict(params) | active, packed=packed)
        strategy.step_pre_backward(params, optimizers, state, step, info)
        losses.append((render - target).abs().mean())
        losses[-1].backward()
        for optimizer in optimizers.values():
            optimizer.step()
            optimizer.zero_grad()
        last = {"packed": packed} if kind is DefaultStrategy else {"lr": 1e-5}
        strategy.step_post_backward(params, optimizers, state, step, info, **last)
    assert len(params["means"]) > 20
    assert losses[-1] < losses[0] / 4


def test_the_import_names_resolve_to_the_same_modules():
    program = """import backlit.compat; backlit.compat.install()
import importlib.util, pickle, gsplat.strategy.ops, diff_gaussian_rasterization
from diff_gaussian_rasterization import GaussianRasterizer, SparseGaussianAdam
from gsplat.cuda._torch_impl import _eval_sh_bases_fast
from gsplat.rendering import rasterization
from gsplat.strategy import DefaultStrategy
assert gsplat is backlit.compat.gsplat and gsplat.rasterization is rasterization
assert pickle.loads(pickle.dumps(DefaultStrategy())) == gsplat.DefaultStrategy()
print(gsplat.__version__, gsplat.strategy.ops.__name__, importlib.util.find_spec("gsplat.other"))"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == ["1.5.3", "backlit.compat.gsplat.strategy.ops", "None"]
