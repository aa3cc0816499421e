"""Times the mesh operators, beside nvdiffrast and DRTK where those are installed.

    python benchmarks/mesh.py [--workloads asset ...] [--files MESH ...] [--stages step ...]

`raster` is forward only. Every other stage is forward plus backward: the four operators alone,
`bilinear` (texture with no mips), `adjacency` (antialias with no prebuilt topology), `shade`
(rasterize and interpolate) and `step`, the whole chain. `graph` replays that as a CUDA graph, and
`deterministic` runs it in that mode. All those go through the drop-in. `chain` is a step by the
native operators, with an antialiased mask too, and `fused` gives the same by `render_mesh`.
"""

import argparse
import contextlib
import importlib.util
import json
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from mesh_workloads import TORI, Scene, build, of_file
from timing import measure, wall_time
from torch import Tensor
from torch.autograd import grad
from torch.nn.functional import grid_sample

import backlit.compat.nvdiffrast
import backlit.torch as ops

Stages = dict[str, Callable[[], object]]


def cut(*tensors: Tensor) -> list[Tensor]:
    return [tensor.detach().requires_grad_() for tensor in tensors]


def drop_in_stages(dr: Any, scene: Scene) -> Stages:
    pos, tri, uv, tex = scene.positions, scene.triangles, scene.uv, scene.texels
    context = dr.RasterizeCudaContext(pos.device)
    topology = dr.antialias_construct_topology_hash(tri)
    rast = cut(*dr.rasterize(context, pos, tri, scene.size))
    lookup = cut(*dr.interpolate(uv, rast[0], tri, rast[1], "all"))
    (color,) = cut(dr.texture(tex, *lookup))
    grad_rast = [torch.randn_like(image) for image in rast]
    grad_lookup = [torch.randn_like(image) for image in lookup]
    grad_color = torch.randn_like(color) * (rast[0][..., 3:] > 0)

    def step() -> object:
        rast, rast_db = dr.rasterize(context, pos, tri, scene.size)
        color = dr.texture(tex, *dr.interpolate(uv, rast, tri, rast_db, "all"))
        return grad(dr.antialias(color, rast, pos, tri, topology), (pos, uv, tex), grad_color)

    def antialias(*topology: object) -> object:
        return grad(dr.antialias(color, rast[0], pos, tri, *topology), (color, pos), grad_color)

    def shade() -> object:
        image, _ = dr.interpolate(uv, dr.rasterize(context, pos, tri, scene.size)[0], tri)
        return grad(image, (pos, uv), grad_lookup[0])

    return {
        "raster": lambda: dr.rasterize(context, pos.detach(), tri, scene.size),
        "rasterize": lambda: grad(dr.rasterize(context, pos, tri, scene.size), pos, grad_rast),
        "interpolate": lambda: grad(
            dr.interpolate(uv, rast[0], tri, rast[1], "all"), (uv, *rast), grad_lookup
        ),
        "texture": lambda: grad(dr.texture(tex, *lookup), (tex, *lookup), grad_color),
        "bilinear": lambda: grad(dr.texture(tex, lookup[0]), (tex, lookup[0]), grad_color),
        "antialias": lambda: antialias(topology),
        "adjacency": antialias,
        "shade": shade,
        "step": step,
    }


def native_stages(scene: Scene) -> Stages:
    positions, triangles, uv, texels = scene.positions, scene.triangles, scene.uv, scene.texels
    topology = ops.build_topology(triangles)
    grad_color = torch.randn(len(positions), *scene.size, texels.shape[-1], device=texels.device)

    def chain() -> object:
        raster = ops.rasterize(positions, triangles, scene.size, derivatives=True)
        color = ops.texture(texels, *ops.interpolate(uv, raster, triangles, derivatives=True))
        mask = raster.mask[..., None].to(color.dtype)
        images = ops.antialias(
            [color * mask, mask], raster, positions, triangles, topology=topology
        )
        return grad(images[0], (positions, uv, texels), grad_color)

    def fused() -> object:
        image = ops.render_mesh(
            positions, triangles, scene.size, uv=uv, texels=texels, topology=topology
        )
        return grad(image.color, (positions, uv, texels), grad_color)

    return {"chain": chain, "fused": fused}


def backlit_stages(scene: Scene) -> Stages:
    stages = drop_in_stages(backlit.compat.nvdiffrast, scene)
    step = stages["step"]

    def deterministic() -> None:
        with deterministic_mode():
            step()

    stages |= native_stages(scene)
    stages["deterministic"] = deterministic
    if scene.positions.is_cuda:
        stages["graph"] = replayed(step)
    return stages


def nvdiffrast_stages(scene: Scene) -> Stages:
    if not scene.positions.is_cuda:
        return {}
    return drop_in_stages(importlib.import_module("nvdiffrast.torch"), scene)


def drtk_stages(scene: Scene) -> Stages:
    drtk = importlib.import_module("drtk")
    x, y, _, w = scene.positions.detach().unbind(-1)
    half = scene.size[0] / 2
    (pixels,) = cut(torch.stack([(x / w + 1) * half - 0.5, (y / w + 1) * half - 0.5, w], -1))
    tri, uv = scene.triangles, scene.uv.expand(len(pixels), -1, -1)
    grad_image = torch.randn(len(pixels), 2, *scene.size, device=pixels.device)

    def raster(pixels: Tensor) -> tuple[Tensor, Tensor]:
        ids = drtk.rasterize(pixels, tri, *scene.size)
        return ids, drtk.render(pixels, tri, ids)[1]

    return {
        "raster": lambda: raster(pixels.detach()),
        "shade": lambda: grad(
            drtk.interpolate(uv, tri, *raster(pixels)), (pixels, scene.uv), grad_image
        ),
    }


def grid_sample_stages(scene: Scene) -> Stages:
    raster = ops.rasterize(scene.positions, scene.triangles, scene.size)
    uv = ops.interpolate(scene.uv, raster, scene.triangles)
    # One tall image, so that all views share the texture.
    inputs = cut(scene.texels.permute(0, 3, 1, 2).contiguous(), 2 * uv.flatten(0, 1)[None] - 1)
    grad_color = torch.randn(1, 3, *inputs[1].shape[1:3], device=uv.device) * raster.mask.flatten(
        0, 1
    )

    def bilinear() -> object:
        color = grid_sample(*inputs, padding_mode="border", align_corners=False)
        return grad(color, inputs, grad_color)

    return {"bilinear": bilinear}


LIBRARIES = {
    "backlit": backlit_stages,
    "nvdiffrast": nvdiffrast_stages,
    "drtk": drtk_stages,
    "torch": grid_sample_stages,
}


@contextlib.contextmanager
def deterministic_mode() -> Iterator[None]:
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def replayed(run: Callable[[], object]) -> Callable[[], None]:
    """Captures `run` on first use."""
    graphs: list[torch.cuda.CUDAGraph] = []

    def replay() -> None:
        if not graphs:
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[0]):
                run()
        graphs[0].replay()

    return replay


def in_turns(runs: dict[str, Callable[[], object]], cuda: bool) -> dict[str, float]:
    """Median wall times. Taking turns gives all libraries the same share of the host's moods."""
    rounds = [{name: wall_time(run, cuda, 9) for name, run in runs.items()} for _ in range(15)]
    return {name: round(statistics.median(each[name] for each in rounds), 3) for name in runs}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--workloads", nargs="*", choices=TORI, default=list(TORI))
    parser.add_argument("--files", nargs="+", type=Path, default=[], help="meshes to draw as well")
    parser.add_argument("--stages", nargs="+", help="default: all")
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--json", type=Path, help="write the figures here, each kernel's too")
    parser.add_argument("--in-turns", action="store_true", help="only the steps' wall times")
    arguments = parser.parse_args()

    cuda = arguments.device == "cuda"
    machine = torch.cuda.get_device_name() if cuda else f"CPU, {torch.get_num_threads()} threads"
    print(f"{machine}; milliseconds")
    workloads = {name: TORI[name] for name in arguments.workloads}
    for file in arguments.files:
        workloads |= of_file(file)

    rows = []
    for name, workload in workloads.items():
        scene = build(workload, arguments.device)
        present = [each for each in arguments.libraries if importlib.util.find_spec(each)]
        if arguments.in_turns:
            stages = {library: LIBRARIES[library](scene) for library in present}
            print(name, in_turns({k: v["step"] for k, v in stages.items() if "step" in v}, cuda))
            continue
        for library in present:
            for stage, run in LIBRARIES[library](scene).items():
                if arguments.stages and stage not in arguments.stages:
                    continue
                figures = measure(run, cuda, arguments.repeats)
                rows.append({"workload": name, "library": library, "stage": stage, **figures})
                shown = "  ".join(f"{k} {v:8.3f}" for k, v in figures.items() if k != "kernels")
                print(f"{name:16} {library:10} {stage:13} {shown}", flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps({"machine": machine, "rows": rows}))


if __name__ == "__main__":
    main()
