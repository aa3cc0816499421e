"""Fits generated photos of 12 megapixels, and prints the time and the peak memory that it takes.

    python benchmarks/large_capture.py FOLDER [--photos 300] [--steps N]

The photos show a knot in a room. They are made on the first run, and kept in the folder.
"""

import argparse
import json
import math
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch
from PIL import Image
from room import cameras_round, room_round

from backlit import render
from backlit.demo import knot
from backlit.fit import fit
from backlit.io.images import to_bytes
from backlit.scene.defaults import default_device


def write_photos(folder: Path, count: int, width: int) -> None:
    subject = knot(256, 16).to(default_device(None))
    scene, cameras = [subject, room_round(subject)], cameras_round(subject, count, 3 * width // 4)
    shift = cameras.intrinsics.new_tensor([0, 0, width / 8, 0])
    cameras = replace(cameras, width=width, intrinsics=cameras.intrinsics + shift)
    (folder / "images").mkdir(parents=True)
    frames = []
    with ThreadPoolExecutor() as writers:
        for index in range(count):
            name = f"images/{index:03}.jpg"
            photo = to_bytes(render(scene, cameras[index]).color[0]).cpu().numpy()
            writers.submit(Image.fromarray(photo).save, folder / name, quality=92)
            to_world = cameras.world_to_camera[index].cpu().inverse() * torch.tensor([1, -1, -1, 1])
            frames.append({"file_path": name, "transform_matrix": to_world.tolist()})
    listing = {"camera_angle_y": math.radians(40), "frames": frames}
    (folder / "transforms.json").write_text(json.dumps(listing))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kind", default="gaussians")
    parser.add_argument("--photos", type=int, default=300)
    parser.add_argument("--width", type=int, default=4032)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--gigabytes", type=float, help="lets PyTorch have only so much of the GPU")
    arguments = parser.parse_args()
    photos = arguments.folder / "photos"
    if not photos.exists():
        write_photos(photos, arguments.photos, arguments.width)
    if cuda := torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        if arguments.gigabytes:
            whole = torch.cuda.get_device_properties().total_memory
            torch.cuda.set_per_process_memory_fraction(arguments.gigabytes * 1e9 / whole)

    began, figures = time.monotonic(), {}
    figures |= fit(
        arguments.kind,
        photos,
        arguments.folder / "fit",
        steps=arguments.steps,
        overwrite=True,
        watch=lambda _: figures.setdefault("seconds to the first step", time.monotonic() - began),
    )
    figures["host GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    if cuda:
        figures["device GB in use"] = torch.cuda.max_memory_allocated() / 1e9
        figures["device GB held"] = torch.cuda.max_memory_reserved() / 1e9
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
