import pytest
import torch

import backlit.torch as bt
from backlit import ArgumentError
from mesh import reference, scenes


def random_raster(device, dtype, triangles=9, size=(2, 9, 13)):
    ids = torch.randint(-1, triangles, size, dtype=torch.int32, device=device)
    barycentrics, derivatives = scenes.leaves(
        device, dtype, torch.rand(*size, 2), torch.randn(*size, 4)
    )
    return bt.Raster(
        ids, barycentrics, torch.zeros_like(barycentrics[..., 0]), ids >= 0, derivatives
    )


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 6, 10, 16])
@pytest.mark.parametrize("batch", [(), (1,), (2,)])
def test_matches_the_reference(device, dtype, channels, batch):
    triangles, raster = torch.randint(0, 7, (9, 3)), random_raster(device, dtype)
    (attributes,) = scenes.leaves(device, dtype, torch.randn(*batch, 7, channels))
    ours = [attributes, raster.barycentrics, raster.derivatives]
    plain = scenes.leaves("cpu", float, *ours)
    images = zip(plain[0].expand(2, -1, -1), raster.triangle_id.cpu(), *plain[1:], strict=True)
    want = [reference.interpolate(a, triangles, *rest) for a, *rest in images]
    got = bt.interpolate(attributes, raster, triangles.to(device), derivatives=True)
    want = [torch.stack(parts) for parts in zip(*want, strict=True)]
    scenes.assert_same_function(got, ours, want, plain, scenes.tolerance_of(dtype) / 20)


def test_gradients_match_finite_differences(device):
    triangles, raster = torch.randint(0, 7, (9, 3), device=device), random_raster(device, float)

    def function(attributes, barycentrics, derivatives):
        edited = raster._replace(barycentrics=barycentrics, derivatives=derivatives)
        return bt.interpolate(attributes, edited, triangles, derivatives=True)

    inputs = scenes.leaves(
        device, float, torch.randn(7, 3), raster.barycentrics, raster.derivatives
    )
    scenes.check_finite_differences(function, inputs)


def test_several_buffers_equal_several_calls(device):
    triangles, raster = (
        torch.randint(0, 7, (9, 3), device=device),
        random_raster(device, torch.float32),
    )
    buffers = scenes.leaves(device, torch.float32, *(torch.randn(6 + c, c) for c in range(1, 12)))
    inputs = [*buffers, raster.barycentrics]
    together = bt.interpolate(buffers, raster, triangles)
    apart = [bt.interpolate(buffer, raster, triangles) for buffer in buffers]
    scenes.assert_same_function(together, inputs, apart, inputs, 1e-5)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_half_precision_is_read_exactly_and_summed_in_float32(device, half):
    triangles = torch.tensor([[0, 1, 2]], device=device)
    raster = random_raster(device, torch.float32, 1, (1, 100, 100))
    (narrow,) = scenes.leaves(device, half, torch.randn(3, 3))
    (wide,) = scenes.leaves(device, torch.float32, narrow)
    images = [bt.interpolate(attributes, raster, triangles) for attributes in (narrow, wide)]
    assert torch.equal(*images)
    sum(images).sum().backward()
    torch.testing.assert_close(narrow.grad, wide.grad.to(half))


def test_bad_ids_and_indices_give_zeros(device):
    triangles = torch.tensor([[1, 2, 3], [1, 2, 4], [-1, 2, 3], [1, 2, 2**32 + 1]], device=device)
    raster = random_raster(device, torch.float32, size=(1, 1, 7))
    raster.triangle_id[0, 0] = torch.tensor([0, 1, 2, 3, 4, -7, 2**31 - 1])
    (attributes,) = scenes.leaves(device, torch.float32, torch.tensor([[torch.nan], [1], [1], [1]]))
    image = bt.interpolate(attributes, raster, triangles)
    image.sum().backward()
    assert image.flatten().tolist() == pytest.approx([1, 0, 0, 0, 0, 0, 0])
    assert attributes.grad.sum().item() == pytest.approx(1)


def test_errors_name_the_argument():
    triangles, raster = torch.zeros(9, 3, dtype=torch.int32), random_raster("cpu", torch.float32)
    with pytest.raises(ArgumentError, match=r"`attributes` must .*N or 1.* N = 2 .*\[3, 7, 1\]"):
        bt.interpolate(torch.zeros(3, 7, 1), raster, triangles)
    with pytest.raises(ArgumentError, match=r"`attributes` must be .*float32.* but is float64"):
        bt.interpolate(torch.zeros(7, 1).double(), raster, triangles)
    with pytest.raises(ArgumentError, match="derivatives=True"):
        bt.interpolate(
            torch.zeros(7, 1), raster._replace(derivatives=None), triangles, derivatives=True
        )
    with pytest.raises(TypeError, match="`raster` must be a Raster, but is a Tensor"):
        bt.interpolate(torch.zeros(7, 1), torch.zeros(1, 2, 2, 4), triangles)
