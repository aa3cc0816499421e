"""The files that `backlit render` writes: their names and their formats."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageColor

from backlit import io
from backlit._core import ArgumentError
from backlit.cli.subject import Subject
from backlit.io.files import replacing
from backlit.io.images import encode
from backlit.scene import Camera

_LOOP_FRAME_MILLISECONDS = 40
_WITH_ALPHA, _LOOPS = (".png", ".webp", ".tif", ".tiff", ".tga"), (".gif", ".webp")


def capture_cameras(path: Path, size: tuple[int, int] | None) -> dict[str, Camera]:
    """By the stem of each photo's name, or by more of that name where stems repeat."""
    frames = io.read_capture(path).frames
    paths = [PurePosixPath(frame.name.replace("\\", "/")) for frame in frames]
    choices = (
        [each.stem for each in paths],
        [f"{each.parent.name}_{each.stem}" for each in paths],
        [f"{index:04}_{each.stem}" for index, each in enumerate(paths)],
    )
    names = next(names for names in choices if len(set(names)) == len(frames))
    cameras = (frame.camera.resized(*size) if size else frame.camera for frame in frames)
    return dict(zip(names, cameras, strict=True))


def write_pictures(
    subject: Subject,
    cameras: Mapping[str, Camera],
    output: Path,
    show: str,
    background: str | None,
    many: bool,
) -> None:
    suffix = "" if output.is_dir() else output.suffix.lower()
    known = suffix == ".npy" or Image.registered_extensions().get(suffix) in Image.SAVE
    if not many and not known:
        raise io.FileError(output, "must end in .png, .jpg, .npy or another picture format")
    if background is None and known and suffix not in _WITH_ALPHA:
        background = "white"
    try:
        color = None if background is None else [c / 255 for c in ImageColor.getrgb(background)[:3]]
    except ValueError as error:
        raise ArgumentError(f"--background: {error}") from error

    if many and suffix in _LOOPS:
        first, *rest = (encode(subject.picture(each, show, color)) for each in cameras.values())
        with replacing(output) as partial:
            first.save(
                partial,
                save_all=True,
                append_images=rest,
                duration=_LOOP_FRAME_MILLISECONDS,
                loop=0,
            )
        return
    for name, camera in cameras.items():
        path = output / f"{name}.png"
        if known:
            path = output.with_stem(f"{output.stem}_{name}") if many else output
        if suffix == ".npy":
            with replacing(path) as partial, partial.open("wb") as file:
                np.save(file, subject.channels(camera, show)[0].cpu().numpy())
        else:
            io.write_image(path, subject.picture(camera, show, color))
