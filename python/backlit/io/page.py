"""One HTML file that shows Gaussians, and needs nothing else: no server and no network."""

import base64
import html
import json
import math
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from string import Template

import torch

from backlit.io.errors import blaming
from backlit.io.losses import reduced_to
from backlit.io.origin import ZERO
from backlit.io.spz import HALF_TURN, encode_spz
from backlit.io.writers import SPZ_CAPACITY, write_files
from backlit.scene import Gaussians
from backlit.scene.framing import Framing
from backlit.scene.turning import turned
from backlit.scene.viewpoints import angles_of

# The splats are one string, and a browser's longest is 512 MB.
MOST_SPLATS = 5_000_000


def write_page(path: Path, gaussians: Gaussians, framing: Framing) -> None:
    """The page opens as `backlit view` does. Its world has y up and a subject of radius 1."""
    scene, axes = gaussians.detach().to("cpu"), framing.axes
    means = (scene.means - framing.center.to(scene.means)) / framing.radius
    scene = replace(scene, means=means, scales=scene.scales / framing.radius, origin=ZERO)
    scene = turned(scene, torch.tensor(HALF_TURN).double() @ axes)  # SPZ turns them back.

    opening = framing.opening()
    target = torch.tensor(opening.target, dtype=torch.float64)
    backward = -opening.camera(framing.up, 1, 1).world_to_camera[:, 2, :3].double()
    azimuth, elevation = angles_of(backward @ axes.T, torch.tensor([0.0, 1, 0]).double())
    settings = {
        "target": (axes @ (target - framing.center) / framing.radius).tolist(),
        "azimuth": math.radians(azimuth),
        "elevation": math.radians(elevation),
        "distance": opening.distance / framing.radius,
        "tangent": math.tan(math.radians(opening.fov) / 2),
        "background": framing.background,
    }
    with blaming(path):
        if len(scene) > MOST_SPLATS:
            raise ValueError(f"a page holds up to {MOST_SPLATS:,} splats; crop them, or write .sog")
        splats = encode_spz(reduced_to(SPZ_CAPACITY._replace(degree=3), path, scene))
        page = Template(_resource("page.html")).substitute(
            title=html.escape(path.stem),
            settings=json.dumps(settings),
            splats=base64.b64encode(splats).decode(),
            script=_resource("page.js"),
        )
        write_files(path, {path.name: page.encode(errors="replace")})


def _resource(name: str) -> str:
    return (files("backlit.io") / name).read_text("utf-8")
