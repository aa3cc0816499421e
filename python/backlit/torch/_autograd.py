"""Links the core's operators into autograd. Every operator goes through `apply`.

Ordinary tensors in eager mode take the short route, straight to the core. Whatever has to see the
call as an op (`torch.compile`, `torch.func`, tensor subclasses) takes it through the dispatcher.
Both routes have the same rule for gradients, `_Adjoint`.
"""

from collections.abc import Mapping
from functools import cache
from itertools import compress
from typing import Any, NoReturn

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.compiler import is_compiling

from backlit._operators import OPERATORS, Names, Operator, Options
from backlit.torch import _launch, _library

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
    for name, tensor in inputs.items():
        if tensor is None:
            continue
        if type(tensor) not in _ORDINARY:
            ordinary = False
            if not isinstance(tensor, Tensor):
                kind = type(tensor).__name__
                raise TypeError(f"{operator.name}: `{name}` must be a tensor, but is a {kind}")
        if tensor.dtype in _HALF and name not in operator.half_precision:
            tensor = tensor.float()
        given[name] = last = tensor
        requires_grad = requires_grad or tensor.requires_grad

    requires_grad = requires_grad and bool(operator.differentiable)
    numbers = operator.numbered(options)
    if _is_watched() or not ordinary or last.is_meta:
        # Under a transform, `requires_grad` speaks only for the innermost level.
        requires_grad = requires_grad or _are_functorch_transforms_active()
        names = operator.outputs_with(wanted, requires_grad and is_grad_enabled())
        if not operator.differentiable:
            given = {name: tensor.detach() for name, tensor in given.items()}
        return _library.run(operator.name, given, numbers, names)

    differentiating = requires_grad and is_grad_enabled()
    names = operator.outputs_with(wanted, differentiating)
    outputs = _launch.run(operator.name, given, numbers, names)
    if differentiating:
        # The outputs are given their history in place.
        _recorder(operator, _Adjoint)((operator, given, numbers, outputs, True), *given.values())
    return outputs


def _is_watched() -> bool:
    """Whether a compiler, a transform or a dispatch mode has to see each op."""
    return (
        is_compiling()
        or _are_functorch_transforms_active()
        or _len_torch_dispatch_stack() > 0
        or _is_tracing()
        or forward_ad._current_level >= 0
    )


class _Plan:
    """What an adjoint does with each array. It follows from their names, so calls share it."""

    def __init__(
        self,
        operator: Operator,
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        needed: tuple[bool, ...],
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


class _Adjoint:
    """How an operator is differentiated."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        operator, inputs, options, outputs, is_short = call
        plan = _plan(operator, tuple(inputs), tuple(outputs), ctx.needs_input_grad)
        ctx.state = plan, options, is_short
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors, *map(outputs.get, plan.saved_outputs))
        return tuple(map(outputs.__getitem__, plan.results))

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
    def jvp(ctx: Any, *_: Tensor | None) -> NoReturn:
        name = ctx.state[0].operator.name
        raise NotImplementedError(f"{name}: forward-mode derivatives are not implemented")


class _NoAdjoint:
    """Ties gradients to all that they depend on, so that differentiating them raises."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        operator, _, _, gradients, _ = call
        ctx.operation = operator.name
        return tuple(gradients.values())

    @staticmethod
    def backward(ctx: Any, *_: Tensor | None) -> NoReturn:
        raise NotImplementedError(f"{ctx.operation}: second derivatives are not implemented")

    jvp = backward


@cache
def _recorder(operator: Operator, rule: type) -> Any:
    """Adds a call to the graph, as a node with the operator's name.

    Unlike `Function`, this base class has no Python in its `apply`, and works under `torch.func`.
    """
    name = operator.name.title().replace("_", "")
    function: Any = type(name, (rule, _SingleLevelFunction), {})
    return function.apply


def _autograd_kernel(
    operator: Operator, op: Any, keys: Any, tensors: list[Tensor], *rest: Any
) -> list[Tensor]:
    """Records one level of differentiation, as the kernel of a built-in op does.

    `torch.library.register_autograd` would do, except that `torch.func.grad` refuses its result.
    """
    arrays, options, names = _library.unpack(tensors, *rest)
    with torch._C._AutoDispatchBelowAutograd():
        results = op.redispatch(keys & torch._C._after_autograd_keyset, tensors, *rest)
    outputs = dict(zip(names, results, strict=True))
    record = _recorder(operator, _NoAdjoint if op.name().endswith("_backward") else _Adjoint)
    with enable_single_level_autograd_function():
        record((operator, arrays, options, outputs, False), *tensors)
    return list(outputs.values())


for _operator in OPERATORS.values():
    _library.define(_operator, _operator.name, _autograd_kernel)
    if _operator.differentiable:
        _library.define(_operator, f"{_operator.name}_backward", _autograd_kernel)
