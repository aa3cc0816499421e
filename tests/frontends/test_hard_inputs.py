"""No value in any array of any operator leads to a crash, a hang, or harm to the next call."""

import math
from contextlib import suppress

import pytest
import torch

from backlit import ArgumentError
from frontends.torch_case import TorchCase, assert_close

REALS = [math.nan, math.inf, -math.inf, 3e38, -1e19, 1e-45, 0.0]
INDICES = [-1, -(2**31), 2**31 - 1, 0]


def spoiled(tensor, value, share):
    chosen = torch.rand(tensor.shape) < share
    return tensor.detach().masked_fill(chosen.to(tensor.device), value)


def differentiate(call):
    outputs = call.outputs()
    wanted = [each for each in outputs if each.requires_grad]
    ones = [torch.ones_like(each) for each in wanted]
    return outputs, torch.autograd.grad(wanted, list(call.reals.values()), ones, allow_unused=True)


@pytest.mark.parametrize("share", [0.1, 1])
def test_any_value_in_any_array_is_survived(case, device, share):
    call = TorchCase(case, device)
    expected, answered = call.gradients(), 0
    for arrays, values in ((call.reals, REALS), (call.indices, INDICES)):
        for name, clean in arrays.items():
            for value in values:
                arrays[name] = spoiled(clean, value, share).requires_grad_(clean.requires_grad)
                with suppress(ArgumentError):
                    answered += bool(differentiate(call))
            arrays[name] = clean
    assert answered >= len(REALS)
    assert_close(call.gradients(), expected)


def test_the_least_sizes_give_finite_results(case, device):
    for n in (1, 2):
        outputs, gradients = differentiate(TorchCase(case, device, n))
        assert all(each.isfinite().all() for each in gradients if each is not None)
        assert not any(each.isnan().any() for each in outputs)
