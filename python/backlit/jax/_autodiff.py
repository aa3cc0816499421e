"""Links the core's operators into JAX's differentiation. Every operator goes through `apply`."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from backlit._operators import OPERATORS, Names, Operator, Options
from backlit.jax import _launch
from backlit.jax._linear import LinearMap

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

    @jax.custom_jvp
    def call(arrays: _Named) -> _Named:
        return _launch.forward(operator, arrays, numbers, results)

    def differentiate(primals: tuple[_Named], tangents: tuple[_Named]) -> tuple[_Named, _Named]:
        (arrays,), (moves,) = primals, tangents
        outputs = _launch.forward(operator, arrays, numbers, operator.outputs_with(wanted, True))
        saved = {name: outputs[name] for name in operator.saved if name in outputs}
        moves = {name: each for name, each in moves.items() if not isinstance(each, SymbolicZero)}
        varying = [name for name in results if name in operator.differentiable]
        inputs, moved = list(arrays), list(moves)

        def jacobian(known: _Named, vectors: list[Array]) -> list[Array]:
            if not operator.has_tangent:
                operator.refuse("forward-mode")
            zeros = {n: jnp.zeros_like(known[n]) for n in inputs if n in operator.differentiable}
            along = zeros | dict(zip(moved, vectors, strict=True))
            return _launch.tangent(operator, known, along, numbers, varying)

        def transpose(known: _Named, cotangents: list[Array | None]) -> list[Array]:
            pairs = zip(varying, cotangents, strict=True)
            arriving = {f"grad_{name}": each for name, each in pairs if each is not None}
            return _launch.backward(operator, known | arriving, numbers, moved)

        changes = {name: _no_tangent(outputs[name]) for name in results if name not in varying}
        linear = LinearMap(operator, jacobian, transpose)
        shapes = [outputs[name] for name in varying]
        changes.update(
            zip(varying, linear(arrays | saved, list(moves.values()), shapes), strict=True)
        )
        return {name: outputs[name] for name in results}, changes

    call.defjvp(differentiate, symbolic_zeros=True)
    return call(given)


def _no_tangent(array: Array) -> Any:
    is_real = jnp.issubdtype(array.dtype, jnp.floating)
    return jnp.zeros_like(array) if is_real else np.zeros(array.shape, jax.dtypes.float0)


def _prepared(operator: Operator, name: str, given: Any) -> Array:
    if not isinstance(given, (Array, np.ndarray)):
        kind = type(given).__name__
        raise TypeError(f"{operator.name}: `{name}` must be an array, but is a {kind}")
    array = jnp.asarray(given)
    if array.dtype in (jnp.float16, jnp.bfloat16) and name not in operator.half_precision:
        array = array.astype(jnp.float32)
    return array if name in operator.differentiable else jax.lax.stop_gradient(array)
