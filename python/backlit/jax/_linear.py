"""An operator's Jacobian as a primitive. Forward mode evaluates it, and reverse mode transposes it.

`custom_jvp` alone would want to transpose a foreign call, and `custom_vjp` has no forward mode.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from backlit._operators import Operator

_PRIMITIVE = Primitive("backlit_jacobian")
_PRIMITIVE.multiple_results = True


@dataclass(frozen=True, eq=False)
class LinearMap:
    operator: Operator
    #: Each takes the arrays on which the map depends, by name, and a list of vectors.
    apply: Callable[[dict[str, Array], list[Array]], list[Array]]
    #: A vector that is None is zero.
    transpose: Callable[[dict[str, Array], list[Array | None]], list[Array]]

    def __call__(
        self, known: dict[str, Array], vectors: Sequence[Array], like: Sequence[Any]
    ) -> list[Array]:
        """The results have the shapes and dtypes of `like`."""
        shapes = tuple(jax.core.ShapedArray(each.shape, each.dtype) for each in like)
        results: list[Array] = _PRIMITIVE.bind(
            *known.values(), *vectors, linear=self, names=tuple(known), shapes=shapes
        )
        return results


def _parted(arrays: Sequence[Any], names: tuple[str, ...]) -> tuple[dict[str, Any], list[Any]]:
    return dict(zip(names, arrays, strict=False)), list(arrays[len(names) :])


def _evaluate(*arrays: Array, linear: LinearMap, names: tuple[str, ...], **_: Any) -> list[Array]:
    return linear.apply(*_parted(arrays, names))


def _transpose(
    cotangents: list[Any], *arrays: Any, linear: LinearMap, names: tuple[str, ...], **_: Any
) -> list[Array | None]:
    known, vectors = _parted(arrays, names)
    arriving = [None if isinstance(each, ad.Zero) else each for each in cotangents]
    if all(each is None for each in arriving):
        return [None] * len(arrays)
    pairs = zip(vectors, linear.transpose(known, arriving), strict=True)
    leaving = [each if ad.is_undefined_primal(vector) else None for vector, each in pairs]
    return [*[None] * len(known), *leaving]


def _batch(
    arrays: Sequence[Array],
    axes: Sequence[int | None],
    linear: LinearMap,
    names: tuple[str, ...],
    shapes: Sequence[Any],
) -> tuple[list[Array], list[int]]:
    """A batch of linear maps is one too, if each has vectors of its own."""
    size = next(x.shape[axis] for x, axis in zip(arrays, axes, strict=True) if axis is not None)
    (known, vectors), (known_axes, vector_axes) = _parted(arrays, names), _parted(axes, names)
    vectors = [
        jnp.broadcast_to(each, (size, *each.shape)) if axis is None else jnp.moveaxis(each, axis, 0)
        for each, axis in zip(vectors, vector_axes, strict=True)
    ]
    batched = replace(
        linear,
        apply=jax.vmap(linear.apply, (known_axes, 0)),
        transpose=jax.vmap(linear.transpose, (known_axes, 0)),
    )
    like = [jax.ShapeDtypeStruct((size, *each.shape), each.dtype) for each in shapes]
    return batched(known, vectors, like), [0] * len(shapes)


def _differentiate(*_: Any, linear: LinearMap, **__: Any) -> NoReturn:
    linear.operator.refuse("second")


_PRIMITIVE.def_impl(_evaluate)
_PRIMITIVE.def_abstract_eval(lambda *_, shapes, **__: shapes)
mlir.register_lowering(_PRIMITIVE, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_transposes[_PRIMITIVE] = _transpose
ad.primitive_jvps[_PRIMITIVE] = _differentiate
batching.primitive_batchers[_PRIMITIVE] = _batch
