"""Times `march_volumes` on shells of boxes, at the sizes that avatar and object models use.

Each figure is the median time of a whole call, the tree's construction included. The heads
and the object go through the drop-in for MVP.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from timing import wall_time
from torch import Tensor
from torch.nn.functional import normalize
from volume_workloads import SUBJECTS, Subject, arguments_for, cube_points

from backlit.compat.mvp import mvpraymarch
from backlit.scene import Camera
from backlit.torch import march_volumes


@dataclass(frozen=True)
class Workload:
    boxes: int = 16384
    voxels: int = 8
    side: int = 1024
    step: float = 0.01
    accumulation: str = "additive"
    stored: torch.dtype = torch.float32
    #: Takes the rays in random order.
    shuffled: bool = False


USUAL = Workload()
WORKLOADS = {
    "a shell of 16,384 × 8³": USUAL,
    "the same, float16": replace(USUAL, stored=torch.float16),
    "the same, multiplicative": replace(USUAL, accumulation="multiplicative"),
    "the same, 256² shuffled rays": replace(USUAL, side=256, shuffled=True),
    "262,144 of 8³": replace(USUAL, boxes=262_144),
    "262,144 of 8³, 4096², step 0.0025": replace(USUAL, boxes=262_144, side=4096, step=0.0025),
}


def make_boxes(workload: Workload) -> dict[str, Tensor]:
    """Boxes in no order over the unit sphere, three deep, and opaque only towards the bottom."""
    count = workload.boxes
    index = torch.randperm(count).double()
    height, angle = 2 * (index + 0.5) / count - 1, index * math.tau / 1.618033988749895
    radius = (1 - height.square()).sqrt()
    normals = torch.stack([radius * angle.cos(), height, radius * angle.sin()], -1).float()
    tangents = normalize(normals.cross(torch.randn(count, 3), -1), dim=-1)
    half = 0.9 * math.sqrt(4 * math.pi / count)
    depth = max(0.6 * half, 4 * workload.step)

    templates = torch.rand(count, *[workload.voxels] * 3, 4)
    below_surface = (-8 * cube_points(workload.voxels)[..., 2]).sigmoid()
    templates[..., 3] *= below_surface * (2.2 - 2 * normals[:, 1, None, None, None]) / depth
    boxes = {
        "positions": normals,
        "rotations": torch.stack([tangents, normals.cross(tangents, -1), normals], -1),
        "scales": torch.tensor([half, half, depth]).repeat(count, 1),
        "templates": templates.to(workload.stored),
    }
    return {name: tensor.requires_grad_() for name, tensor in boxes.items()}


#: A function that draws a picture, and the leaves that it draws from.
Drawing = tuple[Callable[[], Tensor], list[Tensor]]


def native(workload: Workload, shrink: int) -> Drawing:
    torch.manual_seed(0)
    side, boxes = max(workload.side // shrink, 1), make_boxes(workload)
    rays = Camera.orbit(20, 10, 3.5, width=side, height=side).rays()
    origins, directions = (each.contiguous() for each in rays)
    if workload.shuffled:
        directions = directions.view(-1, 3)[torch.randperm(side * side)].view_as(origins)
    options: dict[str, Any] = {"step": workload.step, "accumulation": workload.accumulation}
    return lambda: march_volumes(origins, directions, **boxes, **options).color, [*boxes.values()]


def through_drop_in(subject: Subject, shrink: int) -> Drawing:
    arguments = arguments_for(subject, shrink)
    tensors = [*arguments["primtransf"], arguments["template"], arguments["warp"]]
    return lambda: mvpraymarch(**arguments), [t.requires_grad_() for t in tensors if t is not None]


def measure(draw: Callable[[], Tensor], leaves: list[Tensor], repeats: int) -> list[str]:
    upstream = torch.rand_like(draw())
    cuda = upstream.is_cuda

    def step() -> None:
        torch.autograd.grad(draw(), leaves, upstream)

    cells = [f"{wall_time(each, cuda, repeats):.2f}" for each in (torch.no_grad()(draw), step)]
    if cuda:
        held = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        step()
        cells.append(f"{(torch.cuda.max_memory_allocated() - held) / 2**20:.0f}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--shrink", type=int, default=1, help="divides each image's sides")
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--only", default="", help="runs the workloads with this in their name")
    parser.add_argument("--deterministic", action="store_true")
    arguments = parser.parse_args()
    torch.use_deterministic_algorithms(arguments.deterministic, warn_only=True)
    device = torch.device(arguments.device)
    cuda = device.type == "cuda"

    print(torch.cuda.get_device_name() if cuda else f"CPU, {torch.get_num_threads()} threads")
    print("| workload | forward, ms | with backward, ms |" + " peak MiB above the inputs |" * cuda)
    makers = {name: partial(through_drop_in, each) for name, each in SUBJECTS.items()}
    makers |= {name: partial(native, each) for name, each in WORKLOADS.items()}
    for name, make in makers.items():
        if arguments.only in name:
            with device:
                drawing = make(arguments.shrink)
            print("|", " | ".join([name, *measure(*drawing, arguments.repeats)]), "|", flush=True)


if __name__ == "__main__":
    main()
