"""`backlit render`"""

import math
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from backlit.cli.options import Device, PlyConvention, Seed, Show, Up, up_vector


def render(
    path: Annotated[Path, Argument(help="A scene file, or the folder of a fit.")],
    output: Annotated[
        Path,
        Option("--output", "-o", help="A picture; for many, a folder, or a .gif or .webp to loop."),
    ],
    size: Annotated[
        str | None,
        Option(metavar="WxH", help="In pixels.", show_default="512x512, or the cameras'"),
    ] = None,
    cameras: Annotated[
        Path | None, Option(metavar="CAPTURE", help="Draw one picture for each of its cameras.")
    ] = None,
    turntable: Annotated[
        int | None, Option(metavar="N", min=1, help="Draw N pictures from all round.")
    ] = None,
    show: Annotated[Show, Option(help="What to draw.")] = "color",
    azimuth: Annotated[float, Option(help="Degrees round the scene.")] = 30,
    elevation: Annotated[float, Option(help="Degrees above the horizon.")] = 20,
    up: Up = "y",
    background: Annotated[
        str | None, Option(help="Such as white or #203040.", show_default="transparent")
    ] = None,
    ply_convention: PlyConvention = None,
    device: Device = None,
    seed: Seed = 0,
) -> None:
    """Draw a scene: framed by itself, on a turntable, or from the cameras of a capture."""
    from backlit.cli.pictures import capture_cameras, write_pictures
    from backlit.cli.subject import Subject

    if cameras is not None and turntable is not None:
        raise BadParameter("--cameras and --turntable contradict each other")
    if not math.isfinite(azimuth + elevation):
        raise BadParameter("--azimuth and --elevation must be finite")
    if (sides := re.fullmatch(r"([1-9]\d{0,4})(?:[xX×]([1-9]\d{0,4}))?", size or "512")) is None:
        raise BadParameter(
            f"must be like 640x480, each side below 100000, but is {size!r}", param_hint="--size"
        )
    width, height = int(sides[1]), int(sides[2] or sides[1])

    subject = Subject(path, device, ply_convention)
    if cameras is not None:
        views = capture_cameras(cameras, (width, height) if size else None)
    else:
        count = turntable or 1
        views = {
            f"{i:04}": subject.framed(
                azimuth + 360 * i / count, elevation, up_vector(up), width, height
            )
            for i in range(count)
        }
    write_pictures(subject, views, output, show, background, many=bool(cameras or turntable))
