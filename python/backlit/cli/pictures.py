"""The files that `backlit render` writes: their names and their formats."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import ImageColor
from torch import Tensor

from backlit import io
from backlit._core import ArgumentError
from backlit.cli.progress import counted
from backlit.cli.subject import Subject
from backlit.io.capture_formats import is_capture
from backlit.io.files import replacing, require_replaceable
from backlit.io.formats import scene_file
from backlit.io.framing import read_framing
from backlit.io.images import WITH_ALPHA, encode, is_picture_name
from backlit.io.video_writer import VIDEO_SUFFIXES, write_video
from backlit.scene import Camera, Scene

_LOOP_FRAME_MILLISECONDS = 40
_LOOPS = (".gif", ".webp")


def cameras_of(path: Path, scene: Scene, size: tuple[int, int] | None) -> dict[str, Camera]:
    """Of a capture or a fit: by the stem of each photo's name, or by more where stems repeat."""
    named = list(_cameras_of_fit(path, scene).items()) or [
        (frame.name, frame.camera) for frame in io.read_capture(path, origin=scene.origin).frames
    ]
    paths = [PurePosixPath(name.replace("\\", "/")) for name, _ in named]
    choices = (
        [each.stem for each in paths],
        [f"{each.parent.name}_{each.stem}" for each in paths],
        [f"{index:04}_{each.stem}" for index, each in enumerate(paths)],
    )
    names = next(names for names in choices if len(set(names)) == len(named))
    cameras = (camera.resized(*size) if size else camera for _, camera in named)
    return dict(zip(names, cameras, strict=True))


def _cameras_of_fit(path: Path, scene: Scene) -> Mapping[str, Camera]:
    if is_capture(path) or not path.is_dir():
        return {}
    return read_framing(scene_file(path), scene).cameras


def is_video(output: str) -> bool:
    return _suffix(output) in VIDEO_SUFFIXES


def write_pictures(
    subject: Subject,
    cameras: Mapping[str, Camera],
    output: str,
    show: str,
    background: str | None,
    many: bool,
) -> None:
    """`output` is as it was typed, since a slash at its end makes it a folder."""
    path, suffix = Path(output), _suffix(output)
    color = _background(background, suffix, subject.framing.background)

    def pictures() -> Iterator[Tensor]:
        return (subject.picture(each, show, color) for each in counted(cameras.values(), "drawing"))

    if suffix in VIDEO_SUFFIXES or (many and suffix in _LOOPS):
        if len({(each.width, each.height) for each in cameras.values()}) > 1:
            raise io.FileError(path, "needs pictures of one size, and these differ; give --size")
        (_write_loop if suffix in _LOOPS else write_video)(path, pictures())
        return

    paths = _paths(path, suffix, list(cameras) if many else None)
    for each in paths:  # None is written unless all may be.
        require_replaceable(each)
    if suffix == ".npy":
        for each, camera in zip(paths, counted(cameras.values(), "drawing"), strict=True):
            with replacing(each) as partial, partial.open("wb") as file:
                np.save(file, subject.channels(camera, show)[0].cpu().numpy())
    else:
        for each, picture in zip(paths, pictures(), strict=True):
            io.write_image(each, picture)


def _suffix(output: str) -> str:
    """Empty for a folder."""
    is_folder = output.endswith(("/", "\\")) or Path(output).is_dir()
    return "" if is_folder else Path(output).suffix.lower()


def _paths(output: Path, suffix: str, names: Sequence[str] | None) -> list[Path]:
    if names and not suffix:
        return [output / f"{name}.png" for name in names]
    if not (suffix == ".npy" or (suffix and is_picture_name(output))):
        choices = "must end in .png, .jpg, .npy, .mp4 or another such format"
        raise io.FileError(output, f"{choices}, or in a slash to be a folder" if names else choices)
    return [output.with_stem(f"{output.stem}_{name}") for name in names] if names else [output]


def _background(asked: str | None, suffix: str, grey: float) -> list[float] | None:
    if asked is None:
        return None if suffix in ("", *WITH_ALPHA) else [grey] * 3
    try:
        return [channel / 255 for channel in ImageColor.getrgb(asked)[:3]]
    except ValueError as error:
        raise ArgumentError(f"--background: {error}") from error


def _write_loop(path: Path, pictures: Iterable[Tensor]) -> None:
    with replacing(path) as partial:
        first, *rest = map(encode, pictures)
        first.save(
            partial, save_all=True, append_images=rest, duration=_LOOP_FRAME_MILLISECONDS, loop=0
        )
