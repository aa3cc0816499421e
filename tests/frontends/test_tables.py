"""What the front ends get from an operator's table."""

import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import backlit
import backlit.torch
from backlit._operators import OPERATORS
from backlit.torch import _launch
from backlit.torch._autograd import apply


def lookup(device="cpu"):
    return {name: torch.rand(1, 2, 2, 2, device=device) for name in ("texels", "uv")}


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("inputs", "options", "wanted", "message"),
    [
        ({"bias": (1, 2, 2)}, {}, (), "no array `bias`, only .*level_bias"),
        ({}, {"filtre": 1}, (), "no option `filtre`, only filter"),
        ({}, {}, ("colour",), "no array `colour`"),
    ],
)
def test_an_unknown_name_is_an_error(inputs, options, wanted, message, device):
    inputs = {name: torch.zeros(shape, device=device) for name, shape in inputs.items()}
    with pytest.raises(RuntimeError, match=f"texture has {message}"):
        apply("texture", lookup(device) | inputs, options, wanted)


def test_only_what_has_a_gradient_can_be_asked_for_one():
    arrays = lookup() | {"grad_color": torch.ones(1, 2, 2, 2)}
    with pytest.raises(RuntimeError, match="cannot make `level_bias` or its gradient"):
        _launch.run("texture_backward", arrays, {}, ("grad_level_bias",))
    with pytest.raises(RuntimeError, match="no operator called build_mips_backward"):
        _launch.run("build_mips_backward", arrays, {}, ())


@pytest.mark.parametrize("function", [backlit.torch.build_mips, backlit.torch.build_topology])
def test_what_is_no_tensor_is_named(function):
    with pytest.raises(TypeError, match=r"`\w+` must be a tensor, but is a list"):
        function([[0, 1, 2]])
    with pytest.raises(backlit.ArgumentError, match=r"`\w+` is required, with shape"):
        function(None)


def test_an_integer_option_is_not_rounded():
    points = torch.rand(2, 3)
    with pytest.raises(backlit.ArgumentError, match="`degree` must be a whole number"):
        backlit.torch.shade_ellipsoids(points, torch.rand(2, 4, 3), points, degree=0.5)


def test_limits_are_checked_before_outputs_are_allocated():
    """These images would take petabytes."""
    ranges = torch.zeros(2**16, 2, dtype=torch.int32)
    mesh = torch.zeros(3, 4), torch.zeros(1, 3, dtype=torch.int32)
    with pytest.raises(backlit.ArgumentError, match=f"the limit is {2**31 - 1}"):
        backlit.torch.rasterize(*mesh, (65536, 65536), ranges=ranges)


def test_a_formula_gives_the_same_size_to_numbers_and_to_symbols():
    def draw(depth):
        picture = {"positions": depth.new_zeros(3, 4), "triangles": depth.new_zeros(1, 3).int()}
        picture |= {"raster.depth": depth, "raster.triangle_id": depth.int()}
        picture["topology"] = backlit.torch.build_topology(picture["triangles"])
        found = apply("find_boundaries", picture, {})["boundaries"]
        return depth.new_zeros(found.shape)

    traced = make_fx(draw, tracing_mode="symbolic")(torch.zeros(2, 3, 7))
    for width in (7, 8, 9, 17):
        depth = torch.zeros(2, 3, width)
        assert traced(depth).shape == draw(depth).shape


def test_no_two_operators_have_one_name():
    assert len(backlit._core.describe_operators()) == len(OPERATORS)


@pytest.mark.large
@pytest.mark.skipif(not (find_spec("mypy") and find_spec("jax")), reason="needs mypy and JAX")
def test_editors_see_each_front_ends_own_arrays(tmp_path):
    (tmp_path / "use.py").write_text("""
import jax, torch, backlit.jax as bj, backlit.torch as bt
from typing_extensions import assert_type

def use(t: torch.Tensor, a: jax.Array, plain: bt.Raster) -> None:
    raster = bt.rasterize(t, t, (4, 4))
    assert_type(raster.depth, torch.Tensor)
    assert_type(bj.rasterize(a, a, (4, 4)).depth, jax.Array)
    assert_type(bt.interpolate([t], raster, t, derivatives=True)[0][1], torch.Tensor)
    assert_type(bj.build_bvh(a).refit(a), bj.Bvh)
    bt.texture(a, t)  # type: ignore[arg-type]
    bt.texture(t, t, filter="cubic")  # type: ignore[arg-type]
""")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "use.py"]
    subprocess.run(command, cwd=tmp_path, check=True)
