"""The drop-in for MVP, and the stand-in for its compiled module."""

import inspect
import math
import subprocess
import sys

import pytest
import torch

from backlit.compat import mvpraymarchlib as native
from backlit.compat.mvp import compute_raydirs, mvpraymarch
from volumes.reference import (
    assert_agree,
    differentiate,
    look_up,
    make_scene,
    march,
    moved,
    samples,
)

BOXES = ["positions", "rotations", "scales", "templates"]


def whole_steps(**sizes):
    """A scene whose ranges end with a step, so that no step counts by a fraction."""
    scene = make_scene(**sizes)
    return scene | {"tmax": scene["tmin"] + 30 * scene["step"]}


def as_mvp(
    origins, directions, positions, rotations, scales, templates, step, tmin, tmax, warps=None
):
    return {
        "raypos": origins[None],
        "raydir": directions[None],
        "stepsize": step,
        "tminmax": torch.stack([tmin, tmax - step], -1)[None],  # The sample on tmax counts.
        "primtransf": (positions[None], rotations[None], 1 / scales[None]),
        "template": templates[None],
        "warp": None if warps is None else warps[None],
        "algo": int(warps is not None),
    }


def drop_in(**options):
    def run(**scene):
        rgba = mvpraymarch(**as_mvp(**scene) | options)[0]
        return rgba[..., :3], rgba[..., 3]

    return run


def in_order(order):
    return lambda **scene: march(**scene | {name: scene[name][order] for name in BOXES})[:2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"usebvh": True, "randomorder": True},
        {"usebvh": False, "blocksize": (3, 5), "bwdblocksize": 7, "griddim": 1},
        {"accum": 2, "termthresh": 0.99, "maxhitboxes": 1, "synchitboxes": False},
    ],
    ids=str,
)
def test_options_that_change_nothing(device, options):
    scene = whole_steps(count=4, density=9, warp=(2, 3, 2))
    expected = differentiate(lambda **scene: march(**scene)[:2], scene, [*BOXES, "warps"])
    got = differentiate(drop_in(**options), moved(scene, device), [*BOXES, "warps"])
    assert_agree(got, expected, 1e-10)


@pytest.mark.parametrize(("sort", "order"), [(False, [3, 4, 0, 1, 2]), (True, [0, 1, 2, 3, 4])])
def test_the_order_within_a_step(device, sort, order):
    scene = whole_steps(count=5, density=40, size=0.8)
    scene["templates"][..., 0] -= 5  # MVP takes a negative red for a ray that did not saturate.
    got = differentiate(drop_in(sortprims=sort), moved(scene, device), BOXES)
    assert_agree(got, differentiate(in_order(order), scene, BOXES), 1e-10)


def test_an_unused_warp_gets_zeros_and_rays_get_nothing(device):
    arguments = as_mvp(**moved(whole_steps(warp=(2, 2, 2)), device)) | {"algo": 0}
    warp, raypos = (arguments[name].requires_grad_() for name in ("warp", "raypos"))
    mvpraymarch(**arguments).sum().backward()
    assert not warp.grad.any()
    assert raypos.grad is None


def test_the_fade_has_no_slope_at_the_centre_of_a_box(device):
    scene = moved(whole_steps(count=1, image=(1, 1), voxels=(1, 1, 1), density=1), device)
    scene["origins"], scene["directions"] = scene["positions"][None], 0 * scene["directions"]
    got = differentiate(drop_in(fadeexp=1.0), scene, BOXES)
    assert got["opacity"] > 0
    assert not got["positions"].any()


def test_callers_can_filter_their_settings_by_its_variable_names():
    assert mvpraymarch.__code__.co_varnames == tuple(inspect.signature(mvpraymarch).parameters)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algo": 2}, "`algo` must be 0 or 1"),
        ({"algo": 1}, "`warp` is None"),
        ({"stepsize": 0}, "mvpraymarch: `stepsize` must be positive"),
        ({"chlast": False}, r"mvpraymarch: `template` must have shape \[M, K, 4,"),
        ({"primtransf": torch.ones(1, 6, 4, 3)}, "`primtransf` must be"),
    ],
)
def test_mistakes_are_named_as_mvp_names_them(changes, message):
    with pytest.raises(RuntimeError, match=message):
        mvpraymarch(**as_mvp(**whole_steps()) | changes)


def expected_shadow(scene):
    flat = {name: scene[name].flatten(0, 1) for name in ("origins", "directions", "tmin", "tmax")}
    _, _, thickness, inside, z = samples(**scene | flat)
    before = (thickness.flatten(1).cumsum(1) - thickness.flatten(1)).view_as(thickness)
    terms = torch.stack([1 - before, torch.ones_like(before)], -1)
    grids = torch.zeros_like(scene["templates"][..., :2]).requires_grad_()
    # Spreading terms over a grid is the adjoint of looking it up.
    (sums,) = torch.autograd.grad(
        look_up(grids, z), grids, terms * (inside & (before < 1))[..., None]
    )
    return sums[None, ..., :1] / (sums[None, ..., 1:] + 1e-5)


@pytest.mark.parametrize("warp", [None, (2, 3, 2)], ids=["plain", "warped"])
def test_shadows(device, warp):
    scene = whole_steps(count=4, density=9, warp=warp)
    arguments = as_mvp(**moved(scene, device))
    arguments["template"].requires_grad_()
    image, shadow = mvpraymarch(**arguments, with_shadow=True)
    assert image.requires_grad
    assert not shadow.requires_grad
    torch.testing.assert_close(image, mvpraymarch(**arguments))
    torch.testing.assert_close(shadow.cpu(), expected_shadow(scene))

    first = {
        k: arguments[k].movedim(-1, 2) for k in ("template", "warp") if arguments[k] is not None
    }
    _, planar = mvpraymarch(**arguments | first, chlast=False, with_shadow=True)
    torch.testing.assert_close(planar, shadow.movedim(-1, 2))


def test_rays_from_a_size_and_from_a_camera_that_wants_gradients(device):
    viewpos = torch.tensor([[0, 0, -6.0]], device=device, requires_grad=True)
    viewrot = torch.tensor([[[0, 1, 0], [-1, 0, 0], [0, 0, 1.0]]], device=device)
    focal, princpt = torch.tensor([[[1, 4.0]], [[0, 1.0]]], device=device)
    raypos, raydir, tminmax = compute_raydirs(viewpos, viewrot, focal, princpt, (3, 2), 2.0)
    assert raypos.shape == (1, 2, 3, 3)
    assert not raypos.requires_grad
    assert raypos[0, 1, 2].tolist() == [0, 0, -3]
    assert raydir[0, 1, 1].tolist() == pytest.approx([0, 0.5**0.5, 0.5**0.5])
    assert tminmax[0, 1, 0].tolist() == [2, 4]
    assert tminmax[0, 1, 2, 1] < tminmax[0, 1, 2, 0]


def test_the_callers_import_names_resolve():
    program = """import backlit.compat; backlit.compat.install()
from extensions.mvpraymarch.mvpraymarch import mvpraymarch
from dva.mvp.extensions.utils.utils import compute_raydirs
from mvpraymarchlib import raymarch_forward
print(mvpraymarch.__module__, compute_raydirs.__module__, raymarch_forward.__module__)"""
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert modules == ["backlit.compat.mvp"] * 2 + ["backlit.compat.mvpraymarchlib"]


def test_morton_codes(device):
    points = torch.tensor([[[1, 0, 0], [0, 2 / 1024, 5 / 1024], [-1, math.nan, 9]]], device=device)
    codes = torch.empty(1, 3, dtype=torch.int32, device=device)
    assert native.compute_morton(points, codes, 0) == []
    assert codes.tolist() == [[0o4444444444, 0o121, 0o1111111111]]


def radix_tree(codes):
    """The children of each inner node, split by split."""
    keys, children = [code << 32 | i for i, code in enumerate(codes)], {}

    def subtree(first, last, number):
        if first == last:
            return len(codes) - 1 + first
        bit = (keys[first] ^ keys[last]).bit_length() - 1
        split = max(i for i in range(first, last) if not keys[i] >> bit & 1)
        children[number] = [subtree(first, split, split), subtree(split + 1, last, split + 1)]
        return number

    subtree(0, len(codes) - 1, 0)
    return [children[node] for node in range(len(codes) - 1)]


@pytest.mark.parametrize(("count", "distinct"), [(1, 1), (2, 1), (9, 1), (37, 8), (64, 2**30)])
def test_the_tree_and_its_bounds(device, count, distinct):
    codes = torch.randint(distinct, (2, count), dtype=torch.int32).sort().values.to(device)
    children = codes.new_zeros(2, 2 * count - 1, 2)
    parents = codes.new_full((2, 2 * count - 1), -1)
    native.build_tree(codes, children, parents)
    pos, scale = torch.randn(2, 2, count, 3, device=device)
    rot = torch.randn(2, count, 3, 3, device=device)
    ids = torch.rand(2, count).argsort().int().to(device)
    bounds = pos.new_empty(2, 2 * count - 1, 2, 3)
    native.compute_aabb(pos, rot, scale, ids, children, parents, bounds, 0)

    reach = (rot / scale[:, :, None]).abs().sum(-1)
    for n in range(2):
        inner = radix_tree(codes[n].tolist())
        assert children[n].tolist() == inner + [[-j - 1, -j - 2] for j in range(count)]
        parent_of = {child: node for node, pair in enumerate(inner) for child in pair}
        assert parents[n].tolist() == [parent_of.get(node, -1) for node in range(2 * count - 1)]
        leaves = torch.stack([pos[n] - reach[n], pos[n] + reach[n]], 1)[ids[n]]
        torch.testing.assert_close(bounds[n, count - 1 :], leaves)
        pairs = bounds[n, children[n, : count - 1]]
        assert torch.equal(bounds[n, : count - 1, 0], pairs[:, :, 0].amin(1))
        assert torch.equal(bounds[n, : count - 1, 1], pairs[:, :, 1].amax(1))


def test_corrupt_indices_give_nan_bounds(device):
    ones = torch.ones(1, 4, 3, device=device)
    junk = torch.randint(-9, 9, (1, 7, 3), dtype=torch.int32, device=device) * 1000
    bounds = ones.new_zeros(1, 7, 2, 3)
    ids = torch.tensor([[0, 1, 2, 99]], dtype=torch.int32, device=device)
    native.compute_aabb(ones, ones.diag_embed(), ones, ids, junk[..., :2], junk[..., 2], bounds, 0)
    assert bounds[0, :, 0, 0].isnan().tolist() == [True] * 3 + [False] * 3 + [True]


def test_the_native_marches_fill_and_add(device):
    scene = whole_steps(count=5, density=6, warp=(2, 2, 2))
    a = as_mvp(**moved(scene, device, torch.float32))
    leaves = [each.requires_grad_() for each in (*a["primtransf"], a["template"], a["warp"])]
    expected, expected_mean = mvpraymarch(**a, with_shadow=True)
    upstream = torch.randn_like(expected)

    rays = (a["raypos"], a["raydir"], a["stepsize"], a["tminmax"], None, None, None)
    options = (1, False, 512, True, True, 8.0, 8.0, 0, 0.0, 3, 8, 16)
    rgba, raysat = torch.empty_like(upstream), torch.empty_like(a["raypos"])
    assert native.raymarch_forward(*rays, *leaves, rgba, raysat, None, *options) == []
    torch.testing.assert_close(rgba, expected)
    assert torch.equal((raysat == -1).all(-1), rgba[..., 3] < 1)

    shadow = torch.zeros_like(a["template"][..., :2])
    native.raymarch_forward(*rays, *leaves, rgba, None, None, shadow, *options)
    torch.testing.assert_close(shadow[..., :1] / (shadow[..., 1:] + 1e-5), expected_mean)

    totals = [torch.ones_like(leaf) for leaf in leaves]
    pairs = [each for pair in zip(leaves, totals, strict=True) for each in pair]
    native.raymarch_backward(*rays, *pairs, rgba, upstream, raysat, None, *options)
    for total, gradient in zip(
        totals, torch.autograd.grad(expected, leaves, upstream), strict=True
    ):
        torch.testing.assert_close(total, gradient + 1, rtol=1e-4, atol=1e-4)
