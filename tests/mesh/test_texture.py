import itertools

import pytest
import torch

import backlit.torch as bt
from backlit import ArgumentError
from mesh import reference, scenes

FILTERS = ["nearest", "linear", "linear-mipmap-nearest", "linear-mipmap-linear"]
BOUNDARIES = ["wrap", "clamp", "zero", "cube"]


def lookups(boundary, channels=3, textures=2, size=(2, 4, 8)):
    """Small textures, so that many pixels of one image share texels at borders and corners."""
    if boundary == "cube":
        uv = torch.randn(*size, 3).sign() * (0.6 + 0.4 * torch.rand(*size, 3))
        texels = torch.randn(textures, 6, 4, 4, channels)
    else:
        uv = 1.6 * torch.rand(*size, 2) - 0.3
        texels = torch.randn(textures, 6, 8, channels)
    return texels, uv, 0.15 * torch.randn(*size, 2 * uv.shape[-1]), torch.randn(size)


def plain_texture(texels, uv, derivatives, bias, filter, boundary):
    chains = [reference.mip_chain(one) for one in texels]
    colors = [
        reference.sample(
            chains[at[0] % len(chains)], uv[at], derivatives[at], bias[at], filter, boundary
        )
        for at in itertools.product(*map(range, bias.shape))
    ]
    return torch.stack(colors).reshape(*bias.shape, -1)


def compare_with_reference(device, dtype, inputs, filter, boundary):
    ours, plain = scenes.leaves(device, dtype, *inputs), scenes.leaves("cpu", float, *inputs)
    got = bt.texture(*ours[:3], level_bias=ours[3], filter=filter, boundary=boundary)
    want = plain_texture(*plain, filter, boundary)
    scenes.assert_same_function([got], ours, [want], plain, scenes.tolerance_of(dtype) / 10)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("filter", FILTERS)
def test_every_mode_matches_the_reference(device, dtype, filter, boundary):
    """This includes two cases that nvdiffrast gets wrong: texel gradients at the borders of "zero"
    and the corners of "cube", and the corners of a second cube map."""
    compare_with_reference(device, dtype, lookups(boundary), filter, boundary)


@pytest.mark.parametrize("varying", [None, 1, 2, 3])
def test_rows_that_ask_the_same_but_for_one_pixel(device, varying):
    inputs = list(lookups("wrap", size=(2, 2, 9)))
    for i in (1, 2, 3):
        same = inputs[i][:, :, :1].expand_as(inputs[i])
        inputs[i] = torch.cat([same[:, :, 1:], inputs[i][:, :, -1:]], 2) if i == varying else same
    compare_with_reference(device, torch.float32, inputs, "linear-mipmap-linear", "wrap")


@pytest.mark.parametrize("channels", [1, 2, 4, 5, 6, 200])
def test_any_number_of_channels(device, channels):
    inputs = lookups("wrap", channels, textures=1, size=(2, 3, 5))
    compare_with_reference(device, torch.float32, inputs, FILTERS[-1], "wrap")


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_gradients_match_finite_differences(device, boundary):
    def function(texels, uv, derivatives, bias):
        return bt.texture(texels, uv, derivatives, level_bias=bias, boundary=boundary)

    scenes.check_finite_differences(function, scenes.leaves(device, float, *lookups(boundary)))


@pytest.mark.parametrize(
    "shape", [(2, 256, 384), (1, 60, 100), (1, 5, 5), (2, 1, 37), (3, 4, 2), (1, 6, 12, 12)]
)
def test_mip_levels_are_area_weighted_means(device, dtype, shape):
    texels = torch.randn(*shape, 3)
    (ours,), (plain,) = scenes.leaves(device, dtype, texels), scenes.leaves("cpu", float, texels)
    levels = reference.mip_chain(plain)[1:]
    scenes.assert_close(
        bt.build_mips(ours).levels, torch.cat([x.reshape(-1, 3) for x in levels]), 1e-5
    )

    # Built levels send their gradient where autograd sends that of custom ones.
    cube = len(shape) == 4
    uv, bias = torch.randn(shape[0], 16, 16, 2 + cube), len(levels) * torch.rand(shape[0], 16, 16)

    def look_up(texels, mips):
        boundary = "cube" if cube else "wrap"
        return bt.texture(
            texels, uv.to(texels), level_bias=bias.to(texels), mips=mips, boundary=boundary
        )

    got, want = look_up(ours, None), look_up(plain, levels)
    scenes.assert_same_function([got], [ours], [want], [plain], scenes.tolerance_of(dtype))


def test_a_constant_texture_stays_constant(device):
    levels = bt.build_mips(torch.full((1, 75, 125, 1), 0.7, device=device)).levels
    torch.testing.assert_close(levels, torch.full_like(levels, 0.7))


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_half_precision_texels(device, half):
    texels, uv, derivatives, _ = (t.to(device) for t in lookups("wrap", size=(2, 40, 40)))
    (narrow,) = scenes.leaves(device, half, texels)
    (wide,) = scenes.leaves(device, torch.float32, narrow)
    assert torch.equal(bt.texture(narrow, uv), bt.texture(wide, uv))
    got, want = (bt.texture(t, uv, derivatives) for t in (narrow, wide))
    scenes.assert_same_function([got], [narrow], [want], [wide], torch.finfo(half).eps)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("filter", FILTERS)
def test_wild_coordinates_affect_only_their_own_pixels(device, filter, boundary):
    texels, *queries = (t.to(device) for t in lookups(boundary))
    want = bt.texture(texels, *queries[:2], level_bias=queries[2], filter=filter, boundary=boundary)
    wild = torch.tensor([torch.nan, torch.inf, -torch.inf, 3e38, -1e20, 1e-42, 0], device=device)
    for query in queries:
        query[:, 0] = wild[torch.randint(len(wild), query[:, 0].shape)]
    texels.requires_grad_()
    got = bt.texture(texels, *queries[:2], level_bias=queries[2], filter=filter, boundary=boundary)
    got.sum().backward()
    assert torch.equal(got[:, 1:], want[:, 1:])
    assert got.isfinite().all()
    assert texels.grad.isfinite().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"filter": "cubic"}, "`filter` must be one of .* but is 'cubic'"),
        ({"boundary": "mirror"}, "`boundary` must be one of .* but is 'mirror'"),
        ({"boundary": "cube"}, r"`uv` must have shape \[N, H, W, 3\]"),
        ({"texels": torch.zeros(3, 4, 4, 1)}, r"`texels` must have shape \[N or 1, Ht, Wt, C\]"),
        ({"texels": torch.zeros(1, 0, 4, 1)}, "`texels` must have sides from 1"),
        ({"filter": "linear-mipmap-linear", "level_bias": None}, "needs `uv_derivatives` or"),
        ({"mips": [torch.zeros(1, 3, 2, 1)]}, r"level 1 in `mips` must be .*\[1, 2, 2, 1\]"),
        ({"mips": []}, "`mips` must list from 1 to 2 levels"),
        ({"max_level": -1}, "`max_level` must not be negative"),
    ],
)
def test_errors_name_the_argument(change, message):
    good = {"texels": torch.zeros(1, 4, 4, 1), "uv": torch.zeros(2, 3, 3, 2)}
    with pytest.raises(ArgumentError, match=message):
        bt.texture(**{**good, "level_bias": torch.zeros(2, 3, 3), **change})


@pytest.mark.unemulated
def test_many_threads_sum_a_large_gradient_as_one_does():
    """Each thread clears its copy only where it adds, in memory that the call before has used."""
    texels = torch.rand(1, 700, 701, 3, requires_grad=True)
    rows = torch.linspace(0, 1, 400)[:, None, None] + 0.02 * torch.rand(1, 400, 400, 2)
    arriving, threads = torch.randn(1, 400, 400, 3), torch.get_num_threads()
    gradients = []
    try:
        for count, uv in ((6, 1 - rows), (6, rows), (1, rows)):
            torch.set_num_threads(count)
            gradients += torch.autograd.grad(bt.texture(texels, uv), texels, arriving)
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(gradients[1], gradients[2], rtol=0, atol=1e-4)
