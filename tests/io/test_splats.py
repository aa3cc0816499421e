"""The files of Gaussian splats. Those that are read here are laid out by hand from each format."""

import gzip
import json
import math
import struct
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import zstandard
from torch.testing import assert_close

from backlit import Gaussians
from backlit.io import FileError, FileWarning, read_scene, write_scene
from backlit.io.arrays import rotation_matrices
from backlit.io.codebooks import vector_codebook
from backlit.io.ply import encode_ply, read_ply, write_ply
from backlit.io.summary import describe

pytestmark = pytest.mark.filterwarnings("error::backlit.io.FileWarning")

COMPACT = [".compressed.ply", ".spz", ".sog"]
C0 = 0.28209479177387814


def splats(count=600, degree=3, **fields):
    features = 0.2 * torch.randn(count, (degree + 1) ** 2, 3).clamp(-4, 4)
    scales, quats = (torch.rand(count, 3) - 3).exp(), torch.randn(count, 4)
    return Gaussians(torch.randn(count, 3), scales, quats, torch.rand(count), features, **fields)


def covariances(scene):
    axes = torch.from_numpy(rotation_matrices(scene.quats.numpy())).float() * scene.scales[:, None]
    return axes @ axes.mT


def in_order_of(scene, other):
    rows = (other.means[:, None] - scene.means).norm(dim=-1).argmin(1)
    return scene._map(lambda tensor: tensor[rows])


def foreign_ply(path, comments=(), without=()):
    fields = {"x": 1, "y": 2, "z": 3, "opacity": np.inf, "scale_0": 0, "scale_1": -1, "scale_2": -2}
    fields |= {f"f_dc_{i}": -i for i in range(3)} | {f"f_rest_{i}": i for i in range(9)}
    fields |= {f"rot_{i}": i + 1 for i in range(4)}
    names = sorted(fields.keys() - set(without))  # As Brush orders them: by name.
    write_ply(path, {name: np.float32([fields[name]]) for name in names}, comments)
    return path


def test_a_foreign_ply_opens_as_splats_with_one_line_about_ever(tmp_path):
    with pytest.warns(FileWarning, match="--ply-convention ever") as said:
        scene = read_scene(foreign_ply(tmp_path / "a.ply"))
    assert len(said) == 1
    assert (scene.means.tolist(), scene.quats.tolist()) == ([[1, 2, 3]], [[1, 2, 3, 4]])
    assert scene.scales[0].tolist() == pytest.approx([1, math.exp(-1), math.exp(-2)])
    assert (scene.opacities.item(), scene.antialiased) == (1, False)
    assert scene.features[0].tolist() == [[0, -1, -2], [0, 3, 6], [1, 4, 7], [2, 5, 8]]


@pytest.mark.parametrize("comment", ["SplatRenderMode: mip", "antialiased 1"])
def test_flat_and_antialiased_splats(tmp_path, comment):
    path = foreign_ply(tmp_path / "a.ply", [comment], without=["scale_2"])
    scene = read_scene(path, ply_convention="splat")
    assert (scene.scales[0, 2], scene.antialiased) == (0, True)


@pytest.mark.parametrize(("count", "degree"), [(9, 0), (9, 4), (0, 1)])
def test_ply_keeps_every_value(tmp_path, count, degree):
    before = splats(count, degree, antialiased=True, origin=(5e5, -0.1, 4e6))
    before.opacities[:2], before.scales[:1, 0] = torch.tensor([0.0, 1])[:count], 0
    write_scene(tmp_path / "a.ply", before)
    assert_close(vars(read_scene(tmp_path / "a.ply")), vars(before), rtol=1e-6, atol=0)
    vertex = read_ply(tmp_path / "a.ply").elements["vertex"]
    assert all(each.dtype == np.float32 and np.isfinite(each).all() for each in vertex.values())
    facts = describe(tmp_path / "a.ply")
    assert (facts["kind"], facts["primitives"], facts["degree"]) == ("gaussians", count, degree)


def test_version_1_stays_readable():
    scene = read_scene(Path(__file__).with_name("gaussians-1.ply"))
    assert (scene.means.tolist(), scene.origin, scene.antialiased) == (
        [[1, 2, 3]],
        (5e5, 0, 0),
        True,
    )
    assert_close(scene.scales, torch.tensor([[0.1, 0.2, 0.3]]))
    assert_close(scene.opacities, torch.tensor([0.25]))
    assert scene.features.flatten().tolist() == [i / 8 for i in range(12)]


@pytest.mark.parametrize("suffix", COMPACT)
@pytest.mark.parametrize(("count", "degree"), [(600, 3), (1, 0)])
def test_a_compact_file_keeps_a_scene_within_its_steps(tmp_path, suffix, count, degree):
    before = splats(count, degree, antialiased=True)
    before.opacities[0] = 0
    write_scene(tmp_path / f"a{suffix}", before)
    after = in_order_of(read_scene(tmp_path / f"a{suffix}"), before)
    assert after.antialiased
    assert_close(after.means, before.means, rtol=0, atol=4e-3)
    assert_close(after.opacities, before.opacities, rtol=0, atol=0.51 / 255)
    assert_close(after.features, before.features, rtol=0, atol=0.025)
    assert_close(covariances(after), covariances(before), rtol=0, atol=0.07 * math.exp(-4))


def test_a_dot_splat_has_32_bytes_for_each_and_the_largest_first(tmp_path):
    record = struct.pack("<6f8B", 1, 2, 3, 0.1, 0.2, 0.3, 255, 0, 51, 102, 128, 0, 128, 128)
    smaller = struct.pack("<6f8B", 0, 0, 0, 0.1, 0.1, 0.1, 0, 0, 0, 255, 128, 128, 0, 128)
    (tmp_path / "a.splat").write_bytes(smaller + record)
    scene = read_scene(tmp_path / "a.splat")
    assert (scene.means[1].tolist(), scene.quats[1].tolist()) == ([1, 2, 3], [0, -1, 0, 0])
    assert_close(0.5 + C0 * scene.features[1], torch.tensor([[1, 0, 0.2]]))
    assert scene.opacities[1] == pytest.approx(0.4)
    write_scene(tmp_path / "b.splat", scene)
    assert (tmp_path / "b.splat").read_bytes() == record + smaller


@pytest.mark.parametrize("has_colors", [False, True])
def test_compressed_ply_counts_within_its_chunks(tmp_path, has_colors):
    names = ["x", "y", "z", "scale_x", "scale_y", "scale_z", *"rgb" * has_colors]
    chunk = {f"min_{name}": np.float32([0, -1]) for name in names}
    chunk |= {f"max_{name}": np.float32([1, 2]) for name in names}
    words = {"position": 0x7FF << 21, "rotation": 2 << 30 | 0x3FF << 20 | 512 << 10 | 512}
    words |= {"scale": 0x3FF << 11, "color": 0xFF00_0033}
    vertex = {f"packed_{name}": np.full(257, word, np.uint32) for name, word in words.items()}
    sh = {f"f_rest_{i}": np.full(257, 128 + 32 * (i == 3), np.uint8) for i in range(9)}
    (tmp_path / "a.ply").write_bytes(encode_ply({"chunk": chunk, "vertex": vertex, "sh": sh}))
    scene = read_scene(tmp_path / "a.ply")
    assert scene.means[255:].tolist() == [[1, 0, 0], [2, -1, -1]]
    assert_close(scene.scales[256].log(), torch.tensor([-1.0, 2, -1]))
    assert_close(scene.quats[0], torch.tensor([1, 0, 1, 0]) / math.sqrt(2), rtol=0, atol=1e-3)
    color = [2.0, -1, -1] if has_colors else [1.0, 0, 0]
    assert_close(0.5 + C0 * scene.features[256, 0], torch.tensor(color))
    assert_close(scene.features[0, 1], torch.tensor([0.0, 1, 0]), rtol=0, atol=1 / 64)
    assert scene.opacities[0] == pytest.approx(0.2)


def spz(version, count=1, flags=1, extension=b""):
    """At (1, 2, -3), turned a quarter round y, and 0.5 in the red of each harmonic of degree 1."""
    fixed = b"".join((x << 4).to_bytes(3, "little", signed=True) for x in (1, 2, -3))
    columns = [
        np.float16([1, 2, -3]).tobytes() if version == 1 else fixed,
        bytes([51]),
        bytes([255, 0, 0]),
        bytes([160, 168, 152]),
        bytes([128, 218, 128]) if version < 3 else struct.pack("<I", 3 << 30 | 511 << 10),
        bytes([192, 128, 128] * 3),
    ]
    start = struct.pack("<4sIIBBB", b"NGSP", version, count, 1, 4, flags)
    if version < 4:
        return gzip.compress(b"".join([start, b"\0", *columns, extension]))
    streams = [*map(zstandard.compress, columns)]
    table = [struct.pack("<QQ", len(a), len(b)) for a, b in zip(streams, columns, strict=True)]
    return b"".join(
        [start, struct.pack("<BI12x", 6, 32 + len(extension)), extension, *table, *streams]
    )


@pytest.mark.parametrize(("version", "bare"), [(1, False), (2, True), (3, False), (4, False)])
def test_spz_is_turned_from_y_up_to_the_axes_of_ply(tmp_path, version, bare):
    content = spz(version, flags=3, extension=struct.pack("<3I", 7, 4, 9))
    (tmp_path / "a.spz").write_bytes(gzip.decompress(content) if bare else content)
    scene = read_scene(tmp_path / "a.spz")
    assert (scene.means.tolist(), scene.antialiased) == ([[1, -2, 3]], True)
    assert scene.opacities.item() == pytest.approx(0.2)
    assert_close(covariances(scene)[0], torch.tensor([-1.0, 1, 0]).exp().diag(), rtol=0, atol=0.05)
    # The three harmonics go with y, z and x.
    assert_close(scene.features[0, :, 0], torch.tensor([0.5 / 0.15, -0.5, -0.5, 0.5]))


def test_a_far_floater_does_not_coarsen_an_spz_and_looks_the_same_from_within(tmp_path):
    before = splats(99, 0)
    before.means[0], before.scales[0] = torch.tensor([3e8, -4e8, 0]), 1e6
    with pytest.warns(FileWarning, match="brings 1 splats in"):
        write_scene(tmp_path / "a.spz", before)
    after = read_scene(tmp_path / "a.spz")
    far = after.means.norm(dim=-1).argmax()
    assert_close(
        after.means[far] / after.scales[far], torch.tensor([300.0, -400, 0]), rtol=0.04, atol=0
    )
    near = before._map(lambda tensor: tensor[1:])
    assert_close(in_order_of(after, near).means, near.means, rtol=0, atol=2e-3)


@pytest.mark.parametrize("suffix", [".ply", *COMPACT])
def test_files_are_the_same_whatever_pytorchs_defaults(tmp_path, suffix):
    write_scene(tmp_path / f"a{suffix}", scene := splats())
    with torch.device("meta"), torch.autocast("cpu"):
        write_scene(tmp_path / f"b{suffix}", scene)
        again = read_scene(tmp_path / f"b{suffix}")
    assert_close(vars(again), vars(read_scene(tmp_path / f"a{suffix}")), rtol=0, atol=0)


def test_sog_is_a_zip_of_pictures_that_its_meta_names(tmp_path):
    write_scene(tmp_path / "a.sog", splats(3000, 1, origin=(5e5, 0, 0)))
    with zipfile.ZipFile(tmp_path / "a.sog") as archive:
        meta, names = json.loads(archive.read("meta.json")), archive.namelist()
    assert (meta["version"], meta["count"], meta["shN"]["bands"]) == (2, 3000, 1)
    assert meta["shN"]["count"] <= 1500
    assert names[1:] == [
        n for key in ("means", "scales", "quats", "sh0", "shN") for n in meta[key]["files"]
    ]
    assert read_scene(tmp_path / "a.sog").origin == (5e5, 0, 0)


def test_a_palette_finds_clusters_and_spends_itself_on_what_has_weight():
    points = torch.randn(40, 9)[torch.arange(4000) % 40] + 0.01 * torch.randn(4000, 9)
    centers, labels = vector_codebook(points, torch.ones(4000), 400)
    assert len(centers) <= 400
    assert (centers[labels] - points).norm(dim=-1).mean() < 0.05
    points, heavy = torch.randn(4000, 9), torch.arange(4000) < 200
    centers, labels = vector_codebook(points, 1e-4 + heavy, 400)
    errors = (centers[labels] - points).norm(dim=-1)
    assert errors[heavy].mean() < 0.1 * errors[~heavy].mean()


@pytest.mark.parametrize(
    ("suffix", "changes", "notice"),
    [
        (".ply", {"opacities": torch.full((9,), 2.0)}, "`opacities` from 2 to 2"),
        (".sog", {"features": torch.zeros(9, 25, 3)}, "harmonics above degree 3"),
        (".splat", {"features": torch.zeros(9, 4, 3)}, "harmonics above degree 0"),
        (".splat", {"features": torch.full((9, 1, 3), 2.0)}, "colours of 9 of 9"),
        (".splat", {"antialiased": True}, "antialiased"),
        (".spz", {"features": torch.full((9, 4, 3), 1.5)}, "harmonics of 9 of 9"),
        (".spz", {"scales": torch.full((9, 3), 500.0)}, "scales of 9 of 9"),
        (".spz", {"origin": (5e5, 0, 0)}, "add 500000.0 0.0 0.0"),
        (".sog", {"opacities": torch.arange(9) / torch.arange(9)}, "1 of the 9 primitives"),
    ],
)
def test_what_a_format_cannot_hold_is_said(tmp_path, suffix, changes, notice):
    with pytest.warns(FileWarning, match=notice):
        write_scene(tmp_path / f"a{suffix}", replace(splats(9, 0), **changes))
    assert len(read_scene(tmp_path / f"a{suffix}")) >= 8


def sog(path, count, padding=0):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("meta.json", json.dumps({"version": 2, "count": count}) + " " * padding)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.spz", lambda _: spz(3, count=2**31), "over 200 times"),
        ("a.spz", lambda _: spz(4, count=2**31), "over 200 times"),
        ("a.spz", lambda _: spz(4, count=2), "does not hold its 2 splats"),
        ("a.spz", lambda _: spz(2, extension=bytes(2**21)), "more data"),
        ("a.spz", lambda _: spz(3)[:-9], "truncated"),
        ("a.spz", lambda _: spz(5), "version 5"),
        ("a.spz", lambda _: spz(4, 1, 2, struct.pack("<3I", 0xADBE0003, 4, 6)), "axes other than"),
        ("a.spz", lambda _: b"ply\n" * 9, "no SPZ file"),
        ("a.sog", lambda path: sog(path, 2**31), "over 200 times"),
        ("a.sog", lambda path: sog(path, 1, padding=2**26), "over 200 times"),
        ("a.sog", lambda path: sog(path, 1)[:-9], "truncated"),
        ("a.splat", lambda _: bytes(33), "truncated"),
        ("a.splat", lambda _: bytes(64), "no .splat file"),
        ("a.ksplat", lambda _: bytes(64), "not a scene file"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content(tmp_path / name))
    with pytest.raises(FileError, match=f"{name}: .*{cause}"):
        read_scene(tmp_path / name)
