"""The poses of a fit whose source has none: found once, and kept in its folder."""

from pathlib import Path

from backlit._core import ArgumentError
from backlit.fit import ranks
from backlit.fit.folder import Folder
from backlit.fit.plan import Request
from backlit.fit.source import Announce
from backlit.io.stages import Stages
from backlit.posing.pose import OUTPUTS, pose, was_posed


def find_poses(
    source: Path,
    folder: Folder | None,
    request: Request,
    stages: Stages | None,
    announce: Announce | None,
) -> Path:
    """Makes a capture of photos or a video, and returns where it is."""
    if folder is None or ranks.count() > 1:  # The other ranks would time out meanwhile.
        raise ArgumentError(
            "fit: poses are found by one process; run `--steps 1` alone, and then give its folder "
            "as the source"
        )
    folder.require_writable(OUTPUTS)
    summary = pose(
        source,
        folder.pending,
        stages or (lambda *_: None),
        output=folder.path,
        reduce=request.downscale is None,
        use_masks=request.masks != "none",
        needs_masks=request.masks in ("ignore", "object"),
    )
    if announce is not None:
        announce({"poses": summary})
    if folder.files:  # An earlier fit stays whole until this one has a checkpoint.
        return folder.pending
    with folder.writing():
        return folder.path


def holds_only_poses(folder: Folder) -> bool:
    """As it does when a fit was stopped between finding them and its first checkpoint."""
    return was_posed(folder.path) and not replaced_files(folder, folder.path)


def replaced_files(folder: Folder, source: Path) -> list[str]:
    """Those of an earlier fit, but for its capture if the new fit is of that."""
    place, top = source.resolve(), folder.path.resolve()
    kept = OUTPUTS if place == top or place.is_relative_to(top / "sparse") else ()
    return [name for name in folder.files if name.partition("/")[0] not in kept]
