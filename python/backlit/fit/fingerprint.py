"""Numbers in a checkpoint that tell whether its source is still the same.

They are compared to within a tolerance, since devices and JPEG decoders differ in the last bit.
"""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, pad

from backlit.fit.dataset import Dataset, View
from backlit.io import FileError
from backlit.scene.viewpoints import poses_of

_THUMBNAIL = 8
# In levels of 255; and in radians, sides of the picture, or spreads of the cameras.
_MEAN_TOLERANCE, _THUMBNAIL_TOLERANCE, _CAMERA_TOLERANCE = 0.1, 0.5, 1e-4


def fingerprint(dataset: Dataset) -> dict[str, Tensor]:
    numbers = {"fingerprint": dataset.fingerprint().cpu()}
    if dataset.reference is not None:
        return numbers
    views = _views(dataset)
    eyes, axes = poses_of([view.camera for view in views])
    return numbers | {
        "fingerprint.photos": torch.stack([_thumbnail(view) for view in views]),
        "fingerprint.eyes": eyes,
        "fingerprint.cameras": torch.cat([axes.flatten(1), torch.stack([*map(_lens, views)])], 1),
    }


def require_same_source(
    path: Path, stored: Mapping[str, Tensor], now: Mapping[str, Tensor], dataset: Dataset
) -> None:
    """Checkpoints of release 0.1.0 have only the first of the numbers."""

    def changed(name: str, tolerance: float) -> Tensor:
        """For each view. All have changed if there are now more or fewer."""
        before = stored.get(name, now[name]).cpu()
        if before.shape != now[name].shape:
            return torch.ones(len(now[name]), dtype=torch.bool)
        return ~((before - now[name]).abs() <= tolerance).reshape(len(before), -1).all(1)

    def refuse(what: str, views: Tensor) -> None:
        if views.any():
            name = _views(dataset)[int(views.int().argmax())].name
            example = "" if views.all() else f": {name} has changed"
            raise FileError(path, f"was fitted to other {what}{example}; --overwrite starts again")

    if dataset.reference is None:
        eyes = now["fingerprint.eyes"]
        spread = float((eyes - eyes.mean(0)).norm(dim=-1).max() + 1e-2 * eyes.abs().max())
        refuse("photos or masks", changed("fingerprint.photos", _THUMBNAIL_TOLERANCE))
        refuse("camera poses", changed("fingerprint.eyes", _CAMERA_TOLERANCE * spread))
        refuse("camera poses or lenses", changed("fingerprint.cameras", _CAMERA_TOLERANCE))
    if changed("fingerprint", _MEAN_TOLERANCE).any():
        raise FileError(path, "was fitted to other photos, or to another mesh")


def _views(dataset: Dataset) -> list[View]:
    return [*dataset.train, *dataset.test]


def _thumbnail(view: View) -> Tensor:
    planes = torch.cat([view.picture(), view.weights()[..., None]], -1).movedim(-1, 0)
    return 255 * adaptive_avg_pool2d(planes, _THUMBNAIL).cpu()


def _lens(view: View) -> Tensor:
    camera = view.camera.to("cpu")
    distortion = torch.zeros(0) if camera.distortion is None else camera.distortion[0]
    size = torch.tensor([camera.width, camera.height, camera.projection == "fisheye"])
    return torch.cat(
        [camera.intrinsics[0] / size.max(), size, pad(distortion, (0, 8))[:8]]
    ).double()
