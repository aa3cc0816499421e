"""Fixtures that repeat a test on every device and precision, and the switches for CI."""

import os
import signal
from pathlib import Path

import pytest
import torch

from backlit import _core

DEVICES = ["cpu"]
if torch.cuda.is_available() and not _core.why_no_cuda():
    DEVICES.append("cuda")

SHARED = Path(os.environ.get("BACKLIT_SHARED", Path(__file__).parents[2] / "shared"))


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="also run the tests marked `large`")
    parser.addoption("--require-shared", action="store_true", help="fail if ../shared is missing")
    parser.addoption("--require-cuda", action="store_true", help="fail if CUDA cannot be used")


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would the programs that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if config.getoption("--require-cuda") and "cuda" not in DEVICES:
        raise pytest.UsageError(_core.why_no_cuda() or "this PyTorch cannot use CUDA")


def pytest_runtest_setup(item):
    if item.get_closest_marker("large") and not item.config.getoption("--large"):
        pytest.skip("needs --large")
    if item.get_closest_marker("cuda") and "cuda" not in DEVICES:
        pytest.skip("needs a GPU")


@pytest.fixture(params=[pytest.param(d, marks=[pytest.mark.cuda] * (d == "cuda")) for d in DEVICES])
def device(request):
    return torch.device(request.param)


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture(scope="session")
def shared_data(request):
    """The folder of real meshes and captures, which are not part of the project."""
    data = SHARED / "data"
    if not data.is_dir():
        give_up = pytest.fail if request.config.getoption("--require-shared") else pytest.skip
        give_up(f"{data} is missing")
    return data


@pytest.fixture
def deterministic():
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(before)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
