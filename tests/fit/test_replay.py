"""A fit's steps, replayed from CUDA graphs."""

from dataclasses import replace

import pytest
import torch

from backlit.demo import knot
from backlit.fit.dataset import from_mesh
from backlit.fit.kinds import TRAINERS
from backlit.fit.loop import Loop
from backlit.fit.trainer import Settings

pytestmark = pytest.mark.cuda


def losses_of(kind, dataset, batch, replays):
    torch.manual_seed(0)
    settings = Settings(200, batch, 0, torch.device("cuda"), max_primitives=2000)
    trainer = TRAINERS[kind](dataset, settings)
    trainer.start(None)
    loop = Loop(trainer, dataset, settings, refine_poses=True)
    if not replays:
        loop._replay = None
    graphs = 0
    while loop.step < 200:
        loop.advance()
        graphs += replays and len(loop._replay._graphs)
    return loop.losses.cpu(), graphs


@pytest.mark.parametrize("kind", TRAINERS)
@pytest.mark.parametrize(("batch", "on_host"), [(1, True), (3, False)])
def test_a_graph_takes_the_same_steps(kind, batch, on_host):
    dataset = from_mesh(knot(32, 8).to("cuda"), 48)
    if on_host:
        views = [replace(view, image=view.image.cpu().pin_memory()) for view in dataset.train]
        dataset = replace(dataset, train=views)
    (eager, _), (replayed, graphs) = (losses_of(kind, dataset, batch, r) for r in (False, True))
    assert graphs > 100
    # Atomic sums differ in their last bits, and the fits drift apart from there.
    torch.testing.assert_close(replayed[:6], eager[:6], rtol=5e-3, atol=0)
    assert replayed[-50:].mean() == pytest.approx(eager[-50:].mean(), rel=0.2)
