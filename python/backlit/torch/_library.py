"""Each pass of each operator as ops of `torch.ops.backlit`, for compilers and transforms.

They all have one signature. `names` lists, in four groups, the names of the arrays, of the integer
options, of the real options and of the outputs to make. Each has an overload, `transformed`,
that differs only in its kernel for autograd, and is taken under `torch.func` and in forward mode.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from backlit._operators import Names, Operator, Options
from backlit.torch import _internals, _launch

_SIGNATURE = "(Tensor[] arrays, str names, SymInt[] integers, float[] reals) -> Tensor[]"
_LIBRARY = torch.library.Library("backlit", "DEF")


class Request(NamedTuple):
    """An op's arguments, by name."""

    arrays: dict[str, Tensor]
    options: dict[str, Any]
    outputs: Names


def pack(
    arrays: Mapping[str, Tensor], options: Options, outputs: Names
) -> tuple[list[Tensor], str, list[int], list[float]]:
    integers: dict[str, Any] = {}
    reals: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, (bool, torch.SymBool)):
            integers[name] = 1 if value else 0
        elif isinstance(value, (int, torch.SymInt)):
            integers[name] = value
        else:
            reals[name] = value
    names = ";".join([" ".join(list(group)) for group in (arrays, integers, reals, outputs)])
    return list(arrays.values()), names, list(integers.values()), list(reals.values())


def unpack(arrays: list[Tensor], names: str, integers: list[int], reals: list[float]) -> Request:
    of_arrays, of_integers, of_reals, outputs = (group.split() for group in names.split(";"))
    options = dict(zip(of_integers + of_reals, [*integers, *reals], strict=True))
    return Request(dict(zip(of_arrays, arrays, strict=True)), options, tuple(outputs))


def run(
    entry_point: str, tensors: dict[str, Tensor], options: dict[str, Any], outputs: Names
) -> dict[str, Tensor]:
    """As `_launch.run`, but through the dispatcher."""
    op = getattr(torch.ops.backlit, entry_point)
    # The default overload would drop tangents without a word.
    if _internals.is_transforming() or any(map(_has_tangent, tensors.values())):
        results = op.transformed(*pack(tensors, options, outputs))
    else:
        results = op.default(*pack(tensors, options, outputs))
    return dict(zip(outputs, results, strict=True))


def _has_tangent(tensor: Tensor) -> bool:
    return forward_ad.unpack_dual(tensor).tangent is not None


def define(operator: Operator, name: str, transformed_kernel: Callable[..., list[Tensor]]) -> Any:
    """Defines the op `name`, one of the operator's passes, and returns its default overload."""
    for overload in (name, f"{name}.transformed"):
        _LIBRARY.define(overload + _SIGNATURE, tags=(torch.Tag.pt2_compliant_tag,))
        _LIBRARY.impl(overload, partial(_run, operator, name), "CompositeExplicitAutograd")
        fake = partial(_allocate, operator, name)
        torch.library.register_fake(f"backlit::{overload}", fake, lib=_LIBRARY)
    op = getattr(torch.ops.backlit, name)
    _LIBRARY.impl(
        op.transformed, partial(transformed_kernel, op.transformed), "Autograd", with_keyset=True
    )
    torch.library.register_vmap(op.transformed, partial(_run_in_turn, op.transformed), lib=_LIBRARY)
    return op.default


def _run(operator: Operator, entry_point: str, *arguments: Any) -> list[Tensor]:
    arrays, options, outputs = unpack(*arguments)
    if not (operator.leaves_gaps and entry_point == operator.name):
        return list(_launch.run(entry_point, arrays, options, outputs).values())
    # To a compiler, all of an op's result must follow from its arguments.
    blanks = _launch.placeholders(operator, arrays, options, outputs)
    _launch.fill(entry_point, arrays, options, {name: x.zero_() for name, x in blanks.items()})
    return list(blanks.values())


def _allocate(operator: Operator, entry_point: str, *arguments: Any) -> list[Tensor]:
    arrays, options, outputs = unpack(*arguments)
    if entry_point == operator.name:
        return list(_launch.placeholders(operator, arrays, options, outputs).values())
    if entry_point.endswith("_tangent"):
        inputs = {name: x for name, x in arrays.items() if not name.startswith("tangent_")}
        results = tuple(name.removeprefix("tangent_") for name in outputs)
        return list(_launch.placeholders(operator, inputs, options, results).values())
    values = [arrays[name.removeprefix("grad_")] for name in outputs]
    return [value.new_empty(value.shape) for value in values]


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
