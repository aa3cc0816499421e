import pytest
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


@pytest.mark.parametrize(("flicker", "kept"), [(0.02, False), (0.08, True)])
def test_only_a_plain_flicker_is_compensated(flicker, kept):
    exposures, gains = Exposures(torch.randn(100, 3)), (flicker * torch.randn(100, 3)).exp()
    exposures.replace("gains", gains)
    exposures.drop_if_slight()
    assert_close(exposures["gains"], gains if kept else torch.ones(100, 3))


def test_cameras_at_one_spot_keep_all_but_their_mean():
    exposures = Exposures(torch.tensor([[0.0, 0, 2]] * 2))
    exposures.replace("gains", torch.tensor([[1.0] * 3, [4.0] * 3]))
    exposures.leave_trend_to_scene()
    assert_close(exposures["gains"], torch.tensor([[0.5] * 3, [2.0] * 3]))
