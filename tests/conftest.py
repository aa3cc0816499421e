"""Fixtures that repeat a test on every device and precision."""

import pytest
import torch

from backlit import _core

DEVICES = ["cpu"]
if torch.cuda.is_available() and not _core.why_no_cuda():
    DEVICES.append("cuda")


@pytest.fixture(params=DEVICES)
def device(request):
    return torch.device(request.param)


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def deterministic():
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(before)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
