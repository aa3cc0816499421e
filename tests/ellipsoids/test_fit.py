"""Tiny fits to pictures of a known scene."""

import pytest
import torch

from backlit.fit.dataset import Dataset, View
from backlit.fit.ellipsoids import EllipsoidsTrainer
from backlit.fit.gaussians import GaussiansTrainer
from backlit.fit.loop import Loop
from backlit.fit.metrics import psnr
from backlit.fit.starting_points import starting_points
from backlit.fit.trainer import Settings
from backlit.scene import Camera, Ellipsoids, render
from ellipsoids.scenes import cloud, spheres

pytestmark = pytest.mark.unemulated


def photographed(tensors, cameras, masked, device):
    cameras = cameras.to(device)
    color, alpha, _ = render(Ellipsoids(*tensors).to(device), cameras)
    pictures = torch.cat([color, alpha[..., None] if masked else 1 + 0 * color[..., :1]], -1)
    views = [View.of(str(i), cameras[i], pictures[i].clamp(0, 1)) for i in range(len(cameras))]
    return Dataset(views[1:], views[:1], masked)


def loop_of(dataset, steps, device):
    torch.manual_seed(0)
    settings = Settings(steps, 1, 0, device, max_primitives=150)
    return Loop(EllipsoidsTrainer(dataset, settings), dataset, settings)


def blobs(device, projection="perspective"):
    index = torch.arange(9)
    cameras = Camera.orbit(
        40 * index, 25 * index.cos(), 3, width=20, height=20, projection=projection
    )
    return photographed(cloud(6, density=20.0, spread=0.3), cameras, True, device)


@pytest.mark.parametrize("projection", ["perspective", "orthographic"])
def test_a_fit_grows_within_its_budget_and_predicts_a_held_out_view(device, projection):
    dataset = blobs(device, projection)
    loop, (held_out,) = loop_of(dataset, 200, device), dataset.test

    def score():
        color = render(loop.trainer.scene(), held_out.camera).color
        return psnr(color, held_out.picture()[None, ..., :3]).item()

    before, counts = score(), []
    for _ in range(200):
        loop.advance()
        counts.append(len(loop.trainer.scene()))
    assert score() > before + 8
    assert 2 * counts[0] < max(counts) <= 150


def test_no_splat_is_left_wide_enough_to_veil_a_camera_beside_it(device):
    dataset = blobs(device)
    trainer = GaussiansTrainer(dataset, Settings(100, 1, 0, device, max_primitives=2))
    camera = dataset.train[0].camera
    right, _, forward = camera.world_to_camera[0, :3, :3]
    trainer._adam["means"].data[:] = camera.positions + right + 0.02 * forward
    trainer._adam["log_scales"].data[:] = -0.5
    trainer._adam["logits"].data[:] = 5
    assert render(trainer.scene(), camera).alpha.min() > 0.2
    trainer.update(99)
    assert render(trainer.scene(), camera).alpha.max() == 0


def test_a_restored_fit_goes_on_as_if_unbroken(device, deterministic):
    dataset = blobs(device)
    unbroken, restored = (loop_of(dataset, 20, device) for _ in range(2))
    for _ in range(7):
        unbroken.advance()
    restored.restore({name: each.clone() for name, each in unbroken.state().items()})
    for _ in range(13):
        unbroken.advance()
        restored.advance()
    torch.testing.assert_close(restored.state(), unbroken.state(), rtol=0, atol=0)


def test_without_points_the_start_is_where_the_views_agree(device):
    grid = torch.cartesian_prod(*[torch.linspace(-2.5, 2.5, 30)] * 2)
    wall = spheres(torch.cat([grid, torch.full((900, 1), -0.7)], -1), 0.13, 100)
    cameras = Camera.orbit(torch.linspace(-20, 20, 8), 0, 3, width=48, height=48)
    positions, _ = starting_points(photographed(wall, cameras, False, device), 200)
    assert len(positions) == 100
    assert (positions[:, 2] + 0.6).abs().median() < 0.15
