"""Names the operator in the error for forward mode, which JAX's own for a `custom_vjp` does not.

Both modes make tangents. Reverse mode only transposes them, while forward mode evaluates, batches
or compiles them. So an operator's tangents pass through an identity that can only be transposed.
"""

from typing import Any, NoReturn

from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_PRIMAL, _TANGENT = Primitive("backlit_primal"), Primitive("backlit_tangent")


def refuse(array: Array, operation: str) -> Array:
    """The array itself, for reverse mode alone."""
    same: Array = _PRIMAL.bind(array, operation=operation)
    return same


def _identity(value: Any, operation: str) -> Any:
    return value


def _raise(*_: Any, operation: str) -> NoReturn:
    raise NotImplementedError(f"{operation}: forward-mode derivatives are not implemented")


_PRIMAL.def_abstract_eval(_identity)
_PRIMAL.def_impl(_identity)
mlir.register_lowering(_PRIMAL, lambda _, value, operation: [value])
batching.defvectorized(_PRIMAL)
ad.defjvp(_PRIMAL, lambda tangent, _, operation: _TANGENT.bind(tangent, operation=operation))

_TANGENT.def_abstract_eval(_identity)
_TANGENT.def_impl(_raise)
mlir.register_lowering(_TANGENT, _raise)
batching.primitive_batchers[_TANGENT] = _raise
ad.deflinear2(_TANGENT, lambda cotangent, _, operation: [cotangent])
