"""Links the core's operators into autograd. Every operator goes through `apply`.

Ordinary tensors in eager mode take the short route, straight to the core. Whatever has to see the
call as an op (`torch.compile`, `torch.func`, tensor subclasses) takes it through the dispatcher.
Both routes have the same rule for gradients, `_Adjoint`.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import Function, forward_ad
from torch.autograd.function import _SingleLevelFunction

from backlit._operators import Operator, Options, all_operators
from backlit.torch import _launch, _library

_HALF = (torch.float16, torch.bfloat16)
_ORDINARY = (Tensor, torch.nn.Parameter)


def apply(
    operator: Operator, inputs: Mapping[str, Tensor | None], options: Options
) -> dict[str, Tensor]:
    """Runs an operator on the inputs that are not None, and returns its outputs by name."""
    given = {}
    requires_grad = False
    for name, tensor in inputs.items():
        if tensor is None:
            continue
        if not isinstance(tensor, Tensor):
            kind = type(tensor).__name__
            raise TypeError(f"{operator.name}: `{name}` must be a tensor, but is a {kind}")
        if tensor.dtype in _HALF and not operator.reads_half(name):
            tensor = tensor.float()
        given[name] = tensor
        requires_grad = requires_grad or tensor.requires_grad

    requires_grad = requires_grad and bool(operator.differentiable)
    if _needs_dispatcher(given.values()):
        # Under a transform, `requires_grad` speaks only for the innermost level.
        requires_grad = requires_grad or torch._C._are_functorch_transforms_active()
        options = {**options, "differentiating": requires_grad and torch.is_grad_enabled()}
        return _library.forward(operator, given, options)

    given = {name: _launch.dense(tensor) for name, tensor in given.items()}
    options = {**options, "differentiating": requires_grad and torch.is_grad_enabled()}
    if not options["differentiating"]:
        return _launch.forward(operator, given, options)
    call = _Call(operator, given, options, _launch.forward)
    outputs = _function(operator.name, _Adjoint, Function).apply(call, *given.values())
    return dict(zip(call.outputs, outputs, strict=True))


def _needs_dispatcher(tensors: Iterable[Tensor]) -> bool:
    if (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_tracing()
        or forward_ad._current_level >= 0
    ):
        return True
    for tensor in tensors:  # noqa: SIM110 (a generator would take twice as long)
        if type(tensor) not in _ORDINARY or tensor.is_meta:
            return True
    return False


class _Call:
    """All that the adjoint needs besides tensors."""

    __slots__ = ("inputs", "operator", "options", "outputs", "run", "saved")

    def __init__(
        self,
        operator: Operator,
        inputs: Iterable[str],
        options: Options,
        run: Callable[[Operator, dict[str, Tensor], Options], dict[str, Tensor]],
    ) -> None:
        self.operator = operator
        self.inputs = tuple(inputs)
        self.options = options
        self.run = run
        self.outputs: tuple[str, ...] = ()
        self.saved: tuple[str, ...] = ()

    def __call__(self, tensors: Iterable[Tensor]) -> dict[str, Tensor]:
        return self.run(self.operator, dict(zip(self.inputs, tensors, strict=True)), self.options)


class _Adjoint:
    """How an operator is differentiated."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        operator = call.operator
        outputs = call(tensors)
        call.outputs = tuple(outputs)
        call.saved = tuple([name for name in operator.saved if name in outputs])
        ctx.call = call
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors, *[outputs[name] for name in call.saved])
        ctx.mark_non_differentiable(
            *[tensor for name, tensor in outputs.items() if not operator.carries_gradient(name)]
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
            if gradient is not None and operator.carries_gradient(name)
        }
        if not wanted or not arriving:
            return (None,) * (1 + len(call.inputs))

        arrays = dict(zip(call.inputs + call.saved, ctx.saved_tensors, strict=True)) | arriving
        if call.run is _launch.forward and not (
            torch.is_grad_enabled() or _needs_dispatcher(arriving.values())
        ):
            arrays = {name: _launch.dense(tensor) for name, tensor in arrays.items()}
            gradients = _launch.backward(operator, arrays, call.options, wanted)
        else:
            gradients = _library.backward(operator, arrays, call.options, wanted)
        by_name = dict(zip(wanted, gradients, strict=True))
        return None, *map(by_name.get, call.inputs)

    @staticmethod
    def jvp(ctx: Any, *_: Tensor | None) -> NoReturn:
        name = ctx.call.operator.name
        raise NotImplementedError(f"{name}: forward-mode derivatives are not implemented")


class _NoAdjoint:
    """Ties gradients to all that they depend on, so that differentiating them raises."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.operation = call.operator.name
        return tuple(call(tensors).values())

    @staticmethod
    def backward(ctx: Any, *_: Tensor | None) -> NoReturn:
        raise NotImplementedError(f"{ctx.operation}: second derivatives are not implemented")

    jvp = backward


@cache
def _function(name: str, rule: type, base: type) -> Any:
    """Puts the operator's name on its nodes in graphs, profiles and anomaly reports."""
    return type(name.title().replace("_", ""), (rule, base), {})


def _autograd_kernel(
    operator: Operator, op: Any, keys: Any, tensors: list[Tensor], *rest: Any
) -> list[Tensor]:
    """Records one level of differentiation, as the kernel of a built-in op does.

    `torch.library.register_autograd` would do, except that `torch.func.grad` refuses its result.
    """
    arrays, options, wanted = _library.unpack(tensors, *rest)
    reverse_mode, forward_mode = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def run_below(_: Operator, inputs: dict[str, Tensor], options: Options) -> dict[str, Tensor]:
        # A Function turns both modes off, but outer transforms have yet to record this call.
        with (
            torch.set_grad_enabled(reverse_mode),
            forward_ad._set_fwd_grad_enabled(forward_mode),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            results = op.redispatch(
                keys & torch._C._after_autograd_keyset, list(inputs.values()), *rest
            )
        return dict(zip(wanted or operator.outputs(inputs, options), results, strict=True))

    function = _function(operator.name, _NoAdjoint if wanted else _Adjoint, _SingleLevelFunction)
    with enable_single_level_autograd_function():
        return list(function.apply(_Call(operator, arrays, options, run_below), *tensors))


for _operator in all_operators():
    _library.define(_operator, _operator.name, _autograd_kernel)
    if _operator.differentiable:
        _library.define(_operator, f"{_operator.name}_backward", _autograd_kernel)
