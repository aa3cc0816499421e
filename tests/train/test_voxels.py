import pytest
import torch
from torch.nn.functional import softplus
from torch.testing import assert_close

from backlit.torch import _launch


@pytest.mark.parametrize("side", [2, 5])
def test_templates_and_their_smoothed_gradients_match_autograd(device, dtype, side):
    colors, densities, arriving = (
        4 * torch.randn(3, side, side, side, channels, device=device, dtype=dtype)
        for channels in (3, 1, 4)
    )
    arrays, options = {"colors": colors, "densities": densities}, {"density_scale": 2.5}
    (found,) = _launch.run("activate_voxels", dict(arrays), options, ("templates",)).values()
    options |= {"color_smoothness": 30.0, "density_smoothness": 7.0}
    wanted = "of_colors", "of_densities"
    gradients = _launch.run("voxel_gradients", arrays | {"arriving": arriving}, options, wanted)

    leaves = colors.requires_grad_(), densities.requires_grad_()
    templates = torch.cat([colors.sigmoid(), 2.5 * softplus(densities, threshold=100)], -1)
    loss = (templates * arriving).sum()
    for axis in (1, 2, 3):
        loss += 30 * colors.diff(dim=axis).abs().mean() + 7 * densities.diff(dim=axis).abs().mean()
    assert_close(found, templates)
    assert_close(tuple(gradients.values()), torch.autograd.grad(loss, leaves))
