"""Links the core's operators into JAX's differentiation. Every operator goes through `apply`."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from backlit._operators import OPERATORS, Names, Operator, Options
from backlit.jax import _forward_mode, _launch

_Named = dict[str, Array]


def apply(name: str, inputs: Mapping[str, Any], options: Options, wanted: Names = ()) -> _Named:
    """See `FrontEnd.apply`."""
    operator = OPERATORS[name]
    given = {
        name: _prepared(operator, name, array)
        for name, array in inputs.items()
        if array is not None
    }
    numbers = operator.numbered(options)
    results = operator.outputs_with(wanted, differentiating=False)

    @jax.custom_vjp
    def call(arrays: _Named) -> _Named:
        return _launch.forward(operator, arrays, numbers, results)

    def forward(primals: dict[str, Any]) -> tuple[_Named, tuple[_Named, dict[str, None]]]:
        arrays = {name: primal.value for name, primal in primals.items()}
        outputs = _launch.forward(operator, arrays, numbers, operator.outputs_with(wanted, True))
        saved = {name: outputs[name] for name in operator.saved if name in outputs}
        # As the keys of a dict, names can be residuals.
        varying = {
            name: None
            for name, primal in primals.items()
            if primal.perturbed and name in operator.differentiable
        }
        return {name: outputs[name] for name in results}, (arrays | saved, varying)

    def backward(
        residuals: tuple[_Named, dict[str, None]], cotangents: _Named
    ) -> tuple[dict[str, Array | None]]:
        arrays, varying = residuals
        arriving = {
            f"grad_{name}": cotangent
            for name, cotangent in cotangents.items()
            if name in operator.differentiable and not isinstance(cotangent, SymbolicZero)
        }
        gradients: dict[str, Array | None] = dict.fromkeys(given)
        if varying and arriving:
            found = _launch.backward(operator, arrays | arriving, numbers, list(varying))
            gradients.update(zip(varying, found, strict=True))
        return (gradients,)

    call.defvjp(forward, backward, symbolic_zeros=True)
    return call(given)


def _prepared(operator: Operator, name: str, given: Any) -> Array:
    if not isinstance(given, (Array, np.ndarray)):
        kind = type(given).__name__
        raise TypeError(f"{operator.name}: `{name}` must be an array, but is a {kind}")
    array = jnp.asarray(given)
    if array.dtype in (jnp.float16, jnp.bfloat16) and name not in operator.half_precision:
        array = array.astype(jnp.float32)
    if name in operator.differentiable:
        return _forward_mode.refuse(array, operator.name)
    return jax.lax.stop_gradient(array)
