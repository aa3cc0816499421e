"""The steps of `backlit export`, each of which says what it cost."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from backlit import io
from backlit.cli.progress import stage_bars
from backlit.cli.subject import Subject
from backlit.fit import report
from backlit.fit.dataset import Dataset
from backlit.fit.metrics import psnr
from backlit.fit.refit import default_steps, photos_of, refit
from backlit.io.errors import warn
from backlit.io.files import require_replaceable
from backlit.io.formats import scene_file
from backlit.io.framing import FRAMING_SUFFIX
from backlit.io.origin import ZERO
from backlit.io.page import write_page
from backlit.io.writers import SUFFIXES, matching_suffix
from backlit.scene import Camera, Ellipsoids, Gaussians, Mesh, Scene, render
from backlit.scene.conversion import nearest_gaussians
from backlit.scene.turning import turned

_PAGES = [".html", ".htm"]
_SPLATS = [*_PAGES, *SUFFIXES[Gaussians.kind]]
_COMPACT = [".compressed.ply", ".spz", ".sog", ".splat"]
_EXPORTS = {Gaussians.kind: _SPLATS, Ellipsoids.kind: _SPLATS, Mesh.kind: SUFFIXES[Mesh.kind]}

# A format's x, y and z, each as a sum of right, up and front. Splat viewers expect y down.
_SPLAT_AXES = ((-1, 0, 0), (0, -1, 0), (0, 0, 1))
_MESH_AXES = ((1, 0, 0), (0, 1, 0), (0, 0, 1))

_PROBES, _PROBE_SIDE = 6, 512


def require_format(output: Path, scene: Scene, ever: bool) -> None:
    if scene.kind not in _EXPORTS:
        raise io.FileError(output, f"cannot hold {scene.kind}, which no other program reads")
    if ever and not isinstance(scene, Ellipsoids):
        raise io.FileError(output, f"cannot hold {scene.kind} in EVER's layout")
    suffixes = [".ply"] if ever else _EXPORTS[scene.kind]
    if matching_suffix(output, suffixes) is None:
        raise io.FileError(output, f"must end in one of {', '.join(suffixes)} to hold {scene.kind}")
    require_replaceable(output)
    if Path(f"{output}{FRAMING_SUFFIX}").exists():
        raise io.FileError(output, "is the scene of a fit; choose another output")


def converted(
    path: Path, subject: Subject, capture: Path | None, steps: int | None, output: Path
) -> Subject:
    """Ellipsoids as Gaussians. Photos show the whole scene, so it is not cropped before this."""
    ellipsoids = subject.scene
    assert isinstance(ellipsoids, Ellipsoids)
    gaussians = nearest_gaussians(ellipsoids)
    with stage_bars() as stages:
        photos = None
        try:
            photos = photos_of(scene_file(path), subject.scene, subject.framing, capture, stages)
        except io.FileError as error:
            if capture is not None:
                raise
            warn(path, f"is converted without a refit, since its photos cannot be used: {error}")
        require_replaceable(output)
        if photos is not None:
            steps = default_steps(subject.device) if steps is None else steps
            gaussians = refit(gaussians, photos, steps, stages)

    if photos is None:
        likeness = _likeness(gaussians, ellipsoids, subject)
        print(f"As Gaussians, its pictures match the ellipsoids' to {likeness:.1f} dB.")
        print("With its photos, given as --capture, a refit would bring them closer.")
    else:
        before, after = _score(ellipsoids, photos), _score(gaussians, photos)
        print(
            f"On the {'held-out' if photos.held_out else 'training'} photos, the ellipsoids score "
            f"{before:.2f} dB, and the Gaussians {after:.2f} dB after {steps} steps of refitting."
        )
        print(
            f"The conversion {'gained' if after > before else 'cost'} {abs(after - before):.2f} dB."
        )
    return replace(subject, scene=gaussians)


def write(output: Path, subject: Subject, upright: bool) -> None:
    scene, framing = subject.scene, subject.framing
    format_axes = _MESH_AXES if isinstance(scene, Mesh) else _SPLAT_AXES
    rotation = torch.tensor(format_axes).double() @ framing.axes
    with _losses() as losses:
        if isinstance(scene, Gaussians) and matching_suffix(output, _PAGES):
            write_page(output, scene, framing)
        else:
            stored = _placed(scene, rotation, framing.center) if upright else scene
            is_ever = isinstance(scene, Ellipsoids)
            io.write_scene(output, stored, ply_convention="ever" if is_ever else None)
    what = {Mesh.kind: "triangles", Gaussians.kind: "splats"}.get(scene.kind, scene.kind)
    print(f"Wrote {len(scene):,} {what} to {output}, {output.stat().st_size / 1e6:.3g} MB.")
    for loss in losses:
        print(f"{loss[0].upper()}{loss[1:]}.")

    if matching_suffix(output, _COMPACT):
        again = io.read_scene(output).to(subject.device)
        if upright:
            again = _placed(again, rotation.T, -rotation @ framing.center)
        print(f"Its pictures match the scene's to {_likeness(again, scene, subject):.1f} dB.")


@contextmanager
def _losses() -> Iterator[list[str]]:
    """What a format leaves out is part of the result, to be listed with it."""
    causes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", io.FileWarning)
        yield causes
    for each in caught:
        if isinstance(each.message, io.FileWarning):
            causes.append(each.message.args[1])
        else:
            warnings.warn(each.message, stacklevel=1)


def _placed(scene: Scene, rotation: Tensor, center: Tensor) -> Scene:
    """With `center` at zero, and turned about it."""
    if isinstance(scene, Mesh):
        vertices = (scene.vertices.double() - center.to(scene.vertices.device)).cpu() @ rotation.T
        moved = replace(scene, vertices=vertices.to(scene.vertices), origin=ZERO)
        if scene.stored_normals is None:
            return moved
        return moved.with_normals(scene._with_stored_normals(0).double().cpu() @ rotation.T)
    assert isinstance(scene, Gaussians | Ellipsoids)
    return turned(replace(scene, means=scene.means - center.to(scene.means), origin=ZERO), rotation)


def _score(scene: Scene, photos: Dataset) -> float:
    return fmean(each.psnr for each in report.compare(scene, photos))


@torch.no_grad()
def _likeness(scene: Scene, reference: Scene, subject: Subject) -> float:
    """The PSNR of one scene's pictures against another's, from where the subject is seen."""
    scores = []
    for camera in _probes(subject):
        camera, background = camera.to(subject.device), subject.framing.background
        pair = (render(each, camera).over(background).clamp(0, 1) for each in (scene, reference))
        scores.append(float(psnr(*pair)))
    return fmean(scores)


def _probes(subject: Subject) -> Sequence[Camera]:
    up = subject.framing.up
    return [
        each.camera(up, _PROBE_SIDE, _PROBE_SIDE) for each in subject.framing.turntable(_PROBES)
    ]
