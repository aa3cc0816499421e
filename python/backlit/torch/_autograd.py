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

from backlit._operators import Operator, Options, all_operators
from backlit.torch import _launch, _library

_HALF = {torch.float16, torch.bfloat16}
_ORDINARY = (Tensor, torch.nn.Parameter)

_Named = dict[str, Tensor]

#: A call that has run: operator, inputs, options, outputs, and whether it took the short route.
_Call = tuple[Operator, _Named, Options, _Named, bool]


def apply(operator: Operator, inputs: Mapping[str, Tensor | None], options: Options) -> _Named:
    """Runs an operator on the inputs that are not None, and returns its outputs by name."""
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
        if tensor.dtype in _HALF and not operator.reads_half(name):
            tensor = tensor.float()
        given[name] = last = tensor
        requires_grad = requires_grad or tensor.requires_grad

    requires_grad = requires_grad and bool(operator.differentiable)
    if _is_watched() or not ordinary or last.is_meta:
        # Under a transform, `requires_grad` speaks only for the innermost level.
        requires_grad = requires_grad or _are_functorch_transforms_active()
        options = {**options, "differentiating": requires_grad and is_grad_enabled()}
        return _library.forward(operator, given, options)

    differentiating = requires_grad and is_grad_enabled()
    options = {**options, "differentiating": differentiating}
    outputs = _launch.forward(operator, given, options)
    if differentiating:
        # The outputs are given their history in place.
        _recorder(operator, _Adjoint)((operator, given, options, outputs, True), *given.values())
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
        #: The node's results. The other outputs need no history.
        self.results = [name for name in outputs if operator.carries_gradient(name)]
        self.arriving = [f"grad_{name}" for name in self.results]
        self.saved_outputs = [name for name in operator.saved if name in outputs]
        self.saved = (*inputs, *self.saved_outputs)
        #: One for each of the node's arguments, the first of which is the `_Call`.
        self.leaving = ["", *_launch.gradients_of(inputs)]
        varying = compress(inputs, needed[1:])
        self.wanted = _launch.gradients_of(filter(operator.carries_gradient, varying))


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
        gradients = route.backward(plan.operator, arrays, options, plan.wanted)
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
    arrays, options, wanted = _library.unpack(tensors, *rest)
    with torch._C._AutoDispatchBelowAutograd():
        results = op.redispatch(keys & torch._C._after_autograd_keyset, tensors, *rest)
    outputs = dict(zip(wanted or operator.outputs(arrays, options), results, strict=True))
    record = _recorder(operator, _NoAdjoint if wanted else _Adjoint)
    with enable_single_level_autograd_function():
        record((operator, arrays, options, outputs, False), *tensors)
    return list(outputs.values())


for _operator in all_operators():
    _library.define(_operator, _operator.name, _autograd_kernel)
    if _operator.differentiable:
        _library.define(_operator, f"{_operator.name}_backward", _autograd_kernel)
