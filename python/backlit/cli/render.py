"""`backlit render`"""

import math
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from backlit.cli.options import Device, PlyConvention, Seed, Show, Up, up_vector

_VIDEO_FRAMES = 180
_PHOTOS = "as the photos were taken"


def render(
    path: Annotated[Path, Argument(help="A scene file, or the folder of a fit.")],
    output: Annotated[
        str,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A picture or an .mp4; for many pictures, a folder, or a .gif or .webp to loop.",
        ),
    ],
    size: Annotated[
        str | None,
        Option(metavar="WxH", help="In pixels.", show_default="512x512, or the cameras'"),
    ] = None,
    cameras: Annotated[
        Path | None, Option(metavar="CAPTURE", help="Draw from each camera of a capture or a fit.")
    ] = None,
    turntable: Annotated[
        int | None,
        Option(metavar="N", min=1, max=100_000, help="Draw N pictures along the photos' arc."),
    ] = None,
    show: Annotated[Show, Option(help="What to draw.")] = "color",
    azimuth: Annotated[
        float | None, Option(help="Degrees round the scene.", show_default=f"{_PHOTOS}, or 30")
    ] = None,
    elevation: Annotated[
        float | None, Option(help="Degrees above the horizon.", show_default=f"{_PHOTOS}, or 20")
    ] = None,
    up: Up = None,
    background: Annotated[
        str | None, Option(help="Such as white or #203040.", show_default="transparent")
    ] = None,
    ply_convention: PlyConvention = None,
    device: Device = None,
    seed: Seed = 0,
) -> None:
    """Draw a scene: framed by itself, on a turntable, or from the cameras of a capture."""
    from backlit.cli.pictures import cameras_of, is_video, write_pictures
    from backlit.cli.subject import Subject
    from backlit.io import FileError
    from backlit.io.files import Inputs
    from backlit.scene.defaults import default_device

    if cameras is not None and turntable is not None:
        raise BadParameter("--cameras and --turntable contradict each other")
    if not math.isfinite((azimuth or 0) + (elevation or 0)):
        raise BadParameter("--azimuth and --elevation must be finite")
    if (sides := re.fullmatch(r"([1-9]\d{0,4})(?:[xX×]([1-9]\d{0,4}))?", size or "512")) is None:
        raise BadParameter(
            f"must be like 640x480, each side below 100000, but is {size!r}", param_hint="--size"
        )
    width, height = int(sides[1]), int(sides[2] or sides[1])
    direction = up_vector(up)

    with Inputs().recording():
        subject = Subject.read(path, default_device(device), ply_convention)
        subject = subject.upright(direction).cropped()
        if not len(subject.scene):
            raise FileError(path, "has nothing inside its crop box; `backlit view` changes that")
        if cameras is not None:
            views = cameras_of(cameras, subject.scene, (width, height) if size else None)
        else:
            count = turntable or (_VIDEO_FRAMES if is_video(output) else 1)
            viewpoints = subject.framing.turntable(count, width / height, azimuth, elevation)
            views = {
                f"{i:04}": each.camera(subject.framing.up, width, height)
                for i, each in enumerate(viewpoints)
            }
        write_pictures(subject, views, output, show, background, many=bool(cameras or turntable))
