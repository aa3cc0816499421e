"""A case on PyTorch's tensors. What it gives in plain eager mode is the standard for all else."""

import torch

import backlit.torch
from frontends import cases


class TorchCase:
    def __init__(self, case, device, n=5, seed=0):
        self.case = case
        reals, indices = case.arrays(n, seed)
        self.reals = {k: torch.tensor(v, device=device).requires_grad_() for k, v in reals.items()}
        self.indices = {k: torch.tensor(v, device=device) for k, v in indices.items()}

    def outputs(self):
        return self.case.outputs(backlit.torch, self.reals, self.indices)

    def loss(self, reals):
        return self.case.loss(backlit.torch, reals, self.indices)

    def detached(self):
        return {name: tensor.detach() for name, tensor in self.reals.items()}

    def gradients(self, loss=None, **options):
        loss = self.loss(self.reals) if loss is None else loss
        gradients = torch.autograd.grad(loss, list(self.reals.values()), **options)
        return dict(zip(self.reals, gradients, strict=True))


def assert_close(actual, expected):
    """For lists or dicts of tensors."""
    assert len(actual) == len(expected)
    for key in expected if isinstance(expected, dict) else range(len(expected)):
        cases.assert_close(actual[key].detach().cpu(), expected[key].detach().cpu())
