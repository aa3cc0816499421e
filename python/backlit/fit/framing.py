"""What the cameras of a capture tell of its scene: which way is up, and where the subject is."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from backlit.fit.dataset import Dataset, View
from backlit.io.orientation import UPRIGHT, turned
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
    views = [*dataset.train, *dataset.test]
    axes = poses_of([ordered[view.name] for view in views])[1]
    up = _up_direction(torch.stack([*map(_exif_turn, views)]) @ axes[:, :2], axes[:, 2])
    return Framing(up, center.double().cpu(), radius, ordered, dataset.background, source)


def _exif_turn(view: View) -> Tensor:
    """[2, 2]: right and down of the photo as people see it, in the picture that its camera takes.

    COLMAP poses a phone's upright photos as they are stored, on their sides.
    """
    orientation = UPRIGHT if view.frame is None or view.frame.turned else view.frame.orientation
    corners = turned(np.stack(np.meshgrid([0.0, 1], [0.0, 1]), -1), orientation)
    return torch.from_numpy(corners[[0, 1], [1, 0]] - corners[0, 0])


def _up_direction(pictures: Tensor, forward: Tensor) -> Tensor:
    """From each picture's right and down in the world [N, 2, 3], and its optical axis [N, 3]."""
    right, down = pictures.unbind(1)
    up, roll = _level_fit(right, down, forward)
    sideways, other_roll = _level_fit(down, right, forward)
    if roll < max(_USUAL_ROLL, 3 * other_roll):
        return up
    # The photos lie on their sides, and have lost the tags that said on which. Most look down.
    return sideways if forward.mean(0) @ sideways < 0 else -sideways


def _level_fit(right: Tensor, down: Tensor, forward: Tensor) -> tuple[Tensor, float]:
    """The up that is square to every picture's rows, and the median sine of the roll that is left.

    People tilt a camera but seldom roll it. This is a robust least-squares fit of that. Where the
    rows leave it open, as when all cameras face one way, it is the mean of the pictures' own up.
    """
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
    return up, float((right @ up).abs().median())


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
