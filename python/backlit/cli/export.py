"""`backlit export`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from backlit.cli.options import Device, PlyConvention, Up, up_vector


def export(
    path: Annotated[Path, Argument(help="A scene file, or the folder of a fit.")],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Splats: .html, .spz, .sog, .ply, .compressed.ply or .splat. "
            "A mesh: .glb, .obj, .ply or .stl.",
        ),
    ],
    coordinates: Annotated[
        Literal["upright", "capture"],
        Option(help="Upright and centred in the format's axes, or those of the scene's cameras."),
    ] = "upright",
    up: Up = None,
    capture: Annotated[
        Path | None,
        Option(
            help="The photos to which converted ellipsoids are refitted.", show_default="the fit's"
        ),
    ] = None,
    refit_steps: Annotated[
        int | None,
        Option(min=0, help="Steps of that refit.", show_default="1000 on a GPU, 200 on the CPU"),
    ] = None,
    ever: Annotated[
        bool, Option("--ever", help="Keep ellipsoids as they are, in a .ply of EVER's layout.")
    ] = False,
    ply_convention: PlyConvention = None,
    device: Device = None,
) -> None:
    """Write a scene for other programs, or as one web page. The suffix names the format."""
    from backlit.cli import exporting
    from backlit.cli.subject import Subject
    from backlit.io import FileError
    from backlit.io.files import Inputs
    from backlit.scene import Ellipsoids
    from backlit.scene.defaults import default_device

    direction = up_vector(up)
    with Inputs().recording():
        subject = Subject.read(path, default_device(device), ply_convention).upright(direction)
        exporting.require_format(output, subject.scene, ever)
        if not len(subject.cropped().scene):
            raise FileError(path, "has nothing inside its crop box; `backlit view` changes that")
        if isinstance(subject.scene, Ellipsoids) and not ever:
            subject = exporting.converted(path, subject, capture, refit_steps, output)
        exporting.write(output, subject.cropped(), upright=coordinates == "upright")
