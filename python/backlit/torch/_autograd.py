"""Links the core's operators into autograd. Every operator goes through `apply`."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NoReturn

import torch
from torch import Tensor

from backlit._operators import Operator, Options
from backlit.torch import _launch

_HALF = (torch.float16, torch.bfloat16)


def apply(
    operator: Operator, inputs: Mapping[str, Tensor | None], options: Options
) -> dict[str, Tensor]:
    """Runs an operator on the inputs that are not None, and returns its outputs by name."""
    given = {}
    for name, tensor in inputs.items():
        if tensor is None:
            continue
        if not isinstance(tensor, Tensor):
            kind = type(tensor).__name__
            raise TypeError(f"{operator.name}: `{name}` must be a tensor, but is a {kind}")
        if tensor.dtype in _HALF and not operator.reads_half(name):
            tensor = tensor.float()
        given[name] = _launch.dense(tensor)

    differentiating = torch.is_grad_enabled() and any(t.requires_grad for t in given.values())
    options = {**options, "differentiating": differentiating}
    if not differentiating:
        return _launch.forward(operator, given, options)
    call = _Call(operator, tuple(given), options)
    outputs = _function_named(operator.name).apply(call, *given.values())
    return dict(zip(call.outputs, outputs, strict=True))


class _Call:
    """All that the adjoint needs besides tensors."""

    __slots__ = ("inputs", "operator", "options", "outputs", "saved")

    def __init__(self, operator: Operator, inputs: tuple[str, ...], options: Options) -> None:
        self.operator = operator
        self.inputs = inputs
        self.options = options
        self.outputs: tuple[str, ...] = ()
        self.saved: tuple[str, ...] = ()


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        operator = call.operator
        outputs = _launch.forward(
            operator, dict(zip(call.inputs, tensors, strict=True)), call.options
        )
        call.outputs = tuple(outputs)
        call.saved = tuple(name for name in operator.saved if name in outputs)
        ctx.call = call
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors, *(outputs[name] for name in call.saved))
        ctx.mark_non_differentiable(
            *(tensor for name, tensor in outputs.items() if not operator.carries_gradient(name))
        )
        return tuple(outputs.values())

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor | None) -> tuple[Tensor | None, ...]:
        call: _Call = ctx.call
        operator = call.operator
        wanted = [
            name
            for name, needed in zip(call.inputs, ctx.needs_input_grad[1:], strict=True)
            if needed and operator.carries_gradient(name)
        ]
        arriving = {
            f"grad_{name}": gradient
            for name, gradient in zip(call.outputs, grad_outputs, strict=True)
            if gradient is not None
        }
        if not wanted or not arriving:
            return (None,) * (1 + len(call.inputs))

        arrays = dict(zip(call.inputs + call.saved, ctx.saved_tensors, strict=True)) | arriving
        arrays = {name: _launch.dense(tensor) for name, tensor in arrays.items()}
        gradients = _launch.backward(operator, arrays, call.options, wanted)
        if torch.is_grad_enabled():
            gradients = _FirstOrderOnly.apply(operator.name, gradients, *arrays.values())
        by_name = dict(zip(wanted, gradients, strict=True))
        return None, *(by_name.get(name) for name in call.inputs)


class _FirstOrderOnly(torch.autograd.Function):
    """Ties gradients to all that they depend on, so that differentiating them raises."""

    @staticmethod
    def forward(ctx: Any, name: str, gradients: list[Tensor], *_: Tensor) -> tuple[Tensor, ...]:
        ctx.operation = name
        return tuple(gradients)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> NoReturn:
        raise NotImplementedError(f"{ctx.operation}: second derivatives are not implemented")


@cache
def _function_named(name: str) -> type[_Differentiable]:
    """Puts the operator's name on its nodes in graphs, profiles and anomaly reports."""
    return type(name.title().replace("_", ""), (_Differentiable,), {})
