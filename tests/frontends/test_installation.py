"""What an installed package promises, whichever way it was built."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import backlit
from backlit import _core


def run_python(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_it_ships_types_that_match_the_module():
    package = Path(backlit.__file__).parent
    assert (package / "py.typed").is_file()
    stub = {}
    exec((package / "_core.pyi").read_text(), stub)
    declared = {*stub, *stub["__annotations__"]}
    assert {name for name in dir(_core) if not name.startswith("_")} <= declared


@pytest.mark.skipif(find_spec("jax") is None, reason="needs JAX")
def test_jax_renders_without_importing_pytorch():
    code = """
import sys, numpy as np, backlit.jax
positions = np.float32([[-1, -1, 0, 1], [3, -1, 0, 1], [-1, 3, 0, 1]])
raster = backlit.jax.rasterize(positions, np.int32([[0, 1, 2]]), (2, 3))
print(raster.mask.sum(), "torch" in sys.modules)
"""
    assert run_python(code) == "6 False"
