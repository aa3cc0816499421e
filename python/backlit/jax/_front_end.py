"""The public functions, on JAX's arrays."""

from typing import Any

import jax
from jax import Array

from backlit._operators import bvh
from backlit._operators.functions import Functions
from backlit._operators.texture import Mips
from backlit.jax._autodiff import apply


class JaxFunctions(Functions[Array]):
    library = jax.numpy
    apply = staticmethod(apply)

    def astype(self, array: Array, dtype: Any) -> Array:
        return array.astype(dtype)


FUNCTIONS = JaxFunctions()


@jax.tree_util.register_dataclass
class Bvh(bvh.Bvh[Array]):
    __doc__ = bvh.Bvh.__doc__
    _front_end = FUNCTIONS


# The texture's shape stays static when its levels are passed into a jitted function.
jax.tree_util.register_pytree_node(
    Mips,
    lambda mips: ([mips.levels], mips.shape),
    lambda shape, leaves: Mips(next(iter(leaves)), shape),
)
