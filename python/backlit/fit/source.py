"""A capture or a mesh file, as the dataset of a fit."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from backlit import io
from backlit.fit.dataset import HELD_OUT_VIEWS, TRAINING_VIEWS, Dataset, from_mesh
from backlit.fit.loading import from_capture
from backlit.fit.plan import Plan, Request
from backlit.io.capture_formats import is_capture
from backlit.io.errors import FileError
from backlit.io.origin import Origin
from backlit.io.stages import Stages

#: Is told what is about to be loaded, as a few words under each of `photos`, `size` and so on.
Announce = Callable[[Mapping[str, str]], None]
#: Is told that, and the number of pixels of each training view.
Planned = Callable[[Mapping[str, str], Sequence[int]], None]


def load(
    source: Path,
    request: Request,
    resumed_origin: Origin | None,
    stages: Stages | None,
    planned: Planned,
) -> Dataset:
    """The views of a capture, or pictures of a mesh file.

    Args:
        resumed_origin: that of the scene, if a fit is being resumed.
    """
    if not (source.is_dir() or is_capture(source)):
        return _pictures_of_mesh(source, request, planned)
    capture = io.read_capture(source, origin=resumed_origin)
    plan = Plan.of(source, capture, request)
    if request.masks in ("ignore", "object") and plan.masks == "none" and resumed_origin is None:
        raise FileError(source, f"has no mask files and no alpha for `--masks {request.masks}`")
    sizes = [plan.size(frame) for frame in plan.frames if not frame.held_out]
    planned(plan.describe(), [width * height for width, height in sizes])
    return from_capture(source, capture, plan, stages)


def _pictures_of_mesh(source: Path, request: Request, planned: Planned) -> Dataset:
    mesh = io.read_mesh(source)
    if not len(mesh):
        raise FileError(source, "has no triangles to take pictures of")
    if request.train_all or request.masks not in (None, "object"):
        raise FileError(source, "is a mesh file; `--masks` and `--train-all` are for photos")
    side = max(1, round(request.size / (request.downscale or 1)))
    photos = f"{TRAINING_VIEWS} pictures of the mesh to train on, {HELD_OUT_VIEWS} held out"
    planned({"photos": photos, "size": f"{side}x{side}"}, [side**2] * TRAINING_VIEWS)
    return from_mesh(mesh.to(request.device), side)
