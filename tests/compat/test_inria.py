"""The drop-in for Inria's rasterizer, against the reference with Inria's conventions."""

import math

import pytest
import torch

from backlit import ArgumentError
from backlit.compat.diff_gaussian_rasterization import (
    GaussianRasterizationSettings,
    GaussianRasterizer,
    SparseGaussianAdam,
)
from gaussians import reference, scenes

HEIGHT, WIDTH = scenes.SIZE
TANGENTS = 0.6, 0.4


def settings(device="cpu", dtype=torch.float32, shift=(0, 0), zoom=1, **more):
    """`shift` and `zoom` change `projmatrix` alone."""
    view = scenes.cameras()["world_to_camera"][0].T.to(device, dtype)
    x, y = (zoom / each for each in TANGENTS)
    projection = view.new_tensor([[x, 0, 0, 0], [0, y, 0, 0], [*shift, 1, 1], [0, 0, -0.01, 0]])
    usual = (HEIGHT, WIDTH, *TANGENTS, view.new_tensor([0.1, 0.5, 0.9]), 1.0, view)
    rest = (view @ projection, 3, view.inverse()[3, :3], False, False)
    return GaussianRasterizationSettings(*usual, *rest)._replace(**more)


def gaussians(device="cpu", dtype=torch.float32, count=30):
    cloud = scenes.cloud(count, 3, spread=0.9)
    arguments = {
        "means3D": cloud["means"],
        "means2D": torch.full((count, 3), math.nan),
        "opacities": cloud["opacities"][:, None] * 1.2,
        "shs": cloud["features"],
        "scales": cloud["scales"],
        "rotations": torch.nn.functional.normalize(cloud["quats"])
        * (0.8 + torch.rand(count, 1) / 2),
    }
    return {k: v.to(device, dtype).requires_grad_() for k, v in arguments.items()}


def by_reference(s, means3D, means2D, opacities, shs, scales, rotations, blur=0.3, floor=None):
    """Colour, radii, and the images of alpha, depth and inverse depth by name."""
    size = torch.tensor([WIDTH, HEIGHT]).double()
    axes = reference.rotations(rotations) * s.scale_modifier * scales[:, None]
    scene = (means3D, axes @ axes.mT, opacities[:, 0])
    camera = (s.viewmatrix.T, torch.cat([size / 2 / size.new_tensor(TANGENTS), size / 2]))
    filters = {"blur": blur, "antialiased": floor is not None, "min_compensation": floor or 0}
    splats = reference.project(*scene, *camera, scenes.SIZE, **filters)

    clip = torch.nn.functional.pad(means3D, (0, 1), value=1) @ s.projmatrix
    probe = (means2D.nan_to_num() - means2D.nan_to_num().detach())[:, :2]
    centres = (clip[:, :2] / clip[:, 3:] + probe + 1) * size / 2
    covariances = splats.conics.inverse()
    half_trace = covariances.diagonal(dim1=1, dim2=2).mean(-1)
    largest = half_trace + (half_trace**2 - covariances.det()).clamp(min=0.1).sqrt()
    radii = torch.where(splats.depths > 0.2, (3 * largest.sqrt()).ceil(), 0)[:, None]
    splats = splats._replace(means2d=centres, radii=radii)
    on_a_tile = ((centres + radii > 0) & (centres - radii < 16 * (size / 16).ceil())).all(-1)

    colors = reference.shade(shs, means3D - s.campos, min(s.sh_degree, 3))
    channels = torch.cat([colors, splats.depths[:, None], 1 / splats.depths[:, None]], -1)
    total, transmittance, *_ = reference.blend(splats, channels, scenes.SIZE, 0.99)
    color, depth, inverse = total.permute(2, 0, 1).split([3, 1, 1])
    images = {"alpha": 1 - transmittance[None], "depth": depth, "inverse": inverse}
    return color + transmittance * s.bg[:, None, None], (radii[:, 0] * on_a_tile).int(), images


def with_gradients(outputs, arguments):
    images = [each for each in outputs if each.is_floating_point()]
    weights = [torch.arange(each.numel()).cos().view(each.shape).to(each) for each in images]
    return [*outputs, *torch.autograd.grad(images, [*arguments.values()], weights)]


@pytest.mark.parametrize(
    ("changes", "variant", "filters", "extras"),
    [
        ({}, None, {}, []),
        ({"shift": (0.9, -0.5), "zoom": 0.7}, None, {}, []),
        ({"scale_modifier": 1.7, "sh_degree": 1}, None, {}, []),
        ({"antialiasing": False}, None, {}, ["inverse"]),
        ({"antialiasing": True}, None, {"floor": 0.005}, ["inverse"]),
        ({"kernel_size": 0.1}, None, {"blur": 0.1, "floor": 0}, []),
        ({}, "ashawkey", {}, ["depth", "alpha"]),
        ({}, "ingra14m", {}, ["depth"]),
    ],
    ids=str,
)
def test_values_radii_and_gradients(device, changes, variant, filters, extras):
    arguments = gaussians(dtype=torch.float64)
    arguments["means2D"].data.zero_()
    arguments["opacities"].data[:3] = 0.001
    eye = torch.randn(3, dtype=torch.float64)
    theirs = settings("cpu", torch.float64, campos=eye, **changes)
    color, radii, images = by_reference(theirs, **arguments, **filters)
    assert 10 < radii.count_nonzero() < 30
    expected = with_gradients([color, radii, *map(images.get, extras)], arguments)

    ours = settings(device, torch.float64, campos=eye.to(device), **changes)
    outputs = GaussianRasterizer(ours, variant=variant)(
        **scenes.moved(arguments, device, eye.dtype)
    )
    torch.testing.assert_close(with_gradients(outputs, arguments), expected, check_device=False)


def test_the_other_ways_to_give_colours_and_shapes(device):
    arguments, s = gaussians(device), settings(device, antialiasing=False, scale_modifier=2)
    expected = GaussianRasterizer(s)(**arguments)
    axes = reference.rotations(arguments["rotations"]) * 2 * arguments["scales"][:, None]
    packed = (axes @ axes.mT).flatten(1)[:, [0, 1, 2, 4, 5, 8]]
    shs = arguments["shs"]
    for change in (
        {"dc": shs[:, :1], "shs": shs[:, 1:]},
        {"shs": None, "colors_precomp": reference.shade(shs, arguments["means3D"] - s.campos, 3)},
        {"scales": None, "rotations": None, "cov3D_precomp": packed},
        {"means2D": None},
    ):
        found = GaussianRasterizer(s)(**arguments | change)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_the_environment_names_a_variant_that_the_arguments_do_not(monkeypatch):
    arguments = gaussians()
    monkeypatch.setenv("BACKLIT_RASTERIZER", "ashawkey")
    assert len(GaussianRasterizer(settings())(**arguments)) == 4
    assert len(GaussianRasterizer(settings(antialiasing=False))(**arguments)) == 3
    apart = {"dc": arguments["shs"][:, :1], "shs": arguments["shs"][:, 1:]}
    assert len(GaussianRasterizer(settings())(**arguments | apart)) == 3
    assert len(GaussianRasterizer(settings(), variant="original")(**arguments)) == 2
    monkeypatch.setenv("BACKLIT_RASTERIZER", "other")
    with pytest.raises(ArgumentError, match=r"BACKLIT_RASTERIZER.*ashawkey"):
        GaussianRasterizer(settings())(**arguments)


def test_the_near_plane(device):
    eye = torch.eye(4, device=device)
    s = settings(device, viewmatrix=eye, projmatrix=eye[:, [0, 1, 2, 2]])
    means = eye.new_tensor([[0, 0, z] for z in (-1, 0, 0.1, 0.2, 0.2001, 1e6)], requires_grad=True)
    arguments = gaussians(device, count=6) | {"means3D": means}
    for options, culled in (({}, 4), ({"near": 0.01}, 2)):
        rasterizer = GaussianRasterizer(s, **options)
        expected = [False] * culled + [True] * (6 - culled)
        outputs = rasterizer(**arguments)
        assert (outputs[1] > 0).tolist() == rasterizer.markVisible(means).tolist() == expected
        assert all(each.isfinite().all() for each in with_gradients(outputs, arguments))


def test_broken_gaussians_are_culled(device):
    arguments = gaussians(device)
    for row, name in enumerate(("means3D", "scales", "rotations", "opacities")):
        arguments[name].data[row, 0] = math.nan
    outputs = GaussianRasterizer(settings(device))(**arguments)
    assert not outputs[1][:4].any()
    results = with_gradients(outputs, arguments)
    assert results[0].isfinite().all()
    assert all(each[4:].isfinite().all() for each in results[2:])


def test_no_gaussians_give_the_background(device):
    arguments, s = gaussians(device, count=0), settings(device)
    color, radii, *gradients = with_gradients(GaussianRasterizer(s)(**arguments), arguments)
    assert torch.equal(color, s.bg[:, None, None].expand(3, HEIGHT, WIDTH))
    assert all(len(each) == 0 for each in (radii, *gradients))


def test_images_may_be_edited_in_place_and_the_camera_gets_no_gradient(device):
    arguments, s = gaussians(device), settings(device)
    camera = [each.requires_grad_() for each in (s.bg, s.viewmatrix, s.projmatrix, s.campos)]
    color, _, depth, alpha = GaussianRasterizer(s, variant="ashawkey")(**arguments)
    for image in (color, depth, alpha):
        image *= 2
    sum(each.view(-1).sum() for each in (color, depth, alpha)).backward()
    assert all(each.grad.any() for each in arguments.values())
    assert all(each.grad is None for each in camera)


def test_autocast_changes_nothing(device):
    arguments, rasterizer = gaussians(device), GaussianRasterizer(settings(device))
    expected = rasterizer(**arguments)
    with torch.autocast(device.type, torch.bfloat16):
        torch.testing.assert_close(rasterizer(**arguments), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shs": None}, "`shs` or `colors_precomp`"),
        ({"colors_precomp": torch.ones(30, 3)}, "`shs` or `colors_precomp`"),
        ({"rotations": None}, "`scales` and `rotations`, or `cov3D_precomp`"),
        ({"cov3D_precomp": torch.ones(30, 6)}, "`scales` and `rotations`, or `cov3D_precomp`"),
        ({"rotations": torch.ones(30, 3)}, r"`rotations` must be \[30, 4\]"),
        ({"opacities": torch.ones(29, 1)}, r"`opacities` must be \[30, 1\]"),
        ({"shs": torch.ones(30, 4, 3)}, "is 3 with 4"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ArgumentError, match=message):
        GaussianRasterizer(settings())(**gaussians() | change)


def test_subpixel_offsets_must_be_zero():
    s = settings(kernel_size=0.1, subpixel_offset=torch.zeros(HEIGHT, WIDTH, 2))
    assert GaussianRasterizer(s)(**gaussians())[1].any()
    s.subpixel_offset[0, 0, 0] = 0.1
    with pytest.raises(ArgumentError, match="`subpixel_offset`"):
        GaussianRasterizer(s)(**gaussians())


def test_sparse_adam_moves_the_visible(device):
    parameter = torch.nn.Parameter(torch.zeros(2, 3, device=device))
    optimizer = SparseGaussianAdam([{"params": [parameter], "lr": 0.1}], lr=0.0, eps=1e-15)
    parameter.grad = torch.ones_like(parameter)
    optimizer.step(torch.tensor([True, False], device=device), 2)
    assert parameter[:, 0].tolist() == pytest.approx([-0.01 / math.sqrt(0.001), 0], rel=1e-4)
