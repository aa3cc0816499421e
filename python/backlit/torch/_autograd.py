"""Links the core's operators into autograd. Every operator goes through `apply`.

Ordinary tensors in eager mode take the short route, straight to the core. Whatever has to see the
call as an op (`torch.compile`, `torch.func`, tensor subclasses) takes it through the dispatcher.
All have the same rule for gradients, `_Adjoint`.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import compress
from typing import Any, NoReturn

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from backlit._operators import OPERATORS, Names, Operator, Options
from backlit.torch import _internals, _launch, _library

_HALF = {torch.float16, torch.bfloat16}
_ORDINARY = (Tensor, torch.nn.Parameter)

_Named = dict[str, Tensor]

#: A call that has run: operator, inputs, options, outputs, and whether it took the short route.
_Call = tuple[Operator, _Named, dict[str, Any], _Named, bool]


def apply(
    name: str, inputs: Mapping[str, Tensor | None], options: Options, wanted: Names = ()
) -> _Named:
    """See `FrontEnd.apply`."""
    operator = OPERATORS[name]
    given = {}
    requires_grad, ordinary = False, True
    for argument, tensor in inputs.items():
        if tensor is None:
            continue
        if type(tensor) not in _ORDINARY:
            ordinary = False
            if not isinstance(tensor, Tensor):
                kind = type(tensor).__name__
                raise TypeError(f"{name}: `{argument}` must be a tensor, but is a {kind}")
        if tensor.dtype in _HALF and argument not in operator.half_precision:
            tensor = tensor.float()
        given[argument] = last = tensor
        requires_grad = requires_grad or tensor.requires_grad

    numbers = operator.numbered(options)
    if not given:
        operator.check(given, numbers, ())
    if _is_watched() or not ordinary or last.is_meta:
        if not operator.differentiable:
            given = {argument: tensor.detach() for argument, tensor in given.items()}
        # Under a transform, `requires_grad` speaks only for the innermost level.
        differentiating = (requires_grad or _internals.is_transforming()) and is_grad_enabled()
        differentiating = differentiating or _internals.is_forward_mode()
        return _library.run(name, given, numbers, operator.outputs_with(wanted, differentiating))

    if not (requires_grad and operator.differentiable and is_grad_enabled()):
        return _launch.run(name, given, numbers, operator.outputs + wanted)
    outputs = _launch.run(name, given, numbers, operator.outputs_with(wanted, True))
    # The outputs are given their history in place.
    _recorder(name)((operator, given, numbers, outputs, True), *given.values())
    return outputs


def varies(tensor: Tensor) -> bool:
    """Whether a derivative by this tensor may be taken, in either mode."""
    return (tensor.requires_grad and is_grad_enabled()) or _internals.is_forward_mode()


def _is_watched() -> bool:
    """Whether a compiler, a transform or a dispatch mode has to see each op."""
    return is_compiling() or _internals.is_intercepting() or _internals.is_tracing()


class _Plan:
    """What an adjoint does with each array. It follows from their names, so calls share it."""

    def __init__(
        self, operator: Operator, inputs: Names, outputs: Names, needed: tuple[bool, ...]
    ) -> None:
        self.operator = operator
        self.entry_point = f"{operator.name}_backward"
        #: The node's results. The other outputs need no history.
        self.results = [name for name in outputs if name in operator.differentiable]
        self.arriving = [f"grad_{name}" for name in self.results]
        self.saved_outputs = [name for name in operator.saved if name in outputs]
        self.saved = (*inputs, *self.saved_outputs)
        #: One for each of the node's arguments, the first of which is the `_Call`.
        self.leaving = ["", *[f"grad_{name}" for name in inputs]]
        varying = compress(inputs, needed[1:])
        self.wanted = tuple(f"grad_{name}" for name in varying if name in operator.differentiable)


_plan = cache(_Plan)


def _remember(ctx: Any, call: _Call, tensors: Sequence[Tensor], needed: tuple[bool, ...]) -> _Plan:
    operator, inputs, options, outputs, is_short = call
    plan = _plan(operator, tuple(inputs), tuple(outputs), needed)
    ctx.state = plan, options, is_short
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors, *map(outputs.get, plan.saved_outputs))
    return plan


class _Adjoint:
    """How an operator is differentiated."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        plan = _remember(ctx, call, tensors, ctx.needs_input_grad)
        if not call[4]:
            ctx.save_for_forward(*tensors, *map(call[3].get, plan.saved_outputs))
        return tuple(map(call[3].__getitem__, plan.results))

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor | None) -> tuple[Tensor | None, ...]:
        plan, options, is_short = ctx.state
        arrays = dict(zip(plan.saved, ctx.saved_tensors))  # noqa: B905, as `strict` is slow
        for i, gradient in enumerate(grad_outputs):
            if gradient is not None:
                arrays[plan.arriving[i]] = gradient
                is_short = is_short and type(gradient) in _ORDINARY
        if not plan.wanted or len(arrays) == len(plan.saved):
            return (None,) * len(plan.leaving)

        route = _launch if is_short and not (is_grad_enabled() or _is_watched()) else _library
        gradients = route.run(plan.entry_point, arrays, options, plan.wanted)
        return tuple(map(gradients.get, plan.leaving))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        plan, options, _ = ctx.state
        operator = plan.operator
        if not operator.has_tangent:
            operator.refuse("forward-mode")
        # The tangents of an outer transform must reach the op, for it to refuse them.
        with _internals.with_tangents():
            primals = [forward_ad.unpack_dual(tensor).primal for tensor in ctx.saved_tensors]
            arrays = dict(zip(plan.saved, primals, strict=True))
            for name, tangent in zip(plan.saved, tangents, strict=False):
                if name in operator.differentiable:
                    missing = tangent is None
                    arrays[f"tangent_{name}"] = (
                        torch.zeros_like(arrays[name]) if missing else tangent
                    )
            wanted = tuple(f"tangent_{name}" for name in plan.results)
            return tuple(_library.run(f"{operator.name}_tangent", arrays, options, wanted).values())


class _NoAdjoint:
    """Ties gradients to all that they depend on, so that differentiating them raises."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        operator, _, _, gradients, _ = call
        ctx.operator = operator
        return tuple(gradients.values())

    @staticmethod
    def backward(ctx: Any, *_: Tensor | None) -> NoReturn:
        _refuse_second_derivatives(ctx.operator)

    jvp = backward


def _refuse_second_derivatives(operator: Operator, *_: Any) -> NoReturn:
    operator.refuse("second")


@cache
def _recorder(name: str) -> Any:
    """Adds a call of the short route to the graph, as a node with the operator's name."""
    function: Any = type(name.title().replace("_", ""), (_Adjoint, torch.autograd.Function), {})
    return function.apply


def _call_of(operator: Operator, arguments: Sequence[Any], results: list[Tensor]) -> _Call:
    arrays, options, names = _library.unpack(*arguments)
    return operator, arrays, options, dict(zip(names, results, strict=True)), False


def _set_up_op(operator: Operator, ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    """`_Adjoint.forward`, for an op. All its outputs are results of the node."""
    call, tensors = _call_of(operator, inputs, output), inputs[0]
    plan = _remember(ctx, call, tensors, (False, *[tensor.requires_grad for tensor in tensors]))
    ctx.varies = [name in plan.results for name in call[3]]
    ctx.mark_non_differentiable(*compress(output, [not varies for varies in ctx.varies]))
    # An empty list counts as one of tensors, and so needs a list for its gradient.
    ctx.others = [[] if isinstance(other, list) and not other else None for other in inputs[1:]]


def _differentiate_op(ctx: Any, grad_outputs: list[Tensor | None]) -> tuple[Any, ...]:
    _, *gradients = _Adjoint.backward(ctx, *compress(grad_outputs, ctx.varies))
    return gradients, *ctx.others


def _transformed_kernel(operator: Operator, rule: type, op: Any, keys: Any, *arguments: Any) -> Any:
    """What `register_autograd` would make, except that `torch.func.grad` refuses that."""
    results = _internals.below_autograd(op, keys, *arguments)
    _internals.record_one_level(rule, _call_of(operator, arguments, results), *arguments[0])
    return results


def _define(operator: Operator) -> None:
    op = _library.define(operator, operator.name, partial(_transformed_kernel, operator, _Adjoint))
    torch.library.register_autograd(
        op, _differentiate_op, setup_context=partial(_set_up_op, operator)
    )
    for suffix in ["backward"] * bool(operator.differentiable) + ["tangent"] * operator.has_tangent:
        kernel = partial(_transformed_kernel, operator, _NoAdjoint)
        derivative = _library.define(operator, f"{operator.name}_{suffix}", kernel)
        torch.library.register_autograd(derivative, partial(_refuse_second_derivatives, operator))


for _operator in OPERATORS.values():
    _define(_operator)
