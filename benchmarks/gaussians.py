"""Times splatting through the gsplat drop-in, beside gsplat if that is installed.

    python benchmarks/gaussians.py SCENE CAPTURE

SCENE is a file of splats, and CAPTURE has the held-out cameras that see it, as pinholes. `small`
is the scene as it is, `large` has pictures three times as wide and high, and `millions` also
divides each splat in 16. A `frame` is one picture at degree 3, and a `step` adds the gradients of
all parameters. Times are per picture.
"""

import argparse
import importlib
import importlib.util
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from timing import measure
from torch import Tensor

from backlit import Camera, Gaussians, io
from backlit.compat.gsplat import quat_scale_to_covar_preci

#: The zoom, and the parts of each splat.
WORKLOADS = {"small": (1, 1), "large": (3, 1), "millions": (3, 16)}


def parameters(scene: Gaussians, parts: int) -> list[Tensor]:
    """In gsplat's order. The parts of a splat are smaller ones drawn from it, in random order."""
    harmonics = scene.features.new_zeros(len(scene), 16, 3)
    harmonics[:, : scene.features.shape[1]] = scene.features[:, :16]
    arrays = [scene.means, scene.quats, scene.scales, scene.opacities, harmonics]
    if parts > 1:
        rows = torch.randperm(parts * len(scene), device=scene.means.device) // parts
        covariances, _ = quat_scale_to_covar_preci(scene.quats.double(), scene.scales.double())
        spread = torch.linalg.cholesky_ex(covariances).L.float()[rows]
        arrays = [array[rows] for array in arrays]
        arrays[0] += (spread * torch.randn_like(arrays[0])[:, None]).sum(-1)
        arrays[2] /= torch.e
    return [array.detach().contiguous().requires_grad_() for array in arrays]


def view_of(camera: Camera, zoom: int) -> tuple[Tensor, Tensor, int, int]:
    fx, fy, cx, cy = (zoom * camera.intrinsics[0]).tolist()
    matrix = camera.intrinsics.new_tensor([[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]])
    return camera.world_to_camera, matrix, zoom * camera.width, zoom * camera.height


def sweep(module: Any, leaves: list[Tensor], views: list[Any], step: bool) -> Callable[[], None]:
    arriving = leaves[0].new_empty(1, views[0][3], views[0][2], 3).normal_()

    def draw(view: Any) -> None:
        with torch.set_grad_enabled(step):
            image = module.rasterization(*leaves, *view, sh_degree=3, packed=False)[0]
        if step:
            torch.autograd.grad(image, leaves, arriving)

    def run() -> None:
        for view in views:
            draw(view)

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("scene", type=Path)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--deterministic", action="store_true")
    parser.add_argument("--kernels", action="store_true", help="also list each kernel's time")
    arguments = parser.parse_args()
    torch.use_deterministic_algorithms(arguments.deterministic, warn_only=True)
    torch.manual_seed(0)

    scene = io.read_scene(arguments.scene).to(arguments.device)
    if not isinstance(scene, Gaussians):
        parser.error(f"{arguments.scene} holds no Gaussians")
    frames = io.read_capture(arguments.capture, origin=scene.origin).frames
    cameras = [frame.camera.to(arguments.device) for frame in frames if frame.held_out]
    cuda = scene.means.is_cuda
    modules = ["backlit.compat.gsplat"] + ["gsplat"] * bool(
        cuda and importlib.util.find_spec("gsplat")
    )
    for workload in arguments.workloads:
        zoom, parts = WORKLOADS[workload]
        leaves, views = parameters(scene, parts), [view_of(camera, zoom) for camera in cameras]
        for module in modules:
            for stage in ("frame", "step"):
                run = sweep(importlib.import_module(module), leaves, views, stage == "step")
                figures = measure(run, cuda, arguments.repeats)
                kernels = figures.pop("kernels", {})
                row = {k: round(v if k == "MiB" else v / len(views), 3) for k, v in figures.items()}
                print(f"{workload:9} {module:22} {stage:6} {json.dumps(row)}", flush=True)
                for name, time in kernels.items() if arguments.kernels else ():
                    print(f"    {time / len(views):7.4f} {name.replace('backlit::', '')[:90]}")


if __name__ == "__main__":
    main()
