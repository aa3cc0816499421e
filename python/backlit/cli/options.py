"""Options that several commands share."""

import math
from typing import Annotated, Literal

import typer

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8080

Show = Literal["color", "depth", "normals"]

Device = Annotated[
    str | None, typer.Option(help="cpu, cuda or cuda:N.", show_default="CUDA if it can be used")
]
Host = Annotated[str, typer.Option(help="The address on which the viewer listens.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The viewer's; 0 takes any free one.")]
PlyConvention = Annotated[
    Literal["ever", "splat"] | None,
    typer.Option(help="What a PLY file's fields mean, where the file does not tell."),
]
Seed = Annotated[int, typer.Option(help="Has no effect: nothing in a picture is random.")]
Up = Annotated[
    str | None,
    typer.Option(
        metavar="AXIS",
        help="Which way is up: an axis such as z or -y, or a vector such as 0,0.6,0.8.",
        show_default="as the fit found, or as the file's format has it",
    ),
]


def up_vector(up: str | None) -> list[float] | None:
    if up is None:
        return None
    if up.removeprefix("-") in ("x", "y", "z"):
        return [(-1.0 if up[0] == "-" else 1.0) * (axis == up[-1]) for axis in "xyz"]
    try:
        x, y, z = map(float, up.split(","))
    except ValueError:
        x = y = z = 0
    if not 0 < (length := math.hypot(x, y, z)) < math.inf:
        message = f"must be an axis such as z or -y, or a vector x,y,z, but is {up!r}"
        raise typer.BadParameter(message, param_hint="--up")
    return [x / length, y / length, z / length]
