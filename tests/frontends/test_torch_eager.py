"""Every operator in PyTorch's eager modes, and on its threads, streams and CUDA graphs."""

import ctypes
import itertools
import mmap
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.utils.checkpoint import checkpoint
from torch.utils.dlpack import to_dlpack

import backlit.torch
from backlit import _core
from backlit.torch import _launch
from frontends import cases
from frontends.torch_case import TorchCase, assert_close


@pytest.fixture
def case(any_case):
    return any_case


def use_launcher(monkeypatch, **parts_of_torch):
    launcher = _core.Launcher(_launch._parts_of_torch() | parts_of_torch)
    monkeypatch.setattr(_launch, "_launcher", lambda: launcher)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_outputs_are_the_same_without_autograd(case, device, mode):
    expected = TorchCase(case, device).outputs()
    with mode():
        outputs = TorchCase(case, device).outputs()
    assert_close(outputs, expected)


@pytest.mark.parametrize(
    "view",
    [
        lambda tensor: torch.stack([tensor, tensor], -1)[..., 1],
        lambda tensor: torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view_as(tensor),
        lambda tensor: torch._neg_view(-tensor),
    ],
    ids=["strided", "misaligned", "negated"],
)
def test_views_give_what_dense_tensors_do(case, device, view):
    call, viewed = TorchCase(case, device), TorchCase(case, device)
    viewed.reals = {name: view(tensor) for name, tensor in viewed.reals.items()}
    viewed.indices = {name: view(tensor) for name, tensor in viewed.indices.items()}
    outputs = viewed.outputs()
    for output in outputs:
        output.register_hook(view)
    assert_close(outputs, call.outputs())
    assert_close(viewed.gradients(cases.total(outputs)), call.gradients())


def test_zeros_without_memory_may_arrive_as_gradients(case, device):
    """The derivative of `sgn` is such a tensor."""
    call = TorchCase(case, device)
    loss = sum(output.sgn().sum() for output in call.outputs())
    assert not any(gradient.any() for gradient in call.gradients(loss).values())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (torch.Tensor.to_sparse, "`uv` must be a dense tensor, but has layout torch.sparse_coo"),
        (lambda uv: uv.to(torch.int16), "`uv` must be floating point.* but is torch.int16"),
    ],
)
def test_tensors_that_the_core_cannot_read_are_named(spoil, message):
    with pytest.raises(backlit.ArgumentError, match=message):
        backlit.torch.texture(torch.rand(1, 2, 2, 3), spoil(torch.rand(1, 4, 4, 2)))


def test_deterministic_mode_gives_the_same_bits_on_any_threads(case, device, deterministic):
    call, threads, runs = TorchCase(case, device, n=24), torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            outputs = call.outputs()
            gradients = torch.autograd.grad(outputs, list(call.reals.values()), outputs)
            runs.append([*outputs, *gradients])
    finally:
        torch.set_num_threads(threads)
    assert all(map(torch.equal, *runs))


@pytest.mark.skipif(not _core.why_no_cuda(), reason="CUDA can be used here")
def test_a_cuda_call_that_cannot_run_gets_the_advice_of_backlit_info(monkeypatch):
    def as_if_on_cuda(tensor):
        capsule = to_dlpack(tensor)
        open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        description = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(description + 8).value = 2  # The kind of device.
        return capsule

    cuda = {"current_device": lambda: 0, "current_stream": lambda _: 0}
    cuda["empty_on_cuda"] = _launch._parts_of_torch()["empty_on_cpu"]
    use_launcher(monkeypatch, to_dlpack=as_if_on_cuda, **cuda)
    with pytest.raises(RuntimeError) as raised:
        backlit.torch.build_mips(torch.zeros(1, 2, 2, 1))
    assert _core.why_no_cuda() in str(raised.value)


def test_memory_may_run_out_at_any_request(case, device, monkeypatch):
    call = TorchCase(case, device)
    expected = call.gradients()

    def empty(size, stride, dtype):
        if next(requests) == refused:
            raise torch.OutOfMemoryError
        return torch.empty_strided(size, stride, dtype=dtype, device=device)

    use_launcher(monkeypatch, empty_on_cpu=empty, empty_on_cuda=empty)
    refused, requests = -1, itertools.count()
    call.gradients()
    count = next(requests)
    assert count > 1
    for refused in range(count):  # noqa: B007
        use_launcher(monkeypatch, empty_on_cpu=empty, empty_on_cuda=empty)  # It knows no sizes yet.
        requests = itertools.count()
        with pytest.raises(torch.OutOfMemoryError):
            call.gradients()
        assert_close(call.gradients(), expected)


def test_checkpointing_gives_the_same_gradients(case, device):
    call = TorchCase(case, device)
    loss = checkpoint(call.loss, call.reals, use_reentrant=False)
    assert_close(call.gradients(loss), call.gradients())


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=["float16", "bfloat16"])
def test_autocast_computes_in_float32(case, device, half):
    narrow, wide = TorchCase(case, device), TorchCase(case, device)
    narrow.reals = {k: v.to(half).requires_grad_() for k, v in narrow.detached().items()}
    wide.reals = {k: v.float().requires_grad_() for k, v in narrow.detached().items()}
    with torch.autocast(device.type, half):
        outputs = narrow.outputs()
        loss = narrow.loss(narrow.reals)

    # Mip levels are stored like their texels, and each gradient is rounded to its input's dtype.
    pairs = list(zip(outputs, wide.outputs(), strict=True))
    gradients = narrow.gradients(loss)
    pairs += [(gradients[name], expected.to(half)) for name, expected in wide.gradients().items()]
    for actual, expected in pairs:
        tolerance = 4 * torch.finfo(half).eps * expected.abs().max().item()
        torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


def test_16_bit_storage_is_read_without_a_copy(case, device, monkeypatch):
    call = TorchCase(case, device)
    call.reals |= {name: call.reals[name].half() for name in case.half}
    addresses = set()

    def spy(tensor):
        addresses.add(tensor.data_ptr())
        return to_dlpack(tensor)

    use_launcher(monkeypatch, to_dlpack=spy)
    assert all(output.dtype == torch.float32 for output in call.outputs())
    assert {call.reals[name].data_ptr() for name in case.half} <= addresses


@pytest.mark.large
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_over_ten_thousand_steps(case, device):
    call = TorchCase(case, device)

    def memory_after(steps):
        for _ in range(steps):
            call.gradients()
        host = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
        return host + (torch.cuda.memory_allocated() if device.type == "cuda" else 0)

    settled = memory_after(500)
    assert memory_after(10_000) - settled < 1_000_000  # Less than 100 bytes a step.


def test_threads_do_not_disturb_each_other(case, device):
    calls = [TorchCase(case, device, n) for n in (5, 6, 7, 8)] * 4
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(TorchCase.gradients, calls))
    for call, gradients in zip(calls, results, strict=True):
        assert_close(gradients, call.gradients())


def test_the_core_releases_the_gil(monkeypatch):
    """With forced switches off, the other thread can only see `inside` if the core lets it run."""
    inside, seen, done = [], threading.Event(), threading.Event()
    run = _launch._launcher().run

    def marked_run(*arguments):
        inside.append(True)
        outputs = run(*arguments)
        inside.clear()
        return outputs

    def watch():
        while not done.wait(0.001):
            if inside:
                seen.set()

    monkeypatch.setattr(_launch, "_launcher", lambda: SimpleNamespace(run=marked_run))
    texels, interval = torch.rand(1, 1024, 1024, 4), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        for _ in range(2000):
            if not seen.is_set():
                backlit.torch.build_mips(texels)
    finally:
        done.set()
        watcher.join()
        sys.setswitchinterval(interval)
    assert seen.is_set()


@pytest.mark.cuda
def test_a_repeated_call_takes_its_scratch_at_once_and_no_more_of_it(case, monkeypatch):
    scratch, calls = [], []

    def empty(size, stride, dtype):
        if dtype == torch.uint8:
            scratch[-1].append(size[0])
        return torch.empty_strided(size, stride, dtype=dtype, device="cuda")

    def current_stream(device):
        scratch.append([])
        return torch.cuda.current_stream(device).cuda_stream

    use_launcher(monkeypatch, empty_on_cuda=empty, current_stream=current_stream)
    call = TorchCase(case, "cuda")
    for _ in range(2):
        calls.append((call.gradients(), scratch.copy()))
        scratch.clear()
    (expected, first), (gradients, second) = calls
    assert_close(gradients, expected)
    for pieces, block in zip(first, second, strict=True):
        assert block == ([sum(-(-size // 256) * 256 for size in pieces)] if pieces else [])


@pytest.mark.cuda
def test_work_goes_to_the_current_stream(case):
    call, moved = TorchCase(case, "cuda"), TorchCase(case, "cuda", seed=1)
    expected = moved.gradients()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # Work on any other stream would read the inputs before they change.
        torch.cuda._sleep(100_000_000)
        torch._foreach_copy_(list(call.detached().values()), list(moved.detached().values()))
        gradients = call.gradients()
    torch.cuda.synchronize()
    assert_close(gradients, expected)


@pytest.mark.cuda
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_work_goes_to_the_tensors_device(case):
    assert_close(TorchCase(case, "cuda:1").gradients(), TorchCase(case, "cuda:0").gradients())
    assert torch.cuda.current_device() == 0


@pytest.mark.cuda
def test_a_cuda_graph_replays_with_moved_geometry(case):
    call, moved = TorchCase(case, "cuda"), TorchCase(case, "cuda", seed=1)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        call.gradients()
    with torch.cuda.graph(graph, stream=stream):
        gradients = call.gradients()

    torch._foreach_copy_(list(call.detached().values()), list(moved.detached().values()))
    for _ in range(2):
        graph.replay()
        assert_close(gradients, moved.gradients())
