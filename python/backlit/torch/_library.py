"""Each operator and its adjoint as ops of `torch.ops.backlit`, for compilers and transforms.

They all have one signature. `names` lists, in four groups, the names of the arrays, of the integer
options, of the real options and, for an adjoint, of the inputs whose gradients are wanted.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from backlit._operators import Operator, Options
from backlit.torch import _launch

_SIGNATURE = "(Tensor[] arrays, str names, SymInt[] integers, float[] reals) -> Tensor[]"
_LIBRARY = torch.library.Library("backlit", "DEF")


class Request(NamedTuple):
    """An op's arguments, by name."""

    arrays: dict[str, Tensor]
    options: Options
    wanted: list[str]


def pack(
    arrays: Mapping[str, Tensor], options: Options, wanted: Sequence[str] = ()
) -> tuple[list[Tensor], str, list[int], list[float]]:
    integers: Options = {}
    reals: Options = {}
    for name, value in options.items():
        if isinstance(value, (bool, torch.SymBool)):
            integers[name] = 1 if value else 0
        elif isinstance(value, (int, torch.SymInt)):
            integers[name] = value
        else:
            reals[name] = value
    names = ";".join([" ".join(list(group)) for group in (arrays, integers, reals, wanted)])
    return list(arrays.values()), names, list(integers.values()), list(reals.values())


def unpack(arrays: list[Tensor], names: str, integers: list[int], reals: list[float]) -> Request:
    of_arrays, of_integers, of_reals, wanted = (group.split() for group in names.split(";"))
    options = dict(zip(of_integers + of_reals, [*integers, *reals], strict=True))
    return Request(dict(zip(of_arrays, arrays, strict=True)), options, wanted)


def forward(
    operator: Operator, inputs: Mapping[str, Tensor], options: Options
) -> dict[str, Tensor]:
    names = list(operator.outputs(inputs, options))
    outputs = getattr(torch.ops.backlit, operator.name).default(*pack(inputs, options))
    return dict(zip(names, outputs, strict=True))


def backward(
    operator: Operator, arrays: Mapping[str, Tensor], options: Options, wanted: dict[str, str]
) -> dict[str, Tensor]:
    op = getattr(torch.ops.backlit, f"{operator.name}_backward").default
    return dict(zip(wanted, op(*pack(arrays, options, list(wanted.values()))), strict=True))


def define(operator: Operator, name: str, autograd_kernel: Callable[..., list[Tensor]]) -> None:
    """Defines the op `name`, which is the operator or its adjoint."""
    _LIBRARY.define(name + _SIGNATURE, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(torch.ops.backlit, name).default
    _LIBRARY.impl(name, partial(_run, operator), "CompositeExplicitAutograd")
    _LIBRARY.impl(name, partial(autograd_kernel, operator, op), "Autograd", with_keyset=True)
    torch.library.register_fake(op, partial(_allocate, operator), lib=_LIBRARY)
    torch.library.register_vmap(op, partial(_run_in_turn, op), lib=_LIBRARY)


def _run(operator: Operator, *arguments: Any) -> list[Tensor]:
    arrays, options, wanted = unpack(*arguments)
    if wanted:
        results = _launch.backward(operator, arrays, options, _launch.gradients_of(wanted))
    elif operator.leaves_gaps:
        # To a compiler, all of an op's result must follow from its arguments.
        blanks = _launch.placeholders(operator, arrays, options)
        results = {name: blank.zero_() for name, blank in blanks.items()}
        _launch.fill(operator.name, arrays, results, options)
    else:
        results = _launch.forward(operator, arrays, options)
    return list(results.values())


def _allocate(operator: Operator, *arguments: Any) -> list[Tensor]:
    arrays, options, wanted = unpack(*arguments)
    if wanted:
        return [arrays[name].new_empty(arrays[name].shape) for name in wanted]
    return list(_launch.placeholders(operator, arrays, options).values())


def _run_in_turn(
    op: Callable[..., list[Tensor]],
    info: Any,
    in_dims: tuple[Any, ...],
    arrays: list[Tensor],
    *rest: Any,
) -> tuple[list[Tensor], list[int]]:
    """The rule for `vmap`. Each element is a call of its own, and has gradients of its own."""
    axes = list(zip(arrays, in_dims[0], strict=True))
    results = [
        op([array if axis is None else array.select(axis, i) for array, axis in axes], *rest)
        for i in range(info.batch_size)
    ]
    outputs = [torch.stack(elements) for elements in zip(*results, strict=True)]
    return outputs, [0] * len(outputs)
