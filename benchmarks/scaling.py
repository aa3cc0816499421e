"""Shows how time and memory grow when a scene, or its picture, is made ten times as large.

Each figure is for one call forward and backward. Memory is PyTorch's peak above the inputs, which
it counts on CUDA only.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace

import mesh_workloads
import torch
from torch.autograd import grad

import ellipsoids
import mesh
import volumes
from backlit.scene import Camera
from backlit.torch import march_volumes

Step = Callable[[], object]


def mesh_step(count: int, side: int, device: torch.device) -> Step:
    workload = replace(mesh_workloads.TORI["asset"], triangles=count, views=1, side=side)
    return mesh.native_stages(mesh_workloads.build(workload, str(device)))["fused"]


def volumes_step(count: int, side: int, device: torch.device) -> Step:
    with device:
        boxes = volumes.make_boxes(replace(volumes.USUAL, boxes=count))
    rays = Camera.orbit(20, 10, 3.5, width=side, height=side).to(device).rays()
    origins, directions = (each.contiguous() for each in rays)

    def step() -> object:
        color = march_volumes(origins, directions, **boxes, step=volumes.USUAL.step).color
        return grad(color.sum(), list(boxes.values()))

    return step


def ellipsoids_step(count: int, side: int, device: torch.device) -> Step:
    scene, cameras = ellipsoids.made_up(count, device)
    leaves = [scene.means, scene.scales, scene.quats, scene.densities, scene.features]
    for leaf in leaves:
        leaf.requires_grad_()
    draw, camera = ellipsoids.tiles(scene), cameras[0].resized(side, side * 9 // 16)
    return lambda: grad(draw(camera).sum(), leaves)


#: The usual number of primitives, and the usual width of a picture.
FAMILIES = {
    "triangles": (mesh_step, 1_000_000, 1024),
    "boxes": (volumes_step, 16_384, 1024),
    "ellipsoids": (ellipsoids_step, 1_000_000, 1280),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--shrink", type=int, default=1, help="divides primitives and pixels")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    device = torch.device(arguments.device)

    print("| | Usual | 10 x primitives | 10 x pixels | 10 x both |")
    for name, (make_step, count, side) in FAMILIES.items():
        cells = []
        for primitives, pixels in ((1, 1), (10, 1), (1, 10), (10, 10)):
            torch.manual_seed(0)
            width = round(side * (pixels / arguments.shrink) ** 0.5)
            step = make_step(count * primitives // arguments.shrink, width, device)
            figures = mesh.measure(step, device.type == "cuda", arguments.repeats)
            memory = f", {figures['MiB']:.0f} MiB" if "MiB" in figures else ""
            cells.append(f"{figures['wall']:.1f} ms{memory}")
        print(f"| {count // arguments.shrink:,} {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
