"""The fused losses against the formula of Wang et al., window by window."""

import pytest
import torch

from backlit import ArgumentError
from backlit.fit.metrics import ssim
from backlit.torch import photometric_loss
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


def plain_loss(color, opacity, gains, target, target_opacity, background, mask, ssim_weight):
    gains, background = gains[:, None, None], background[:, None, None]
    x = (gains * color + (1 - opacity[..., None]) * background) * mask[..., None]
    y = (target + (1 - target_opacity[..., None]) * background) * mask[..., None]
    return (1 - ssim_weight) * (x - y).abs().mean() + ssim_weight * (1 - plain(x, y))


# The last two cross the borders of the CPU's tiles.
SHAPES = [(2, 14, 19, 3), (1, 4, 9, 1), (1, 1, 1, 2), (1, 12, 110, 1), (1, 110, 12, 1)]


@pytest.mark.parametrize("shape", SHAPES)
def test_ssim_and_its_gradients(device, dtype, shape):
    image = torch.rand(shape)
    pictures = [image, image.lerp(torch.rand(shape), 0.4)]
    found = differentiated(lambda *t: [ssim(*t)], pictures, device, dtype)
    expected = differentiated(lambda *t: [plain(*t)], pictures, dtype=torch.float64)
    assert_alike(found, expected, dtype)


def assert_alike(found, expected, dtype):
    for a, b in zip(found, expected, strict=True):
        tolerance = (1e-3 if dtype == torch.float32 else 1e-10) * b.abs().max()
        torch.testing.assert_close(a.double(), b, rtol=0, atol=tolerance)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_photometric_loss_and_its_gradients(device, dtype, shape):
    count, *_, channels = shape
    rendered = [torch.rand(shape), torch.rand(shape[:3]), 0.5 + torch.rand(count, channels)]
    mask = torch.rand(shape[:3])
    given = {
        "target": rendered[0].lerp(torch.rand(shape), 0.4),
        "target_opacity": torch.rand(shape[:3]),
        "background": torch.rand(count, channels),
        "mask": mask.where(mask > 0.3 * mask.max(), 0),
        "ssim_weight": 0.3,
    }

    def fused(color, opacity, gains, **rest):
        return [photometric_loss(color, opacity=opacity, gains=gains, **rest)]

    found = differentiated(fused, rendered, device, dtype, **given)
    expected = differentiated(
        lambda *t, **rest: [plain_loss(*t, **rest)], rendered, dtype=torch.float64, **given
    )
    assert_alike(found, expected, dtype)


def test_with_nothing_else_given_it_compares_the_colours(device):
    color, target = torch.rand(2, 1, 12, 13, 3, device=device)
    expected = 0.8 * (color - target).abs().mean() + 0.2 * (1 - plain(color.cpu(), target.cpu()))
    torch.testing.assert_close(photometric_loss(color, target), expected)


def test_pixels_that_are_left_out_need_not_be_finite(device):
    color, target = torch.rand(2, 1, 12, 13, 3, device=device)
    mask = (torch.rand(1, 12, 13, device=device) > 0.2).float()
    expected = photometric_loss(color, target, mask=mask)
    color[mask == 0] = target[mask == 0] = torch.nan
    gains = torch.ones(1, 3, device=device, requires_grad=True)
    loss = photometric_loss(color.requires_grad_(), target, mask=mask, gains=gains)
    torch.testing.assert_close(loss, expected)
    assert all(each.isfinite().all() for each in torch.autograd.grad(loss, [color, gains]))


def test_empty_pictures_have_no_mean():
    with pytest.raises(ArgumentError, match="must not be empty"):
        photometric_loss(torch.ones(0, 4, 4, 3), torch.ones(0, 4, 4, 3))
