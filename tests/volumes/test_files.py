"""`scene.safetensors`, and the fit that writes it."""

from dataclasses import fields, replace
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from backlit.fit import fit
from backlit.io import FileError, read_scene, write_scene
from backlit.scene import Camera, render
from sample_scenes import torus

VERSION_1 = Path(__file__).with_name("version-1.safetensors")


def test_a_file_of_version_1():
    volumes = read_scene(VERSION_1)
    assert (len(volumes), volumes.step, volumes.accumulation) == (1, 0.01, "multiplicative")
    # An orange cube of side 1 and density 2, without a fade.
    color, alpha, _ = render(volumes, Camera.orbit(0, 0, 3, width=1, height=1))
    assert alpha.item() == pytest.approx(1 - torch.e**-2, abs=3e-3)
    assert (color / alpha).flatten().tolist() == pytest.approx([1, 0.5, 0], abs=1e-5)


def test_everything_survives_writing_and_reading(tmp_path, device):
    volumes = replace(
        read_scene(VERSION_1),
        templates=torch.rand(1, 2, 3, 4, 4).half(),
        warps=torch.rand(1, 3, 2, 2, 3).transpose(1, 2),
        step=1 / 3,
        fade_scale=2.5,
        fade_exponent=3,
        accumulation="hybrid",
        additivity=0.9,
    )
    write_scene(tmp_path / "scene.safetensors", volumes.to(device))
    read = read_scene(tmp_path / "scene.safetensors")
    for field in fields(volumes):
        got, expected = getattr(read, field.name), getattr(volumes, field.name)
        if torch.is_tensor(got):
            torch.testing.assert_close(got, expected, rtol=0, atol=0)
        else:
            assert got == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "pt"}, "does not hold backlit's volumes"),
        ({"version": "2"}, "has format version 2"),
        ({"step": None}, "'step' is missing"),
        ({"step": "0"}, "`step` must be positive"),
        ({"accumulation": "over"}, "`accumulation` must be one of"),
        ({"scales": None}, "lacks the tensor `scales`"),
        ({"scales": torch.ones(2, 3)}, r"`scales` must be \[1, 3\]"),
        ({"scales": torch.ones(1, 3).int()}, "`scales` must be float32"),
        ({"normals": torch.ones(1, 3)}, "has an unknown tensor `normals`"),
    ],
)
def test_a_contradictory_file_is_refused(tmp_path, changes, message):
    with safe_open(VERSION_1, "pt") as file:
        parts = load_file(VERSION_1) | file.metadata() | changes
    tensors, header = (
        {name: part for name, part in parts.items() if isinstance(part, kind)}
        for kind in (torch.Tensor, str)
    )
    save_file(tensors, tmp_path / "bad.safetensors", header)
    with pytest.raises(FileError, match=f"bad.safetensors: .*{message}"):
        read_scene(tmp_path / "bad.safetensors")


def test_a_truncated_file_is_refused(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(VERSION_1.read_bytes()[:-8])
    with pytest.raises(FileError, match="is truncated or corrupt"):
        read_scene(tmp_path / "cut.safetensors")


@pytest.mark.unemulated
def test_a_small_fit(tmp_path, device):
    write_scene(tmp_path / "torus.glb", torus())
    options = {"size": 32, "steps": 80, "max_primitives": 40, "device": device}
    metrics = fit("volumes", tmp_path / "torus.glb", tmp_path, **options)
    volumes = read_scene(tmp_path / "scene.safetensors")
    assert metrics["psnr"] > 25
    assert len(volumes) == metrics["primitives"] <= 40
    assert not torch.allclose(volumes.rotations, torch.eye(3), atol=1e-3)
