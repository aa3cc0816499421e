"""Ellipsoids in PLY files: ours, and EVER's."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

from backlit import io
from backlit.io.errors import FileError, FileWarning
from backlit.io.ply import read_ply, write_ply
from backlit.scene import Ellipsoids, Gaussians
from ellipsoids.scenes import cloud


def unmarked(path, comments=(), without=()):
    """One primitive of degree 1, as another program would write it."""
    fields = {"x": 1, "y": 2, "z": 3, "opacity": 0, "scale_0": 0, "scale_1": -1, "scale_2": -2}
    fields |= {f"f_dc_{i}": -i for i in range(3)} | {f"f_rest_{i}": i for i in range(9)}
    fields |= {f"rot_{i}": i + 1 for i in range(4)}
    vertex = {k: np.array([v], np.float32) for k, v in fields.items() if k not in without}
    write_ply(path, vertex, comments)
    return path


def assert_same(found, expected):
    torch.testing.assert_close(vars(found), vars(expected), rtol=1e-5, atol=0)


@pytest.mark.parametrize(("count", "coefficients"), [(7, 1), (7, 9), (7, 16), (0, 4)])
def test_a_scene_comes_back_from_exactly_evers_fields(tmp_path, count, coefficients):
    scene = Ellipsoids(*cloud(count, coefficients))
    io.write_scene(tmp_path / "a.ply", scene, ply_convention="ever")
    assert_same(io.read_scene(tmp_path / "a.ply"), scene)
    rest = " ".join(f"f_rest_{i}" for i in range(3 * coefficients - 3))
    names = f"x y z nx ny nz f_dc_0 f_dc_1 f_dc_2 {rest} opacity scale_0 scale_1 scale_2"
    vertex = read_ply(tmp_path / "a.ply").elements["vertex"]
    assert list(vertex) == [*names.split(), "rot_0", "rot_1", "rot_2", "rot_3"]


@pytest.mark.parametrize(("count", "coefficients"), [(7, 1), (7, 16), (0, 4)])
def test_version_2_holds_a_scene_exactly(tmp_path, count, coefficients):
    scene = Ellipsoids(*cloud(count, coefficients), origin=(5e5, 0.1, -4e6))
    io.write_scene(tmp_path / "a.ply", scene)
    torch.testing.assert_close(vars(io.read_scene(tmp_path / "a.ply")), vars(scene), rtol=0, atol=0)


def test_version_2_shows_splat_viewers_the_nearest_gaussians(tmp_path):
    features = torch.arange(12.0).view(1, 4, 3) / 10
    scales = torch.tensor([[0.2, 0.4, 0.8]])
    scene = Ellipsoids(torch.ones(1, 3), scales, torch.ones(1, 4), torch.tensor([2.0]), features)
    io.write_scene(tmp_path / "a.ply", scene)
    vertex = {k: float(v[0]) for k, v in read_ply(tmp_path / "a.ply").elements["vertex"].items()}
    assert [math.exp(vertex[f"scale_{i}"]) for i in range(3)] == pytest.approx([0.1, 0.2, 0.4])
    assert 1 / (1 + math.exp(-vertex["opacity"])) == pytest.approx(1 - math.exp(-2.6 * 2 * 0.2))
    assert [vertex[f"f_rest_{i}"] for i in range(4)] == pytest.approx([0.3, 0.6, 0.9, 0.4])
    assert isinstance(io.read_scene(tmp_path / "a.ply", ply_convention="splat"), Gaussians)


@pytest.mark.parametrize("convention", [None, "ever"])
@pytest.mark.parametrize(("part", "value"), [(1, 1e-6), (1, 1e3), (3, 1e4)])
def test_what_the_usual_fields_cannot_hold_is_not_lost(tmp_path, part, value, convention):
    tensors = cloud()
    tensors[part][0] = value
    io.write_scene(tmp_path / "a.ply", Ellipsoids(*tensors), ply_convention=convention)
    assert_same(io.read_scene(tmp_path / "a.ply"), Ellipsoids(*tensors))


@pytest.mark.parametrize("part", range(5))
def test_a_primitive_that_is_not_finite_is_skipped_with_a_notice(tmp_path, part):
    tensors = cloud()
    tensors[part][0] = math.nan
    with pytest.warns(FileWarning, match="1 of the 12 primitives are not finite"):
        io.write_scene(tmp_path / "a.ply", Ellipsoids(*tensors))
    with pytest.warns(FileWarning, match="skipping 1 of its 12 primitives"):
        scene = io.read_scene(tmp_path / "a.ply")
    assert_same(scene, Ellipsoids(*(tensor[1:] for tensor in tensors)))


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_stays_readable(version):
    scene = io.read_scene(Path(__file__).with_name(f"version_{version}.ply"))
    assert scene.means.tolist() == [[0, 0, 0], [1, 2, 3]]
    torch.testing.assert_close(scene.scales, torch.tensor([[1, 0.5, 0.25], [0.1, 0.2, 0.3]]))
    torch.testing.assert_close(scene.densities, torch.tensor([2.0, 5]))
    assert scene.features.flatten().tolist() == [i / 8 for i in range(24)]


def test_evers_meanings(tmp_path):
    scene = io.read_scene(unmarked(tmp_path / "a.ply"), ply_convention="ever")
    scales = [math.log1p(math.exp(r)) + 3e-4 for r in (0, -1, -2)]
    assert scene.scales[0].tolist() == pytest.approx(scales)
    assert scene.densities.item() == pytest.approx(-math.log(1 - 0.495) / (2 * scales[2]))
    assert scene.features[0].tolist() == [[0, -1, -2], [0, 1, 2], [3, 4, 5], [6, 7, 8]]
    assert scene.quats.tolist() == [[1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("file", "convention", "message"),
    [
        ({"without": ["scale_2"]}, "ever", "flat splats"),
        ({"comments": ["backlit ellipsoids version 1"]}, "splat", "not Gaussian splats"),
        ({"comments": ["backlit ellipsoids version 3"]}, None, "format version 3"),
        ({"without": ["f_rest_8"]}, "ever", "8 `f_rest` fields"),
        ({"without": ["opacity"]}, "ever", "'opacity' is missing"),
    ],
)
def test_a_file_is_refused_rather_than_misread(tmp_path, file, convention, message):
    with pytest.raises(FileError, match=f"a.ply: .*{message}"):
        io.read_scene(unmarked(tmp_path / "a.ply", **file), ply_convention=convention)
