import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from backlit.fit.exposures import Exposures


def test_gains_keep_the_flicker_and_leave_the_trend():
    directions = normalize(torch.randn(2000, 3), dim=-1)
    x, y, z = directions.T[..., None]
    trend, flicker = 0.2 + 0.3 * x * y - 0.4 * z**3, 0.1 * torch.randn(2000, 3)
    exposures = Exposures(5 * directions)
    exposures.replace("gains", (trend + flicker).exp())
    exposures.leave_trend_to_scene()
    assert (exposures["gains"].log() - flicker).square().mean().sqrt() < 0.012


def test_cameras_at_one_spot_keep_all_but_their_mean():
    exposures = Exposures(torch.tensor([[0.0, 0, 2]] * 2))
    exposures.replace("gains", torch.tensor([[1.0] * 3, [4.0] * 3]))
    exposures.leave_trend_to_scene()
    assert_close(exposures["gains"], torch.tensor([[0.5] * 3, [2.0] * 3]))
