"""What a front end must know of each operator, stated once and free of any framework.

An operator takes named arrays and named numbers (its options), and fills named output arrays. The
core checks them all; a front end only allocates the outputs and links the call into its framework's
differentiation. The adjoint of operator `f` is the entry point `f_backward`. It takes the same
options, the inputs, the `saved` outputs and `grad_<output>` for each gradient that arrives, and it
fills `grad_<input>` for each gradient that is wanted. A list of arrays goes by the names `name.0`,
`name.1` and so on.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from backlit import _core

#: A framework's arrays by name. Rules read only their `shape` and `dtype`.
Arrays = Mapping[str, Any]

#: Options by name. The front end adds "differentiating": whether an adjoint may follow.
Options = dict[str, Any]


class Spec(NamedTuple):
    """An output to allocate. Its dtype is a name such as "int32", or that of one of the inputs."""

    shape: tuple[Any, ...]
    dtype: Any


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    #: The outputs, given the inputs and options. Sizes may be symbolic.
    rule: Callable[[Arrays, Options], dict[str, Spec]]
    #: The inputs and outputs that carry gradients.
    differentiable: tuple[str, ...] = ()
    #: The outputs that the adjoint reads.
    saved: tuple[str, ...] = ()
    #: The inputs that are read in 16 bits as they are. Any other is widened to float32 first.
    half_precision: tuple[str, ...] = ()
    #: Whether parts of the outputs, which nothing reads, are left unwritten.
    leaves_gaps: bool = False

    def outputs(self, inputs: Arrays, options: Options) -> dict[str, Spec]:
        try:
            return self.rule(inputs, options)
        except IndexError:
            self._dry_run(inputs, options)  # An input has too few axes, and the core says which.
            raise

    def check(self, inputs: Arrays, options: Options) -> None:
        """Raises what a call on inputs of these shapes and dtypes would raise."""
        self._dry_run({**inputs, **self.outputs(inputs, options)}, options)

    def _dry_run(self, arrays: Arrays, options: Options) -> None:
        described = {
            name: (tuple(map(int, array.shape)), dtype_code(self.name, name, array.dtype))
            for name, array in arrays.items()
        }
        _core.check(self.name, described, options)

    def carries_gradient(self, name: str) -> bool:
        return name.partition(".")[0] in self.differentiable

    def reads_half(self, name: str) -> bool:
        return name.partition(".")[0] in self.half_precision


#: A front end's way to run an operator on the inputs that are not None.
Apply = Callable[[Operator, Arrays, Options], dict[str, Any]]


def all_operators() -> list[Operator]:
    """Those that the modules of this package define."""
    modules = [
        importlib.import_module(module.name)
        for module in pkgutil.iter_modules(__path__, f"{__name__}.")
    ]
    values = [value for module in modules for value in vars(module).values()]
    return list(dict.fromkeys(value for value in values if isinstance(value, Operator)))


def dtype_code(operation: str, argument: str, dtype: Any) -> int:
    """The core's number for a dtype of any framework."""
    name = str(dtype).rpartition(".")[2]
    if name not in _core.DTYPES:
        raise _core.ArgumentError(
            f"{operation}: `{argument}` must be floating point, or int32 or int64 for indices, "
            f"but is {dtype}"
        )
    return _core.DTYPES[name]


def choice(operation: str, argument: str, value: str, choices: tuple[str, ...]) -> int:
    """The core's number for a mode that is given by name."""
    if value not in choices:
        expected = ", ".join(map(repr, choices))
        message = f"{operation}: `{argument}` must be one of {expected}, but is {value!r}"
        raise _core.ArgumentError(message)
    return choices.index(value)
