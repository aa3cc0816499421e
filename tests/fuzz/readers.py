"""Coverage-guided fuzzing of one reader with Atheris: `readers.py FORMAT [libFuzzer's options]`.

An input's first byte picks a sample of the format, and the rest replaces that file. It must be read
soundly or refused in one line, as in `tests/io/test_damage.py`.
"""

import gzip
import random
import runpy
import sys
import tempfile
import zipfile
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import atheris
import torch

TESTS = Path(__file__).parents[1]
sys.path.append(str(TESTS))
with atheris.instrument_imports(include=["backlit"]):
    damage = runpy.run_path(str(TESTS / "io" / "test_damage.py"))
    write_samples = runpy.run_path(str(TESTS / "io" / "conftest.py"))["write_samples"]

# Checksums stop damage at the door, so "archive:part" damages a part and packs it again.
FORMATS = {
    "obj": ["a.obj", "a.mtl"],
    "ply": [
        f"{n}.ply" for n in ("text", "binary", "ellipsoids", "gaussians", "gaussians.compressed")
    ],
    "stl": ["text.stl", "binary.stl"],
    "gltf": ["a.gltf", "a.bin", "embedded.gltf", "a.glb"],
    "spz": ["gaussians.spz", "gaussians.spz:stream"],
    "sog": ["gaussians.sog", "gaussians.sog:meta.json", "gaussians.sog:quats.webp"],
    "splat": ["gaussians.splat"],
    "colmap": damage["COLMAP"],
    "transforms": ["transforms.json", "cameras.json"],
    "llff": ["llff/poses_bounds.npy"],
    "safetensors": ["volumes.safetensors", "checkpoint.safetensors"],
    "framing": ["a.glb.framing.json", "a.glb.crop.json"],
}


def unpacked(content, part):
    if part == "stream":
        return gzip.decompress(content)
    return zipfile.ZipFile(BytesIO(content)).read(part) if part else content


def repacked(content, part, new):
    if part in ("", "stream"):
        return gzip.compress(new, 1) if part else new
    old, result = zipfile.ZipFile(BytesIO(content)), BytesIO()
    with zipfile.ZipFile(result, "w") as archive:
        for name in old.namelist():
            archive.writestr(name, new if name == part else old.read(name))
    return result.getvalue()


def main(work):
    torch.set_num_threads(1)
    (corpus := work / "corpus").mkdir()
    (folder := work / "samples").mkdir()
    write_samples(folder)
    targets = [each.partition(":")[::2] for each in FORMATS[sys.argv[1]]]
    whole = {name: (folder / name).read_bytes() for name, _ in targets}
    for i, (name, part) in enumerate(targets):
        (corpus / str(i)).write_bytes(bytes([i]) + unpacked(whole[name], part))

    def mutate(data, most, seed):
        generator = random.Random(seed)
        if data and generator.random() < 0.5:
            name, part = targets[data[0] % len(targets)]
            with suppress(ValueError, TypeError, OverflowError, RecursionError):  # No longer JSON.
                return (data[:1] + damage["damaged"](part or name, data[1:], generator))[:most]
        return atheris.Mutate(data, most)

    def read(data):
        name, part = targets[data[0] % len(targets) if data else 0]
        (folder / name).write_bytes(repacked(whole[name], part, data[1:]))
        damage["outcome"](folder, name)
        (folder / name).write_bytes(whole[name])

    atheris.Setup([sys.argv[0], str(corpus), *sys.argv[2:]], read, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(Path(tempfile.mkdtemp()))
