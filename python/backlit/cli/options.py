"""Options that several commands share."""

from typing import Annotated, Literal

import typer

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
Show = Literal["color", "depth", "normals"]

Device = Annotated[
    str | None, typer.Option(help="cpu, cuda or cuda:N.", show_default="CUDA if it can be used")
]
PlyConvention = Annotated[
    Literal["ever", "splat"] | None,
    typer.Option(help="What a PLY file's fields mean, where the file does not tell."),
]
Seed = Annotated[int, typer.Option(help="Has no effect: nothing in a picture is random.")]
Up = Annotated[Axis, typer.Option(help="The scene's upward axis.")]


def up_vector(up: str) -> list[float]:
    sign = -1.0 if up.startswith("-") else 1.0
    return [sign * (axis == up[-1]) for axis in "xyz"]
