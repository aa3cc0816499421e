"""The fused optimiser against PyTorch's."""

import pytest
import torch
from torch.testing import assert_close

from backlit import ArgumentError
from backlit.fit import Adam

# More than one launch takes, with sizes that end inside a block and inside a thread's four.
SHAPES = [(5, 3), (0, 4), (1,), (), (1027, 2), (7, 5, 3), (4,), (2, 2), (3, 1), (9,)]


def test_it_takes_the_steps_of_pytorchs_adam(device, dtype):
    start = {str(i): torch.randn(s, device=device, dtype=dtype) for i, s in enumerate(SHAPES)}
    rates = {name: 0.01 * (1 + int(name)) for name in start}
    ours = Adam(start, betas=(0.8, 0.99), eps=1e-3)
    theirs = {name: each.clone().requires_grad_() for name, each in start.items()}
    groups = [{"params": [theirs[name]], "lr": rate} for name, rate in rates.items()]
    reference = torch.optim.Adam(groups, betas=(0.8, 0.99), eps=1e-3)
    for step in range(5):
        ours.zero_grad()
        reference.zero_grad()
        for name in list(start)[step % 2 :]:
            ours[name].grad = theirs[name].grad = torch.randn_like(start[name])
        ours.step(rates)
        reference.step()
    assert_close(dict(ours), theirs)


def test_columns_have_rates_of_their_own_and_values_keep_to_limits(device):
    adam = Adam({"x": torch.zeros(401, 7, device=device)})
    adam["x"].grad = torch.ones(7, 401, device=device).T
    scales = torch.tensor([1, 0, 0.5, 3, 0, 0, 0], device=device)
    adam.step({"x": 0.1}, rate_scales={"x": scales}, limits={"x": (-0.2, 1)})
    assert_close(adam["x"], (-0.1 * scales).clamp(min=-0.2).expand(401, 7))
    assert_close(adam.state()["adam.x.mean"], 0.1 * scales.sign().expand(401, 7))


def test_gathered_rows_keep_their_moments_unless_they_are_fresh(device):
    adam = Adam({"x": torch.zeros(2, device=device)})
    adam["x"].grad = torch.tensor([1.0, -1], device=device)
    adam.step({"x": 0.1})
    adam.gather(torch.tensor([1, 1], device=device), torch.tensor([False, True], device=device))
    adam["x"].grad = torch.zeros(2, device=device)
    adam.step({"x": 0.1})
    kept, fresh = adam["x"].tolist()
    assert kept > 0.15
    assert fresh == pytest.approx(0.1)


def test_autograd_notices_a_step_between_its_two_passes():
    adam = Adam({"x": torch.ones(3)})
    loss = adam["x"].square().sum()
    loss.backward(retain_graph=True)
    adam.step({"x": 0.1})
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("rate", "options", "message"),
    [
        (-1, {}, "not negative"),
        (1, {"limits": {"x": (1, 0)}}, "must not exceed"),
        (1, {"rate_scales": {"x": torch.ones(2)}}, r"must have shape \[3\]"),
    ],
)
def test_mistakes_are_named_and_change_nothing(rate, options, message):
    adam = Adam({"x": torch.ones(2, 3)})
    adam["x"].grad = torch.ones(2, 3)
    with pytest.raises(ArgumentError, match=message):
        adam.step({"x": rate}, **options)
    assert (adam["x"] == 1).all()
