"""Times ellipsoids from the held-out cameras of a capture, beside gsplat if that is installed.

    backlit fit ellipsoids CAPTURE -o out/fit
    python benchmarks/ellipsoids.py out/fit/scene.ply CAPTURE

Without arguments it draws a made-up scene. Times are wall times in milliseconds per picture, the
median over several passes through the views, and include shading at degree 3. gsplat draws the
Gaussians that have the ellipsoids' covariance and coverage. Shuffled rays and the EVER drop-in are
timed at a zoom of up to 1.
"""

import argparse
import importlib
import importlib.util
import json
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

import backlit.torch as ops
from backlit import io
from backlit.compat.ever import trace_rays
from backlit.scene import Camera, Ellipsoids
from backlit.scene.ellipsoids import alphas_of, densities_of, traced

MIN_TRANSMITTANCE = 1 / 255

Draw = Callable[[Camera], Tensor]


def made_up(count: int, device: torch.device) -> tuple[Ellipsoids, list[Camera]]:
    """A ball of flakes, with about as many hits per ray whatever their number."""
    with device:
        means = torch.nn.functional.normalize(torch.randn(count, 3), dim=-1)
        means *= 1 + 0.02 * torch.randn(count, 1)
        scales = (0.5 * torch.randn(count, 3)).exp() * torch.tensor([8, 5, 1.5]) / count**0.5
        densities = densities_of(0.5 * torch.rand(count), scales)
        features = torch.randn(count, 16, 3) / torch.arange(1, 17)[:, None]
        scene = Ellipsoids(means, scales, torch.randn(count, 4), densities, features)
    cameras = Camera.orbit([0, 90, 180, 270], 20, 2, width=640, height=360).to(device)
    return scene, [cameras[i] for i in range(len(cameras))]


def held_out(capture: Path, device: torch.device) -> list[Camera]:
    return [frame.camera.to(device) for frame in io.read_capture(capture).frames if frame.held_out]


def tiles(scene: Ellipsoids, depth: bool = True) -> Draw:
    def draw(camera: Camera) -> Tensor:
        return traced(scene, camera, min_transmittance=MIN_TRANSMITTANCE, depth=depth).color

    return draw


def tracing(scene: Ellipsoids, cameras: list[Camera], shuffled: bool = False) -> Draw:
    """Builds its BVH in every call."""
    rays = {camera: [each.contiguous() for each in camera.rays()] for camera in cameras}
    for camera in cameras if shuffled else ():
        order = torch.randperm(camera.width * camera.height, device=scene.means.device)
        rays[camera] = [each.view(-1, 3)[order] for each in rays[camera]]
    shapes = scene.means, scene.scales, scene.quats, scene.densities

    def draw(camera: Camera) -> Tensor:
        features = ops.shade_ellipsoids(scene.means, scene.features, camera.positions)[0]
        color: Tensor = ops.trace_ellipsoids(
            *shapes, features, *rays[camera], min_transmittance=MIN_TRANSMITTANCE
        ).color
        return color

    return draw


def as_ever(scene: Ellipsoids, cameras: list[Camera], probe: Tensor) -> Draw:
    """As EVER's trainer calls its tracer: a list of rays, with a projection for each."""
    rays = {camera: [each.reshape(-1, 3) for each in camera.rays()] for camera in cameras}
    shapes = scene.means, scene.scales, scene.quats, scene.densities
    most = max(camera.width * camera.height for camera in cameras)
    projections = torch.eye(4, device=probe.device).repeat(most, 1, 1)

    def draw(camera: Camera) -> Tensor:
        features = ops.shade_ellipsoids(scene.means, scene.features, camera.positions)[0]
        extras = {"dL_dmeans2D": probe, "wcts": projections, "return_extras": True}
        return trace_rays(*shapes, features, *rays[camera], **extras)[0]

    return draw


def splatting(scene: Ellipsoids, cameras: list[Camera]) -> tuple[Draw, list[Tensor]]:
    gsplat = importlib.import_module("gsplat")
    opacities = (alphas_of(scene.densities, scene.scales) / 0.55).clamp(max=0.99)
    parts = scene.means, scene.quats, scene.scales / math.sqrt(5), opacities, scene.features
    leaves = [each.detach().requires_grad_() for each in parts]
    matrices = {}
    for camera in cameras:
        fx, fy, cx, cy = camera.intrinsics[0].tolist()
        matrices[camera] = scene.means.new_tensor([[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]])

    def draw(camera: Camera) -> Tensor:
        view = camera.world_to_camera, matrices[camera], camera.width, camera.height
        color: Tensor = gsplat.rasterization(*leaves, *view, sh_degree=3, packed=False)[0]
        return color

    return draw, leaves


def milliseconds(draw: Draw, cameras: list[Camera], leaves: list[Tensor], passes: int) -> float:
    """With `leaves`, the time includes their gradients."""
    gradients = {camera: torch.randn_like(draw(camera)) for camera in cameras}
    times = []
    for _ in range(1 + passes):
        began = time.perf_counter()
        for camera in cameras:
            with torch.set_grad_enabled(bool(leaves)):
                color = draw(camera)
            if leaves:
                torch.autograd.grad(color, leaves, gradients[camera])
            if color.is_cuda:
                torch.cuda.synchronize()
        times.append((time.perf_counter() - began) / len(cameras))
    return round(1e3 * statistics.median(times[1:]), 2)


def measure(
    scene: Ellipsoids, cameras: list[Camera], passes: int, slow_paths: bool
) -> dict[str, float | str]:
    events = [
        traced(scene, c, min_transmittance=MIN_TRANSMITTANCE, count_events=True).ray_events
        for c in cameras
    ]
    figures: dict[str, float | str] = {
        "image": f"{cameras[0].width}x{cameras[0].height}",
        "primitives": len(scene),
        "surfaces per ray": round(statistics.fmean(float(e.float().mean()) for e in events), 1),
    }
    leaves = [scene.means, scene.scales, scene.quats, scene.densities, scene.features]
    for leaf in leaves:
        leaf.requires_grad_()
    renderers = {
        "render": (tiles(scene), leaves),
        "render without depth": (tiles(scene, depth=False), leaves),
        "trace": (tracing(scene, cameras), leaves),
    }
    if slow_paths:
        probe = scene.means.new_zeros(len(scene), 2, requires_grad=True)
        renderers["shuffled"] = tracing(scene, cameras, shuffled=True), leaves
        renderers["EVER"] = as_ever(scene, cameras, probe), [*leaves, probe]
    if scene.means.is_cuda and importlib.util.find_spec("gsplat"):
        renderers["gsplat"] = splatting(scene, cameras)
    for name, (draw, own) in renderers.items():
        figures[name] = milliseconds(draw, cameras, [], passes)
        figures[f"{name} with backward"] = milliseconds(draw, cameras, own, passes)
    if scene.means.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        milliseconds(tiles(scene), cameras, leaves, 1)
        figures["peak GB of render"] = round(torch.cuda.max_memory_allocated() / 1e9, 1)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("scene", nargs="?", type=Path)
    parser.add_argument("capture", nargs="?", type=Path)
    parser.add_argument("--zoom", type=float, nargs="+", default=[1, 3], help="image sizes")
    parser.add_argument("--primitives", type=int, default=250_000, help="of the made-up scene")
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--deterministic", action="store_true")
    arguments = parser.parse_args()
    torch.use_deterministic_algorithms(arguments.deterministic, warn_only=True)
    if arguments.scene and not arguments.capture:
        parser.error("a scene needs the capture whose cameras are to see it")

    torch.manual_seed(0)
    device = torch.device(arguments.device)
    if arguments.scene:
        scene = io.read_scene(arguments.scene)
        if not isinstance(scene, Ellipsoids):
            parser.error(f"{arguments.scene} holds no ellipsoids")
        scene, cameras = scene.to(device), held_out(arguments.capture, device)
    else:
        scene, cameras = made_up(arguments.primitives, device)
    for zoom in arguments.zoom:
        resized = [c.resized(round(zoom * c.width), round(zoom * c.height)) for c in cameras]
        print(json.dumps(measure(scene, resized, arguments.passes, zoom <= 1)), flush=True)


if __name__ == "__main__":
    main()
