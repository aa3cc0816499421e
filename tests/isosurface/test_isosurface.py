import math

import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

from backlit import ArgumentError
from backlit.torch import isosurface, rasterize
from surfaces import assert_closed_manifold, euler_number, volume


def nodes(*sides, device="cpu", dtype=torch.float32):
    axes = [torch.arange(side, device=device, dtype=dtype) for side in sides]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)


def test_a_ball_has_its_radius_and_faces_outwards(device, dtype):
    center = torch.tensor([14.3, 15.1, 30.6], device=device, dtype=dtype)
    distances = (nodes(30, 31, 47, device=device, dtype=dtype) - center).norm(dim=-1)
    vertices, triangles, counts = isosurface(distances, 12)
    assert counts.tolist() == [len(vertices), len(triangles)]
    assert_closed_manifold(vertices, triangles)
    assert euler_number(triangles) == 2
    # A mean of points on a sphere, within a cell of each other, is at most 3 / (8 r) inside it.
    assert ((vertices - center).norm(dim=-1) - 12).abs().max() < 0.04
    assert volume(vertices, triangles).item() == pytest.approx(4 / 3 * math.pi * 12**3, rel=0.01)


def test_every_pair_of_cells_gives_a_closed_manifold(device):
    signs = (torch.arange(4096)[:, None] >> torch.arange(12) & 1).view(4096, 3, 2, 2)
    apart = torch.nn.functional.pad(signs, (0, 0, 0, 0, 0, 1)).flatten(0, 1)
    for axis in range(3):
        vertices, triangles, _ = isosurface(0.5 - apart.movedim(0, axis).to(device))
        assert_closed_manifold(vertices, triangles)
        assert volume(vertices, triangles) > 0


@pytest.mark.parametrize("sides", [(7, 8, 31), (5, 6, 32), (6, 5, 65), (1, 1, 1), (9, 1, 9)])
@pytest.mark.parametrize("level", [0, 0.6])
def test_noise_gives_a_quad_for_each_crossed_edge(device, sides, level):
    values = torch.randn(sides)
    values[0, 0, 0] = -1
    vertices, triangles, _ = isosurface(values.to(device), level)
    assert_closed_manifold(vertices, triangles)
    inside = torch.nn.functional.pad((values < level).int(), (1,) * 6)
    assert len(triangles) == 2 * sum(inside.diff(dim=axis).abs().sum() for axis in range(3))
    on_cpu = isosurface(values, level)
    assert_close((vertices.cpu(), triangles.cpu()), on_cpu[:2])


def test_a_solid_is_capped_at_the_sides_of_the_grid(device):
    heights = nodes(5, 7, 6, device=device)[..., 2]
    assert volume(*isosurface(heights, 9)[:2]).item() == pytest.approx(4 * 6 * 5)
    assert isosurface(heights, 2.25).vertices[:, 2].max() == 2.25


def test_offsets_move_the_nodes(device):
    values, grid = torch.randn(4, 5, 6, device=device), nodes(4, 5, 6, device=device)
    shear = 0.1 * torch.randn(3, 3, device=device)
    plain = isosurface(values).vertices
    assert_close(isosurface(values, offsets=grid @ shear + 3).vertices, plain + plain @ shear + 3)


def test_gradients_agree_with_finite_differences(device):
    values = torch.randn(3, 4, 3, dtype=torch.float64, device=device, requires_grad=True)
    offsets = (0.2 * torch.randn(3, 4, 3, 3).to(values)).requires_grad_()
    assert gradcheck(
        lambda v, o: isosurface(v, 0.1, offsets=o).vertices, (values, offsets), nondet_tol=1e-12
    )


def test_deterministic_gradients_have_the_same_bits_every_time(device, deterministic):
    values = torch.randn(12, 12, 40, device=device, requires_grad=True)
    first, second = (
        torch.autograd.grad(isosurface(values).vertices.sin().sum(), values)[0] for _ in range(2)
    )
    assert first.any()
    assert torch.equal(first, second)


@pytest.mark.parametrize("sides", [(4, 4, 4), (0, 3, 3), (3, 3, 0)])
def test_an_empty_surface_is_valid(device, sides):
    values = torch.ones(sides, device=device, requires_grad=True)
    vertices, triangles, counts = isosurface(values)
    assert (vertices.shape, triangles.shape, counts.tolist()) == ((0, 3), (0, 3), [0, 0])
    vertices.sum().backward()
    assert_close(values.grad, torch.zeros_like(values))


def test_values_that_are_not_finite_or_on_the_level_leave_all_finite(device):
    choices = torch.tensor([math.nan, math.inf, -math.inf, 0, -1, 1, 3e38, -3e38, -1e-45])
    values = choices[torch.randint(len(choices), (8, 8, 8))].to(device).requires_grad_()
    vertices, triangles, _ = isosurface(values)
    assert_closed_manifold(vertices, triangles)
    assert 0 <= vertices.min() <= vertices.max() <= 7
    vertices.sum().backward()
    assert values.grad.isfinite().all()


def test_spare_capacity_draws_nothing_and_too_little_is_plain_to_see(device):
    values = torch.randn(4, 4, 4, device=device)
    vertices, triangles, counts = isosurface(values)
    v, t = counts.tolist()

    def picture(vertices, triangles):
        positions = torch.nn.functional.pad(vertices / 2 - 0.75, (0, 1), value=1.0)
        return rasterize(positions[None], triangles, (16, 16)).depth

    roomy = isosurface(values, capacity=(v + 3, t + 5))
    assert_close((roomy.vertices[:v], roomy.triangles[:t]), (vertices, triangles), rtol=0, atol=0)
    assert_close(picture(*roomy[:2]), picture(vertices, triangles))
    for capacity in ((v - 1, t), (v, t - 1)):
        tight = isosurface(values, capacity=capacity)
        assert tight.counts.tolist() == [v, t]
        assert tight.vertices.isnan().all()
        assert not tight.triangles.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": torch.zeros(4, 4)}, "`values`"),
        ({"offsets": torch.zeros(4, 4, 3, 3)}, "`offsets`"),
        ({"level": math.nan}, "`level`"),
        ({"capacity": (-1, 4)}, "capacity`"),
        ({"capacity": 100}, "`capacity`"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ArgumentError, match=f"isosurface: .*{message}"):
        isosurface(**{"values": torch.zeros(4, 4, 4)} | arguments)


def test_jax_differentiates_without_a_capacity_and_asks_for_one_to_compile():
    jax = pytest.importorskip("jax")
    import backlit.jax

    def size(values):
        return (backlit.jax.isosurface(values).vertices ** 2).sum()

    values = torch.randn(4, 4, 4, requires_grad=True)
    isosurface(values).vertices.square().sum().backward()
    array = jax.numpy.asarray(values.detach().numpy())
    assert_close(torch.tensor(jax.grad(size)(array).tolist()), values.grad, rtol=1e-4, atol=1e-4)
    with pytest.raises(ArgumentError, match="capacity"):
        jax.jit(size)(array)
