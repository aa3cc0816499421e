"""Every operator under JAX's transforms, against PyTorch's results."""

import re
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import backlit
import backlit.torch
from frontends import cases
from frontends.cases import assert_close
from frontends.torch_case import TorchCase

jax = pytest.importorskip("jax")
import backlit.jax as ops  # noqa: E402


@pytest.fixture
def jax_device(device):
    try:
        found = jax.devices(device.type)[0]
    except RuntimeError:
        pytest.skip("JAX has no CUDA plugin")
    with jax.default_device(found):
        yield found


def loss_of(case, indices):
    return lambda reals: case.loss(ops, reals, indices)


def assert_gradients_match_pytorch(gradients, case, device, seed=0):
    for name, expected in TorchCase(case, device, seed=seed).gradients().items():
        assert_close(gradients[name], expected.cpu())


def test_outputs_match_pytorch(case, device, jax_device):
    expected = [output.detach().cpu() for output in TorchCase(case, device).outputs()]
    outputs_of = partial(case.outputs, ops)
    for function in (outputs_of, jax.jit(outputs_of)):
        for output, wanted in zip(function(*case.arrays()), expected, strict=True):
            assert output.devices() == {jax_device}
            assert_close(output, wanted)


def test_gradients_match_pytorch(case, device, jax_device):
    reals, indices = case.arrays()
    loss = loss_of(case, indices)
    for gradient in (jax.grad(loss), jax.jit(jax.grad(jax.checkpoint(loss)))):
        assert_gradients_match_pytorch(gradient(reals), case, device)


def test_vmap_matches_pytorch(case, device, jax_device):
    (first, indices), (second, _) = case.arrays(seed=0), case.arrays(seed=1)
    stacked = {name: np.stack([first[name], second[name]]) for name in first}
    loss = loss_of(case, indices)
    for gradient in (jax.vmap(jax.grad(loss)), jax.grad(lambda x: jax.vmap(loss)(x).sum())):
        gradients = jax.jit(gradient)(stacked)
        for seed in (0, 1):
            element = {name: stack[seed] for name, stack in gradients.items()}
            assert_gradients_match_pytorch(element, case, device, seed)


def test_only_the_gradients_asked_for_are_computed():
    case = cases.CASES[2]
    reals, _ = case.arrays()
    program = jax.make_jaxpr(jax.grad(lambda uv: case.loss(ops, reals | {"uv": uv}, {})))
    assert "grad_uv " in str(program(reals["uv"]))
    assert "grad_texels" not in str(program(reals["uv"]))


def test_a_step_makes_no_round_trip_to_the_host(case, jax_device):
    reals, indices = jax.device_put(case.arrays(), jax_device)
    step = jax.jit(jax.grad(partial(case.loss, ops))).lower(reals, indices)
    targets = set(re.findall(r"custom_call @(\w+)", step.as_text()))
    assert f"backlit_{case.name}_backward" in targets
    assert not any("callback" in target for target in targets)


def test_16_bit_inputs_get_16_bit_gradients(case, jax_device):
    reals, indices = case.arrays()
    narrow = {name: jax.numpy.asarray(array, "bfloat16") for name, array in reals.items()}
    loss, gradients = jax.jit(jax.value_and_grad(loss_of(case, indices)))(narrow)
    wide = {name: array.astype("float32") for name, array in narrow.items()}
    assert loss == pytest.approx(float(loss_of(case, indices)(wide)), rel=2**-8)
    assert {gradient.dtype.name for gradient in gradients.values()} == {"bfloat16"}


def test_higher_derivatives_raise(case):
    reals, indices = case.arrays()
    loss = loss_of(case, indices)
    with pytest.raises(NotImplementedError, match=r"^\w+: second derivatives"):
        jax.grad(lambda x: cases.total(jax.grad(loss)(x).values()))(reals)


def test_forward_mode_agrees_with_reverse_mode_or_raises(case):
    reals, indices = case.arrays()
    loss, tangents = loss_of(case, indices), case.arrays(seed=1)[0]

    def slope(tangents):
        return jax.jvp(loss, [reals], [tangents])[1]

    if not case.has_forward_mode:
        with pytest.raises(NotImplementedError, match=r"^\w+: forward-mode"):
            slope(tangents)
        return
    gradients = jax.grad(loss)(reals)
    terms = np.concatenate([np.ravel(gradients[name] * tangents[name]) for name in reals])
    batch = jax.jit(jax.vmap(slope))(
        {name: np.stack([each, -each]) for name, each in tangents.items()}
    )
    for found in (slope(tangents), batch[0], -batch[1]):
        assert abs(found - terms.sum()) < 1e-5 * abs(terms).sum()


def grad_of_grad(function):
    return jax.grad(lambda x: jax.grad(function)(x).sum())


def jvp(function):
    return lambda x: jax.jvp(function, [x], [x])


@pytest.mark.parametrize(
    ("derivative", "kind"),
    [(jvp, "forward-mode"), (jax.jacfwd, "forward-mode"), (grad_of_grad, "second")],
)
def test_the_operator_without_a_derivative_is_named(derivative, kind):
    picture = np.random.default_rng(0).random((1, 12, 12, 1), np.float32)

    def loss(color):
        return ops.photometric_loss(2 * color, picture)

    for function in (derivative(loss), derivative(jax.jit(loss)), jax.jit(derivative(loss))):
        with pytest.raises(NotImplementedError, match=f"^photometric_loss: {kind} derivatives"):
            function(picture)


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
def test_forward_mode_has_no_derivative_of_its_own(outer):
    texels = np.ones((1, 4, 4, 1), np.float32)
    with pytest.raises(NotImplementedError, match=r"^texture: second derivatives"):
        outer(jax.jacfwd(lambda uv: ops.texture(texels, uv).sum()))(
            texels[:, :1, :2].reshape(1, 1, 1, 2)
        )


def test_forward_mode_passes_an_operator_that_it_does_not_vary():
    reals, _ = cases.CASES[2].arrays()
    lookup = partial(ops.texture, reals["texels"], reals["uv"])
    assert_close(jax.jacfwd(jax.jit(lambda gain: gain * lookup()))(2.0), lookup())


def test_a_bad_argument_is_named_while_tracing():
    draw = jax.jit(partial(ops.rasterize, resolution=(4, 4)))
    with pytest.raises(backlit.ArgumentError, match=r"`triangles` must have shape \[T, 3\]"):
        draw.lower(np.zeros((1, 3, 4), np.float32), np.zeros((1, 4), np.int32))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", False),
        ("--xla_gpu_deterministic_ops", True),
        ("--xla_dump_to='a b' --xla_gpu_exclude_nondeterministic_ops=true", True),
        ("--xla_gpu_deterministic_ops=true --xla_gpu_deterministic_ops=false", False),
    ],
)
def test_xlas_flags_make_sums_deterministic(flags, expected, monkeypatch):
    jax.devices()  # XLA reads its flags once, and should not see these.
    monkeypatch.setenv("XLA_FLAGS", flags)
    program = jax.make_jaxpr(lambda x: ops.build_topology(x))(np.zeros((1, 3), np.int32))
    assert re.search(r"deterministic\W+(True|False)", str(program))[1] == str(expected)


def test_an_empty_mesh_draws_nothing(jax_device):
    def depth(positions):
        return ops.rasterize(positions, np.zeros((0, 3), np.int32), (2, 3)).depth.sum()

    value, gradient = jax.value_and_grad(depth)(np.ones((1, 3, 4), np.float32))
    assert value == 0
    assert not gradient.any()


def test_mips_pass_into_a_jitted_function(jax_device):
    reals, _ = cases.CASES[2].arrays()
    lookup = (reals["texels"], reals["uv"], reals["slopes"])
    color = jax.jit(ops.texture)(*lookup, mips=ops.build_mips(reals["texels"]))
    assert_close(color, ops.texture(*lookup))


def test_the_functions_are_pytorchs():
    def sources(front_end):
        found = {name: getattr(front_end, name) for name in front_end.__all__ if name.islower()}
        return {name: function.__func__ for name, function in found.items()}

    assert ops.__all__ == backlit.torch.__all__
    assert sources(ops) == sources(backlit.torch)


def test_a_tree_passes_into_a_jitted_function(jax_device):
    bounds = np.float32([[[0, 0, 0], [1, 1, 1]], [[2, 2, 2], [3, 3, 3]]])
    bvh = ops.build_bvh(bounds)
    refitted = jax.jit(ops.Bvh.refit)(bvh, bounds + 1)
    np.testing.assert_array_equal(refitted.nodes, ops.build_bvh(bounds + 1).nodes)


def test_the_optax_example_converges(jax_device):
    pytest.importorskip("optax")
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "fit_with_optax.py"))
    losses = example["fit"]()
    assert losses[-1] < losses[0] / 100
