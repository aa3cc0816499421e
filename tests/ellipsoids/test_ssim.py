"""The fused loss against the formula of Wang et al., window by window."""

import pytest
import torch

from backlit.fit.metrics import ssim
from ellipsoids.scenes import differentiated


def plain(x, y):
    side = min(11, *x.shape[1:3])
    offsets = torch.arange(side, dtype=x.dtype) - (side - 1) / 2
    weights = (-(offsets[:, None] ** 2 + offsets**2) / (2 * 1.5**2)).exp()
    x, y = (each.unfold(1, side, 1).unfold(2, side, 1) for each in (x, y))

    def mean(values):
        return (values * weights).sum((-1, -2), keepdim=True) / weights.sum()

    dx, dy = x - mean(x), y - mean(y)
    luminance = (2 * mean(x) * mean(y) + 0.01**2) / (mean(x) ** 2 + mean(y) ** 2 + 0.01**2)
    return (luminance * (2 * mean(dx * dy) + 0.03**2) / (mean(dx * dx + dy * dy) + 0.03**2)).mean()


@pytest.mark.parametrize("shape", [(2, 14, 17, 3), (1, 4, 9, 1), (1, 1, 1, 2)])
def test_value_and_gradients(device, dtype, shape):
    image = torch.rand(shape)
    pictures = [image, image.lerp(torch.rand(shape), 0.4)]
    found = differentiated(lambda *t: [ssim(*t)], pictures, device, dtype)
    expected = differentiated(lambda *t: [plain(*t)], pictures, dtype=torch.float64)
    for a, b in zip(found, expected, strict=True):
        tolerance = (1e-3 if dtype == torch.float32 else 1e-10) * b.abs().max()
        torch.testing.assert_close(a.double(), b, rtol=0, atol=tolerance)
