"""The public functions, each written once for PyTorch and JAX, and the operators that they call.

An operator takes named arrays and named numbers (its options), and fills named output arrays. Its
table in the core declares them all. A front end only links the call into its framework's
differentiation. The adjoint of operator `f` is the entry point `f_backward`. It takes the same
options, the inputs, the `saved` outputs and `grad_<output>` for each gradient that arrives, and it
fills `grad_<input>` for each gradient that is wanted. In forward mode, `f_tangent` takes
`tangent_<input>` for every differentiable input instead, and fills `tangent_<output>`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, NoReturn

from typing_extensions import TypeVar

from backlit import _core

#: A framework's class of arrays.
A = TypeVar("A", bound=Any, default=Any)
Several = list[A] | tuple[A, ...]

Names = tuple[str, ...]

#: Options by name. A mode is given by its name, and one that is left out has the core's default.
Options = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Operator:
    """What a front end must know of an operator's table."""

    name: str
    #: What messages call it.
    operation: str
    #: The outputs that are always filled, and those that are filled if an adjoint may follow.
    outputs: Names
    residuals: Names
    #: The outputs that the adjoint reads.
    saved: Names
    #: The inputs and outputs that carry gradients.
    differentiable: Names
    #: Whether it has forward mode too.
    has_tangent: bool
    #: The inputs that are read in 16 bits as they are. Any other is widened to float32 first.
    half_precision: Names
    #: The choices of each option that is a mode.
    modes: dict[str, Names]
    #: Whether parts of the outputs, which nothing reads, are left unwritten.
    leaves_gaps: bool

    def outputs_with(self, wanted: Names, differentiating: bool) -> Names:
        """The outputs of a call, given the optional ones that are `wanted`."""
        names = self.outputs + wanted
        for name in self.residuals if differentiating else ():
            if name not in wanted:
                names += (name,)
        return names

    def refuse(self, kind: str) -> NoReturn:
        raise NotImplementedError(f"{self.name}: {kind} derivatives are not implemented")

    def numbered(self, options: Options) -> dict[str, Any]:
        """The options, with the core's numbers for the modes."""
        numbers = dict(options)
        for name, choices in self.modes.items():
            if name in numbers:
                numbers[name] = choice(self.operation, name, numbers[name], choices)
        return numbers

    def check(self, inputs: Mapping[str, Any], options: dict[str, Any], outputs: Names) -> None:
        """Raises what a call on inputs of these shapes and dtypes would raise."""
        _core.check(self.name, self._specs(inputs), options, outputs)

    def output_specs(
        self, inputs: Mapping[str, Any], options: dict[str, Any], outputs: Names
    ) -> dict[str, tuple[tuple[Any, ...], str]]:
        """The shape and dtype of each output. Sizes may be symbolic."""
        return _core.output_specs(self.name, self._specs(inputs), options, outputs)

    def _specs(self, arrays: Mapping[str, Any]) -> dict[str, tuple[tuple[Any, ...], str]]:
        return {
            name: (tuple(array.shape), dtype_name(self.operation, name, array.dtype))
            for name, array in arrays.items()
        }


OPERATORS = {fields["name"]: Operator(**fields) for fields in _core.describe_operators()}


class FrontEnd(Generic[A]):
    """What the public functions need of a framework. They are the methods of its subclasses."""

    #: `torch` or `jax.numpy`, for the functions that the two have in common.
    library: Any

    def apply(
        self, name: str, inputs: Mapping[str, A | None], options: Options, wanted: Names = ()
    ) -> dict[str, A]:
        """Runs an operator on the inputs that are not None, and returns its outputs by name.

        Of the optional outputs, it fills those that are `wanted`.
        """
        raise NotImplementedError

    def astype(self, array: A, dtype: Any) -> A:
        raise NotImplementedError

    def beside(self, array: A | None, other: A) -> A | None:
        """The array on the device of the `other`, where a framework leaves that to its callers."""
        return array

    def is_upright(self, positions: A) -> bool:
        """Whether clip positions are known to have y pointing down, as a `Camera` makes them."""
        return False


def dtype_name(operation: str, argument: str, dtype: Any) -> str:
    """The core's name for a dtype of any framework."""
    name = str(dtype).rpartition(".")[2]
    if name not in _core.DTYPES:
        raise _core.ArgumentError(
            f"{operation}: `{argument}` must be floating point, or int32 or int64 for indices, "
            f"but is {dtype}"
        )
    return name


def choice(operation: str, argument: str, value: str, choices: Names) -> int:
    """The core's number for a mode that is given by name."""
    if value not in choices:
        expected = ", ".join(map(repr, choices))
        message = f"{operation}: `{argument}` must be one of {expected}, but is {value!r}"
        raise _core.ArgumentError(message)
    return choices.index(value)
