"""Every operator under PyTorch's compiler and transforms."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

import backlit.torch
from frontends import cases, torch_only
from frontends.torch_case import TorchCase, assert_close

FULLGRAPH = torch.__version__ >= "2.11"
needs_fullgraph = pytest.mark.skipif(not FULLGRAPH, reason="this compiler breaks the graph")


@pytest.fixture(autouse=True)
def _fresh_compiler(monkeypatch, tmp_path_factory):
    """Its caches would not notice that an operator has changed since an earlier run."""
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    torch.compiler.reset()


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "backlit":
            self.calls[op] = args
        return op(*args, **kwargs or {})


@pytest.mark.usefixtures("deterministic")
def test_opcheck_passes(case, device):
    """It compares two runs more closely than sums in a free order agree."""
    with Recorder() as recorder:
        TorchCase(case, device).gradients()
    assert getattr(torch.ops.backlit, f"{case.name}_backward").default in recorder.calls

    for op, (arrays, *rest) in recorder.calls.items():
        is_adjoint = "_backward" in op.name()
        arrays = [a.detach().requires_grad_(a.requires_grad and not is_adjoint) for a in arrays]
        assert set(torch.library.opcheck(op, (arrays, *rest)).values()) == {"SUCCESS"}


def assert_one_graph_serves(sizes, case, device, backend):
    def outputs(reals, indices):
        return case.outputs(backlit.torch, reals, indices)

    compiled = torch.compile(outputs, fullgraph=FULLGRAPH, dynamic=True, backend=backend)
    for n in sizes:
        call = TorchCase(case, device, n)
        with torch.compiler.set_stance("default" if n == sizes[0] else "fail_on_recompile"):
            results = compiled(call.reals, call.indices)
        assert_close(results, call.outputs())
        assert_close(call.gradients(cases.total(results)), call.gradients())


@needs_fullgraph
def test_one_compiled_graph_serves_many_shapes(any_case, device):
    assert_one_graph_serves((7, 9), any_case, device, "aot_eager")


@pytest.mark.slow
def test_inductor_compiles_the_nvdiffrast_drop_in(device):
    assert_one_graph_serves((7, 9), torch_only.NVDIFFRAST, device, "inductor")


def test_func_grad_matches_autograd(any_case, device):
    call = TorchCase(any_case, device)
    assert_close(torch.func.grad(call.loss)(call.detached()), call.gradients())


@needs_fullgraph
def test_func_grad_can_be_compiled(device):
    call = TorchCase(cases.CASES[1], device)
    compiled = torch.compile(torch.func.grad(call.loss), fullgraph=True, backend="aot_eager")
    assert_close(compiled(call.detached()), call.gradients())


@pytest.mark.parametrize("gradient", ["inside", "outside"])
def test_vmap_matches_a_loop(any_case, device, gradient):
    calls = [TorchCase(any_case, device, seed=seed) for seed in (0, 1)]
    stacked = {k: torch.stack([call.detached()[k] for call in calls], 1) for k in calls[0].reals}
    if gradient == "inside":
        gradients = torch.vmap(torch.func.grad(calls[0].loss), 1, 1)(stacked)
    else:
        torch.vmap(calls[0].loss, 1)(
            {k: v.requires_grad_() for k, v in stacked.items()}
        ).sum().backward()
        gradients = {name: tensor.grad for name, tensor in stacked.items()}
    for i, call in enumerate(calls):
        assert_close({k: v[:, i] for k, v in gradients.items()}, call.gradients())


def test_vmap_gives_a_shared_input_a_gradient_for_each_element(device):
    call = TorchCase(cases.CASES[2], device)
    reals = call.detached()
    uvs = torch.stack([reals["uv"], 1 - reals["uv"]])

    def gradient(uv):
        return torch.func.grad(call.loss)(reals | {"uv": uv})["texels"]

    assert_close(torch.vmap(gradient)(uvs), [gradient(uv) for uv in uvs])


def test_functionalize_gives_the_same_outputs(device):
    call = TorchCase(cases.CASES[2], device)
    assert_close([torch.func.functionalize(call.loss)(call.detached())], [call.loss(call.reals)])


def test_meta_tensors_give_the_shapes(case):
    described = [
        [(output.shape, output.dtype) for output in TorchCase(case, device).outputs()]
        for device in ("meta", "cpu")
    ]
    assert described[0] == described[1]


def test_second_derivatives_raise(any_case, device):
    call = TorchCase(any_case, device)
    for gradient in call.gradients(create_graph=True).values():
        with pytest.raises(NotImplementedError, match=r"^\w+: second derivatives"):
            gradient.sum().backward(retain_graph=True)

    def slope(reals):
        return cases.total(torch.func.grad(call.loss)(reals).values())

    with pytest.raises(NotImplementedError, match=r"^\w+: second derivatives"):
        torch.func.grad(slope)(call.detached())


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize(
    "any_case",
    [case for case in cases.CASES + torch_only.CASES if not case.has_forward_mode],
    ids=lambda case: case.name,
)
def test_forward_mode_raises_where_there_is_none(any_case, device):
    call = TorchCase(any_case, device)
    reals = call.detached()
    with pytest.raises(NotImplementedError, match=r"^\w+: forward-mode"):
        torch.func.jvp(call.loss, (reals,), (reals,))
    for name, tensor in reals.items():
        with (
            forward_ad.dual_level(),
            pytest.raises(NotImplementedError, match=r"^\w+: forward-mode"),
        ):
            call.loss(reals | {name: forward_ad.make_dual(tensor, tensor)})
