import os

import pytest

from frontends.cases import CASES

# Or JAX would take most of the GPU's memory from the tests that follow.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def case(request):
    return request.param
