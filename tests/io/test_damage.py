"""However a file is damaged, a reader gives a sound result or says in one line what is wrong."""

import json
import random
import re
import struct
import warnings
from contextlib import suppress

import pytest
import torch

from backlit import Mesh
from backlit.fit.checkpoint import Checkpoint, read_checkpoint
from backlit.io import Capture, FileError, FileWarning, read_capture, read_image, read_scene
from backlit.io.framing import read_framing

# The samples that are read through another.
OWNERS = {"a.mtl": "a.obj", "a.bin": "a.gltf"}
COLMAP = [
    f"{folder}/{name}.{suffix}"
    for folder, suffix in [("text", "txt"), ("binary", "bin")]
    for name in ("cameras", "images", "points3D")
]
# OBJ, MTL and .splat have no count and no last word by which a cut could be told.
UNCOUNTED = ["a.obj", "a.mtl", "gaussians.splat"]
COUNTED = [
    *("text.ply", "binary.ply", "ellipsoids.ply", "text.stl", "binary.stl"),
    *("gaussians.ply", "gaussians.compressed.ply", "gaussians.spz", "gaussians.sog"),
    *("a.gltf", "a.bin", "embedded.gltf", "a.glb", "a.hdr", "a.png", "a.jpg", "a.tif"),
    *("transforms.json", "cameras.json", "volumes.safetensors", "checkpoint.safetensors", *COLMAP),
    *("llff/poses_bounds.npy", "a.glb.framing.json", "a.glb.crop.json"),
]

WORDS = [
    *(b"", b"0", b"1", b"-1", b"2.5", b"255", b"nan", b"inf", b"1e39", b"1e-320", b"4294967296"),
    *(b"9" * 30, b"x" * 300, b"float", b"list", b"/", b"..", b"#", b"\\\n", b"\n", b"\0", b"\xff"),
]
PATTERNS = [
    *(struct.pack(f"{order}{kind}", value) for order in "<>" for kind in "fd" for value in (
        torch.nan, torch.inf, 3e38, 1e-45, -1, 0,
    )),
    *(b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\1\0", b"\x80", b"\1"),
]  # fmt: skip
VALUES = [
    *(None, True, 0, 1, 2, 3, -1, 0.5, 1e-320, 3e38, 1e308, 2**31, 10**400, torch.nan, torch.inf),
    *("", ".", "a", "\0", "\ud800", "x" * 300, "VEC2", "SCALAR", "data:", 5120, 5125, 5126),
    *([], [0], [[]], [0, 0, 0, 0], [3e38] * 3, [None], {}, {"index": 0}),
]


def damaged_bytes(content, generator):
    start = generator.randrange(len(content) + 1)
    new = generator.choice([generator.randbytes(1), generator.choice(PATTERNS)])
    return content[:start] + new + content[start + generator.choice([len(new)] * 6 + [0, 9]) :]


def damaged_pieces(content, generator):
    """Replaces a word or a line by one that is hard to read, by another, or by itself twice."""
    pieces = re.split(generator.choice([rb'([\s/,:"]+)'] * 3 + [rb"(?<=\n)()"]), content)
    i = generator.randrange(0, len(pieces), 2)
    choices = [*generator.choices(WORDS, k=3), generator.choice(pieces[::2]), 2 * pieces[i]]
    pieces[i] = generator.choice(choices)
    return b"".join(pieces)


def damaged_json(content, generator):
    """Removes a value, or replaces it by one that is hard to read or by another."""
    tree = json.loads(content)
    places, branches = [], [tree]
    for branch in branches:
        keys = list(branch) if isinstance(branch, dict) else range(len(branch))
        places += [(branch, key) for key in keys]
        branches += [branch[key] for key in keys if isinstance(branch[key], dict | list)]
    (branch, key), (other, other_key) = generator.choices(places, k=2)
    copy = json.loads(json.dumps(other[other_key]))
    branch[key] = generator.choice([*generator.choices(VALUES, k=4), copy])
    if generator.random() < 0.15:
        del branch[key]
    return json.dumps(tree).encode()


def damaged_header(content, generator):
    """Damages the JSON of a safetensors file."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = damaged_json(content[8:end], generator)
    return struct.pack("<Q", len(header)) + header + content[end:]


def damaged(name, content, generator):
    structured = {"json": damaged_json, "gltf": damaged_json, "safetensors": damaged_header}
    damage = structured.get(name.rpartition(".")[2])
    ways = [damage] if damage and generator.random() < 0.7 else [damaged_bytes, damaged_pieces]
    for _ in range(generator.choice([1, 1, 1, 2, 3])):
        with suppress(IndexError):  # Nothing is left to damage.
            content = generator.choice(ways)(content, generator)
    return content


def read(folder, name):
    path = folder / OWNERS.get(name, name)
    if name == "checkpoint.safetensors":
        return read_checkpoint(path, torch.device("cpu"))
    if name.startswith("a.glb."):
        return read_framing(folder / "a.glb", read_scene(folder / "a.glb"))
    if path.suffix in (".json", ".txt", ".bin", ".npy"):
        return read_capture(path)
    if path.suffix in (".hdr", ".png", ".jpg", ".tif"):
        return read_image(path)
    return read_scene(path)


def tensors(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in tensors(each)]
    return tensors(list(vars(value).values())) if hasattr(value, "__dataclass_fields__") else []


def assert_sound(result):
    assert all(tensor.isfinite().all() for tensor in tensors(result))
    if isinstance(result, Mesh):
        for indices, rows in [
            (result.triangles, result.vertices),
            (result.uv_triangles, result.uv),
            (result.material_ids, result.materials),
        ]:
            assert indices is None or ((indices >= 0) & (indices < len(rows))).all()
    elif isinstance(result, Capture):
        assert ((result.point_colors >= 0) & (result.point_colors <= 1)).all()
        for frame in result.frames:
            assert max(frame.camera.width, frame.camera.height) <= 2**16
            assert (frame.camera.intrinsics[0, :2] > 0).all()
    elif isinstance(result, Checkpoint):
        assert result[:3] == ({"kind": "mesh", "steps": 4}, 2, 0.5)
        assert {name: each.tolist() for name, each in result.tensors.items()} == {"losses": [1, 1]}


def outcome(folder, name):
    """What reading gives, or None if it is refused; and whether there was a notice."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result, refusal = read(folder, name), None
        except FileError as error:
            result, refusal = None, error
    if refusal is not None:
        assert str(refusal).isprintable()
        assert len(str(refusal)) < len(str(folder)) + 400
        # These would be Python's words about our code, not ours about the file.
        assert not isinstance(refusal.__cause__, TypeError | IndexError | OverflowError)
    elif name != "checkpoint.safetensors" or b'"crc32": "' in (folder / name).read_bytes():
        assert_sound(result)
    assert not any(each.category is RuntimeWarning for each in caught)
    return result, any(each.category is FileWarning for each in caught)


@pytest.mark.parametrize("rounds", [60, pytest.param(10_000, marks=pytest.mark.large)])
@pytest.mark.parametrize("name", COUNTED + UNCOUNTED)
def test_a_damaged_file_gives_a_sound_result_or_one_line(samples, name, rounds):
    content, generator = (samples / name).read_bytes(), random.Random(name)
    assert outcome(samples, name)[0] is not None
    refused = 0
    for _ in range(rounds):
        (samples / name).write_bytes(damaged(name, content, generator))
        refused += outcome(samples, name)[0] is None
    assert refused


@pytest.mark.parametrize("name", COUNTED)
def test_a_cut_that_loses_something_is_noticed(samples, name):
    content, (whole, notice) = (samples / name).read_bytes(), outcome(samples, name)
    assert not notice
    # A model without points is valid, and only the first line says that this one has some.
    first = content.index(b",") if name == "text/points3D.txt" else 0
    for end in {*range(first, len(content), 17), *range(len(content) - 24, len(content))}:
        (samples / name).write_bytes(content[:end])
        result, notice = outcome(samples, name)
        if result is not None and not notice:
            torch.testing.assert_close(tensors(result), tensors(whole), rtol=0, atol=0)
