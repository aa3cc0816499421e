"""gsplat's strategies, optimizer and relocation."""

import math
from decimal import Decimal, localcontext

import pytest
import torch

from backlit import ArgumentError
from backlit.compat.gsplat import DefaultStrategy, MCMCStrategy, SelectiveAdam
from backlit.compat.gsplat.relocation import compute_relocation
from backlit.compat.gsplat.strategy import ops
from gaussians import reference

WIDTH, HEIGHT = 40, 20


def model(device, scales, opacities, container=torch.nn.ParameterDict):
    """Gaussians that carry their first index as a frozen `label`, after one step of Adam."""
    scales, opacities = torch.as_tensor(scales), torch.as_tensor(opacities)
    count = len(opacities)
    values = {
        "means": torch.randn(count, 3),
        "scales": scales.log().reshape(count, -1).expand(count, 3).clone(),
        "quats": torch.randn(count, 4),
        "opacities": opacities.logit(),
        "label": torch.arange(float(count)),
    }
    params = container(
        {k: torch.nn.Parameter(v.to(device), requires_grad=k != "label") for k, v in values.items()}
    )
    optimizers = {k: torch.optim.Adam([params[k]], lr=0) for k in values if k != "label"}
    for name, optimizer in optimizers.items():
        params[name].grad = torch.ones_like(params[name])
        optimizer.step()
    return params, optimizers


def has_moments(params, optimizers):
    """For each Gaussian; it also checks that the optimizers hold the present parameters alone."""
    found = []
    for name, optimizer in optimizers.items():
        (parameter,) = optimizer.param_groups[0]["params"]
        assert parameter is params[name]
        assert len(optimizer.state) == 1
        for key in ("exp_avg", "exp_avg_sq"):
            assert optimizer.state[parameter][key].shape == parameter.shape
            found.append(optimizer.state[parameter][key].reshape(len(parameter), -1).all(1))
    assert all(torch.equal(each, found[0]) for each in found)
    return found[0].tolist()


def meta(device, scores, radii=1, packed=False, attribute="grad"):
    """What `rasterization` leaves after a backward pass, for `scores` [C, N]; NaN is culled."""
    scores = torch.tensor(scores, device=device)
    seen = ~scores.isnan()
    per_pixel = torch.tensor([0.6 / WIDTH, 0.8 / HEIGHT], device=device) * 2 / len(scores)
    gradients = scores[..., None] * per_pixel
    radii = (seen * torch.tensor(radii, device=device)).int()[..., None].expand(-1, -1, 2)
    if packed:
        gradients, radii = gradients[seen], radii[seen]
    means2d = torch.zeros_like(gradients, requires_grad=True)
    setattr(means2d, attribute, gradients)
    return {
        "means2d": means2d,
        "radii": radii,
        "gaussian_ids": seen.nonzero()[:, 1] if packed else None,
        "width": WIDTH,
        "height": HEIGHT,
        "n_cameras": len(scores),
    }


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("absgrad", [False, True])
def test_the_score_is_summed_over_the_views_that_see_a_gaussian(device, packed, absgrad):
    params, optimizers = model(device, [0.1] * 3, [0.5] * 3)
    strategy = DefaultStrategy(absgrad=absgrad)
    state = strategy.initialize_state()
    scores = [[1.0, math.nan, math.nan], [2.0, 5.0, math.nan]]
    info = meta(device, scores, packed=packed, attribute="absgrad" if absgrad else "grad")
    for step in range(2):
        strategy.step_post_backward(params, optimizers, state, step, info, packed=packed)
    assert state["grad2d"].tolist() == pytest.approx([6, 10, 0])
    assert state["count"].tolist() == [4, 2, 0]


@pytest.mark.parametrize("container", [dict, torch.nn.ParameterDict])
def test_small_ones_are_cloned_large_ones_split_and_faint_ones_pruned(device, container):
    params, optimizers = model(device, [0.01, 0.01, 0.05, 0.01], [0.5, 0.5, 0.5, 0.004], container)
    means = params["means"].detach().clone()
    strategy = DefaultStrategy()
    strategy.check_sanity(params, optimizers)
    state = strategy.initialize_state(scene_scale=2)
    info = meta(device, [[1.9e-4, 2.1e-4, 2.1e-4, 0]])
    strategy.step_post_backward(params, optimizers, state, 600, info)

    assert params["label"].tolist() == [0, 1, 1, 2, 2]
    assert not params["label"].requires_grad
    assert has_moments(params, optimizers) == [True, True, False, False, False]
    assert torch.equal(params["means"][:3], means[[0, 1, 1]])
    assert params["scales"].exp()[:, 0].tolist() == pytest.approx([0.01] * 3 + [0.05 / 1.6] * 2)
    assert state["grad2d"].tolist() == state["count"].tolist() == [0] * 5


@pytest.mark.parametrize(
    ("step", "options", "labels"),
    [
        (500, {}, [0, 1, 2]),
        (601, {}, [0, 1, 2]),
        (600, {}, [0, 1, 2, 0]),
        (3100, {}, [0, 2, 0]),
        (3100, {"pause_refine_after_reset": 101}, [0, 1, 2]),
        (15_000, {}, [0, 1, 2]),
        (600, {"refine_scale2d_stop_iter": 601}, [0, 1, 0, 2, 2]),
        (600, {"refine_scale2d_stop_iter": 600}, [0, 1, 2, 0]),
        (3100, {"refine_scale2d_stop_iter": 4000}, [0, 0]),
    ],
)
def test_the_schedule(device, step, options, labels):
    """The first has a large gradient, the second is huge, and the third is huge on the screen."""
    params, optimizers = model(device, [0.001, 0.2, 0.001], [0.5] * 3)
    strategy = DefaultStrategy(**options)
    info = meta(device, [[1.0, 0, 0]], radii=[1, 1, 7])
    strategy.step_post_backward(params, optimizers, strategy.initialize_state(), step, info)
    assert params["label"].tolist() == labels


@pytest.mark.parametrize(("step", "is_reset"), [(0, False), (2999, False), (3000, True)])
def test_opacities_are_reset(device, step, is_reset):
    params, optimizers = model(device, [0.01] * 2, [0.9, 0.007])
    strategy = DefaultStrategy()
    info = meta(device, [[0.0, 0]])
    strategy.step_post_backward(params, optimizers, strategy.initialize_state(), step, info)
    expected = [0.01 if is_reset else 0.9, 0.007]
    assert params["opacities"].sigmoid().tolist() == pytest.approx(expected, rel=1e-5)
    assert optimizers["opacities"].state[params["opacities"]]["exp_avg"].any() != is_reset
    assert optimizers["means"].state[params["means"]]["exp_avg"].all()


def identical(device, count, opacity):
    """Copies of one long Gaussian at the origin, and its covariance."""
    scales, quat = torch.tensor([[1.0, 0.5, 0.2]]), torch.randn(1, 4)
    params, optimizers = model(device, scales.expand(count, 3), [opacity] * count)
    with torch.no_grad():
        params["means"].zero_()
        params["quats"].copy_(quat)
    return params, optimizers, reference.covariances_of(scales, quat)[0]


def test_halves_are_samples_of_their_parent_and_may_share_its_opacity(device):
    params, optimizers, covariance = identical(device, 20_000, 0.75)
    ops.split(params, optimizers, {}, torch.ones(20_000, dtype=torch.bool, device=device), True)
    torch.testing.assert_close(params["means"].T.cov().cpu(), covariance, atol=0.03, rtol=0)
    torch.testing.assert_close(params["opacities"].sigmoid().cpu(), torch.full((40_000,), 0.5))


def test_mistakes_in_the_set_up_are_named(device):
    params, optimizers = model(device, [0.1], [0.5])
    with pytest.raises(AssertionError, match="the optimizers are"):
        MCMCStrategy().check_sanity(params, {"means": optimizers["means"]})
    with pytest.raises(AssertionError, match="lack scales, quats, opacities"):
        DefaultStrategy().check_sanity({"means": params["means"]}, {"means": optimizers["means"]})
    strategy = DefaultStrategy(absgrad=True)
    state, info = strategy.initialize_state(), meta(device, [[1.0]])
    with pytest.raises(RuntimeError, match="absgrad=True"):
        strategy.step_post_backward(params, optimizers, state, 0, info)


def by_binomials(opacity, copies):
    """The paper's equation as it stands, with digits enough for its cancellation."""
    with localcontext() as context:
        context.prec = 60
        each = 1 - (1 - Decimal(opacity)) ** (1 / Decimal(copies))
        terms = (
            math.comb(i, k) * (-1) ** k * each ** (k + 1) / Decimal(k + 1).sqrt()
            for i in range(copies)
            for k in range(i + 1)
        )
        return [float(each), float(Decimal(opacity) / sum(terms))]


@pytest.mark.parametrize("opacity", [1e-9, 0.005, 0.5, 0.999999, 1.0])
def test_relocation_follows_the_paper(device, opacity):
    ratios = torch.tensor([0, 1, 2, 7, 51, 400], device=device)
    opacities = torch.full((6,), opacity, dtype=torch.float64, device=device)
    binoms = MCMCStrategy().initialize_state()["binoms"]
    each, scales = compute_relocation(opacities, opacities.new_full((6, 3), 2), ratios, binoms)
    expected = opacities.new_tensor([by_binomials(opacity, n) for n in (1, 1, 2, 7, 51, 51)])
    torch.testing.assert_close(
        torch.stack([each, scales[:, 1] / 2], 1), expected, rtol=1e-9, atol=0
    )


def test_dead_gaussians_join_live_ones_in_proportion_to_opacity(device):
    live = [0.2, 0.6] * 1000
    params, optimizers = model(device, [0.1] * 4000, live + [0.001] * 2000)
    strategy = MCMCStrategy(cap_max=4000)
    strategy.step_post_backward(params, optimizers, strategy.initialize_state(), 600, {}, lr=0)

    labels = params["label"].long()
    assert labels[:2000].tolist() == list(range(2000))
    assert float((labels[2000:] % 2).float().mean()) == pytest.approx(0.75, abs=0.04)
    assert torch.equal(params["means"], params["means"][labels])
    clear = torch.ones(2000, device=device).scatter_reduce(
        0, labels, 1 - params["opacities"].detach().sigmoid(), "prod"
    )
    assert (1 - clear).tolist() == pytest.approx(live, rel=1e-4)
    assert has_moments(params, optimizers) == (labels.bincount() == 1).tolist() + [True] * 2000


def test_the_count_grows_by_a_twentieth_up_to_the_cap(device):
    params, optimizers = model(device, [0.1] * 100, [0.5] * 100)
    strategy, counts = MCMCStrategy(cap_max=112), []
    state = strategy.initialize_state()
    for step in (500, 600, 650, 700, 800, 900):
        strategy.step_post_backward(params, optimizers, state, step, {}, lr=0)
        counts.append(len(params["means"]))
    assert counts == [100, 105, 105, 110, 112, 112]
    assert has_moments(params, optimizers) == [True] * 100 + [False] * 12


def test_a_fit_in_which_all_have_died_goes_on(device):
    params, optimizers = model(device, [0.1] * 40, [0.0] * 40)
    strategy = MCMCStrategy()
    strategy.step_post_backward(params, optimizers, strategy.initialize_state(), 600, {}, lr=1e-6)
    assert len(params["means"]) == 42
    assert params["means"].isfinite().all()
    assert params["scales"].isfinite().all()


@pytest.mark.parametrize(("opacity", "gate"), [(0.005, 0.5), (0.5, 0)])
def test_noise_follows_the_covariance_and_spares_the_opaque(device, opacity, gate):
    params, optimizers, covariance = identical(device, 40_000, opacity)
    strategy = MCMCStrategy(noise_lr=20)
    strategy.step_post_backward(params, optimizers, strategy.initialize_state(), 1, {}, lr=0.1)
    expected = (2 * gate) ** 2 * covariance @ covariance
    torch.testing.assert_close(params["means"].T.cov().cpu(), expected, atol=0.03, rtol=0)


def test_selective_adam_moves_visible_rows_without_bias_correction(device):
    parameter = torch.nn.Parameter(torch.zeros(2, 1, 3, device=device))
    optimizer = SelectiveAdam([{"params": parameter, "lr": 0.1}], eps=1e-15, betas=(0.9, 0.99))
    for visibility, second in (([1.0, 0.0], math.nan), ([True, True], -3.0)):
        parameter.grad = parameter.new_tensor([2.0, second]).view(2, 1, 1).repeat(1, 1, 3)
        optimizer.step(torch.tensor(visibility, device=device))
    twice = -0.1 * (1 + 0.19 / math.sqrt(0.0199))
    assert parameter[:, 0, 2].tolist() == pytest.approx([twice, 0.1], rel=1e-5)
    with pytest.raises(ArgumentError, match="`visibility` has 3 entries"):
        optimizer.step(torch.ones(3, device=device))
