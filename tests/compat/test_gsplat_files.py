"""`export_splats` and `PngCompression`."""

import math

import numpy as np
import pytest
import torch

from backlit import ArgumentError
from backlit.compat.gsplat import PngCompression, export_splats
from backlit.compat.gsplat.compression._codebook import codebook
from backlit.io import read_scene

FILES = {"ply": "scene.ply", "splat": "scene.splat", "ply_compressed": "scene.compressed.ply"}


def parameters(count, device="cpu", rest=15):
    """In order along x, so that the order can be found again."""
    means = torch.rand(count, 3)
    means[:, 0] = torch.linspace(-20, 20, count)
    splats = {
        "means": means,
        "scales": torch.rand(count, 3) - 3,
        "quats": torch.randn(count, 4),
        "opacities": 4 * torch.rand(count) - 2,
        "sh0": 2 * torch.rand(count, 1, 3) - 1,
        "shN": torch.rand(count, rest, 3) - 0.5,
    }
    return {name: torch.nn.Parameter(each.to(device)) for name, each in splats.items()}


@pytest.mark.parametrize("rest", [0, 15])
def test_a_ply_holds_the_parameters_to_the_last_bit(device, rest):
    splats = parameters(5, device, rest)
    splats["opacities"].data[:3] = torch.tensor([math.inf, 30, -math.inf])
    header, body = export_splats(**splats).split(b"end_header\n")
    names = [line.split()[-1] for line in header.decode().splitlines() if "property" in line]
    rows = torch.from_numpy(np.frombuffer(body, "<f4").reshape(5, -1).copy())

    def fields(*prefixes):
        return rows[:, [name.startswith(prefixes) for name in names]].to(device)

    assert torch.equal(fields("x", "y", "z"), splats["means"])
    assert torch.equal(fields("scale"), splats["scales"])
    assert torch.equal(fields("rot"), splats["quats"])
    assert torch.equal(fields("opacity")[:, 0], splats["opacities"])
    assert torch.equal(fields("f_dc"), splats["sh0"][:, 0])
    assert torch.equal(fields("f_rest"), splats["shN"].mT.flatten(1))


@pytest.mark.parametrize("format", FILES)
def test_each_format_opens_without_the_gaussians_that_are_not_finite(tmp_path, format):
    splats, path = parameters(300), tmp_path / FILES[format]
    splats["opacities"].data[0] = splats["shN"].data[1, 2, 0] = math.nan
    with pytest.warns(UserWarning, match="leaving out 2 Gaussians"):
        data = export_splats(**splats, format=format, save_to=str(path))
    assert path.read_bytes() == data

    scene = read_scene(path)
    order = scene.means[:, 0].argsort()
    found = scene.means, scene.scales.log(), scene.opacities, scene.features[:, :1]
    expected = splats["means"], splats["scales"], splats["opacities"].sigmoid(), splats["sh0"]
    torch.testing.assert_close(
        [each[order] for each in found], [each[2:] for each in expected], rtol=0, atol=0.01
    )


def test_a_bad_export_leaves_the_old_file(tmp_path):
    (path := tmp_path / "scene.ply").write_text("old")
    with pytest.raises(ArgumentError, match="`format` must be one of"):
        export_splats(**parameters(3), format="spz", save_to=path)
    with pytest.raises(ArgumentError, match="`quats`"):
        export_splats(**parameters(3) | {"quats": torch.ones(2, 4)}, save_to=path)
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("count", "rest", "use_sort"), [(1, 3, True), (49, 0, False), (70, 15, True)]
)
def test_compression_keeps_every_gaussian_within_half_a_level(
    device, tmp_path, count, rest, use_sort
):
    splats = parameters(count, device, rest) | {"label": torch.arange(count, device=device)}
    before = {name: each.detach().cpu().clone() for name, each in splats.items()}
    compression = PngCompression(use_sort=use_sort, verbose=False)
    compression.compress(str(tmp_path), splats)
    torch.testing.assert_close(splats, before, check_device=False, rtol=0, atol=0)

    found = compression.decompress(str(tmp_path))
    order = found["label"].argsort()
    assert torch.equal(order, before["label"]) == (count < 70)
    before["quats"] = torch.nn.functional.normalize(before["quats"])
    levels = {"means": 21 * 2 * math.log(21) / 65535, "scales": 1 / 255, "quats": 2 / 255}
    levels |= {"opacities": 8 / 255, "sh0": 2 / 255, "shN": 1 / 63, "label": 0}
    for name, level in levels.items():
        torch.testing.assert_close(found[name][order], before[name], rtol=0, atol=0.501 * level)


def test_compression_refuses_what_would_spoil_a_range(tmp_path):
    splats = parameters(4)
    splats["scales"].data[1, 1] = math.inf
    with pytest.raises(ArgumentError, match="finite"):
        PngCompression().compress(str(tmp_path), splats)
    assert not any(tmp_path.iterdir())


def test_a_codebook_comes_near_the_least_error(device):
    """K evenly spaced levels leave a deviation of 1 / (K √12) in uniform numbers."""
    vectors = torch.rand(5000, 1, device=device)
    centroids, labels = codebook(vectors, 8)
    assert centroids.shape == (8, 1)
    assert (centroids[labels] - vectors).std() < 1.25 / (8 * math.sqrt(12))
