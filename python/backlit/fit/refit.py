"""A brief fit of Gaussians that were converted from ellipsoids, to the same photos."""

from dataclasses import replace
from pathlib import Path

import torch
from torch.nn.functional import normalize

from backlit.fit.adam import Adam
from backlit.fit.checkpoint import read_checkpoint
from backlit.fit.dataset import Dataset, View
from backlit.fit.fingerprint import fingerprint, require_same_source
from backlit.fit.folder import CHECKPOINT
from backlit.fit.options import Options
from backlit.fit.plan import Request
from backlit.fit.source import load
from backlit.io.files import find
from backlit.io.stages import Stages
from backlit.scene import Gaussians, Scene, render
from backlit.scene.framing import Framing
from backlit.torch import photometric_loss

# At the start, from where they fall evenly to zero. That of the means is in radii of the subject.
_RATES = {"means": 2e-4, "log_scales": 2e-2, "quats": 4e-3, "logits": 5e-2, "features": 5e-3}
_HARMONICS_SHARE = 0.1


def default_steps(device: torch.device) -> int:
    return 200 if device.type == "cpu" else 1000


def photos_of(
    path: Path, scene: Scene, framing: Framing, capture: Path | None, stages: Stages | None
) -> Dataset | None:
    """The photos of the scene in the file `path`, as its fit saw them; None if it names none."""
    if (source := capture or framing.source) is None:
        return None
    device = scene.bounds().device
    request, checkpoint = Request(device), None
    if framing.source is not None and (file := find(path.parent, CHECKPOINT)):
        checkpoint = read_checkpoint(file, device)
        options = Options.resolve({"kind": checkpoint.options["kind"]}, checkpoint.options, device)
        request = options.request(device)
    dataset = load(source, request, scene.origin, stages, lambda *_: None)
    if checkpoint is not None:
        require_same_source(
            path.parent / CHECKPOINT, checkpoint.tensors, fingerprint(dataset), dataset
        )

    def refined(view: View) -> View:
        pose = framing.cameras.get(view.name, view.camera).world_to_camera.to(device)
        return replace(view, camera=replace(view.camera, world_to_camera=pose))

    return replace(dataset, train=[*map(refined, dataset.train)])


def refit(gaussians: Gaussians, photos: Dataset, steps: int, stages: Stages | None) -> Gaussians:
    """Every splat is kept, and none is added."""
    start = {
        "means": gaussians.means,
        "log_scales": gaussians.scales.log(),
        "quats": normalize(gaussians.quats, dim=-1),
        "logits": gaussians.opacities.logit(1e-4),
        "features": gaussians.features,
    }
    adam = Adam(start)
    rates = _RATES | {"means": _RATES["means"] * photos.focus()[1]}
    shares = gaussians.features.new_full(gaussians.features.shape[1:], _HARMONICS_SHARE)
    shares[0] = 1

    def scene() -> Gaussians:
        shapes = adam["means"], adam["log_scales"].exp(), adam["quats"]
        return Gaussians(
            *shapes, adam["logits"].sigmoid(), adam["features"], origin=gaussians.origin
        )

    generator = torch.Generator().manual_seed(0)
    order = torch.randperm(len(photos.train), generator=generator).tolist()
    # A background that keeps changing leaves the scene no way to use it.
    backgrounds = torch.rand(steps, 1, 3, generator=generator).to(gaussians.means)
    for step, background in enumerate(backgrounds):
        view = photos.train[order[step % len(order)]]
        photo, image = view.picture()[None], render(scene(), view.camera)
        photometric_loss(
            image.color,
            photo[..., :3],
            opacity=image.alpha,
            target_opacity=photo[..., 3],
            background=background,
            mask=None if view.mask is None else view.weights()[None],
        ).backward()
        left = 1 - step / steps
        adam.step(
            {name: left * rate for name, rate in rates.items()}, rate_scales={"features": shares}
        )
        adam.zero_grad()
        if stages is not None:
            stages("refitting", step + 1, steps)
    return scene().detach() if steps else gaussians
