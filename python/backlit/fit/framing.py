"""What the cameras of a capture tell of its scene: which way is up, and where the subject is."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

from backlit.fit.dataset import Dataset
from backlit.scene import Camera, Scene, render
from backlit.scene.framing import Framing, looked_at
from backlit.scene.viewpoints import half_angles_of, poses_of

# Hand-held photos roll by about this sine. Far more than that marks a photo that was turned.
_USUAL_ROLL = 0.1
# Optical axes meet in a clear point if the mean squared sine of their spread is above this: 8°.
_LEAST_SPREAD = 0.02
_PROBES, _PROBE_SIDE = 12, 16


@torch.no_grad()
def framing_of(
    scene: Scene, dataset: Dataset, cameras: Mapping[str, Camera], source: Path
) -> Framing:
    """`cameras` are the dataset's, as refined."""
    if dataset.reference is not None:
        own = Framing.of(dataset.reference)
        return Framing(own.up, own.center, own.radius, source=source)
    ordered = {name: cameras[name].detach().to("cpu") for name in sorted(cameras)}
    center, radius = _subject(scene, dataset)
    up = up_direction(list(ordered.values()))
    return Framing(up, center.double().cpu(), radius, ordered, dataset.background, source)


def up_direction(cameras: Sequence[Camera]) -> Tensor:
    """People tilt a camera but seldom roll it, so up is square to every picture's rows.

    This is a robust least-squares fit of that. Where the rows leave it open, as when all cameras
    face one way, it is the mean of the pictures' own up.
    """
    right, down, forward = poses_of(cameras)[1].unbind(1)
    # Looking straight down in all headings, the pictures' ups cancel, and up is behind the camera.
    cancelled = 1 - down.mean(0).norm()
    guess = normalize(-down.mean(0) - cancelled**2 * forward.mean(0) + 1e-9, dim=0)
    up, identity = guess, torch.eye(3).to(right)
    for tolerance in torch.logspace(0, -2, 12).clamp(min=_USUAL_ROLL).tolist():
        weights = 1 / (1 + (right @ up / tolerance).square()).square()
        rolls = (right.T * weights) @ right / weights.sum()
        # The guess counts as much as the headings of photos that spread over the usual roll.
        leaning = _USUAL_ROLL**2 * (identity - guess.outer(guess))
        direction = torch.linalg.eigh(rolls + leaning).eigenvectors[:, 0]
        up = direction if direction @ guess >= 0 else -direction
    return up


def _subject(scene: Scene, dataset: Dataset) -> tuple[Tensor, float]:
    """Its centre and radius: of the object if masks cut it out, or else of what the photos face."""
    cameras = [view.camera for view in dataset.train]
    if dataset.masked and len(scene):
        return scene.bounding_sphere()
    eyes, axes = poses_of(cameras)
    forward = axes[:, 2]
    center, radius = dataset.focus()
    spread = 1 - torch.linalg.eigvalsh(forward.T @ forward / len(forward))[-1]
    if spread > _LEAST_SPREAD and looked_at(center.double().cpu(), cameras):
        return center, radius

    # The axes are parallel or run apart, so only the scene itself can tell how far away it is.
    probes = cameras[:: -(-len(cameras) // _PROBES)]
    images = [render(scene, each.resized(_PROBE_SIDE, _PROBE_SIDE)) for each in probes]
    depths = torch.cat([each.depth[each.alpha > 0.5] for each in images]).cpu()
    if not len(depths):
        return center, radius
    depth = float(depths.median())
    return (eyes + depth * forward).mean(0), depth * float(half_angles_of(cameras).median().sin())
