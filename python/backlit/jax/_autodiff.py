"""Links the core's operators into JAX's differentiation. Every operator goes through `apply`."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from backlit._operators import Operator, Options
from backlit.jax import _forward_mode, _launch

_Named = dict[str, Array]


def apply(operator: Operator, inputs: Mapping[str, Any], options: Options) -> _Named:
    """Runs an operator on the inputs that are not None, and returns its outputs by name."""
    given = {
        name: _prepared(operator, name, array)
        for name, array in inputs.items()
        if array is not None
    }
    plain = {**options, "differentiating": False}
    differentiating = {**options, "differentiating": True}

    @jax.custom_vjp
    def call(arrays: _Named) -> _Named:
        return _launch.forward(operator, arrays, plain)

    def forward(primals: dict[str, Any]) -> tuple[_Named, tuple[_Named, dict[str, None]]]:
        arrays = {name: primal.value for name, primal in primals.items()}
        outputs = _launch.forward(operator, arrays, differentiating)
        saved = {name: outputs[name] for name in operator.saved if name in outputs}
        # As the keys of a dict, names can be residuals.
        wanted = {
            name: None
            for name, primal in primals.items()
            if primal.perturbed and operator.carries_gradient(name)
        }
        results = {name: outputs[name] for name in operator.outputs(arrays, plain)}
        return results, (arrays | saved, wanted)

    def backward(
        residuals: tuple[_Named, dict[str, None]], cotangents: _Named
    ) -> tuple[dict[str, Array | None]]:
        arrays, wanted = residuals
        arriving = {
            f"grad_{name}": cotangent
            for name, cotangent in cotangents.items()
            if operator.carries_gradient(name) and not isinstance(cotangent, SymbolicZero)
        }
        gradients: dict[str, Array | None] = dict.fromkeys(given)
        if wanted and arriving:
            found = _launch.backward(operator, arrays | arriving, differentiating, list(wanted))
            gradients.update(zip(wanted, found, strict=True))
        return (gradients,)

    call.defvjp(forward, backward, symbolic_zeros=True)
    outputs = call(given)
    return {name: outputs[name] for name in operator.outputs(given, plain)}


def _prepared(operator: Operator, name: str, given: Any) -> Array:
    if not isinstance(given, (Array, np.ndarray)):
        kind = type(given).__name__
        raise TypeError(f"{operator.name}: `{name}` must be an array, but is a {kind}")
    array = jnp.asarray(given)
    if array.dtype in (jnp.float16, jnp.bfloat16) and not operator.reads_half(name):
        array = array.astype(jnp.float32)
    if operator.carries_gradient(name):
        return _forward_mode.refuse(array, operator.name)
    return jax.lax.stop_gradient(array)
