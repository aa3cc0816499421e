import os

import pytest

from frontends import cases, torch_only

# Or JAX would take most of the GPU's memory from the tests that follow.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(params=cases.CASES, ids=lambda case: case.name)
def case(request):
    return request.param


@pytest.fixture(params=cases.CASES + torch_only.CASES, ids=lambda case: case.name)
def any_case(request):
    return request.param
