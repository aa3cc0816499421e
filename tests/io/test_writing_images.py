import pytest
import torch

from backlit import ArgumentError
from backlit.io import FileError, FileWarning, read_image, write_image

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("suffix", "channels"),
    [*((each, 4) for each in ("png", "webp", "tif", "tga", "jp2", "dds")), ("bmp", 3), ("ppm", 3)],
)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float64])
def test_every_level_comes_back(tmp_path, suffix, channels, dtype):
    levels = torch.randperm(256 * channels).view(16, 16, channels) % 256
    write_image(
        tmp_path / f"a.{suffix}", (levels if dtype == torch.uint8 else levels / 255).to(dtype)
    )
    assert torch.equal(read_image(tmp_path / f"a.{suffix}"), levels / 255)


@pytest.mark.parametrize(
    ("name", "image", "notice"),
    [
        ("a.png", torch.full((2, 2), 3.0), "3 are clipped"),
        ("a.png", torch.full((2, 2, 1), -0.1), "are clipped"),
        ("a.gif", torch.rand(32, 32, 3), "may reduce"),
    ],
)
def test_a_change_of_values_is_said(tmp_path, name, image, notice):
    with pytest.warns(FileWarning, match=notice):
        write_image(tmp_path / name, image)


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("a.png", torch.full((2, 2, 3), torch.nan), "not finite"),
        ("a.png", torch.full((2, 2, 3), 100), "real or uint8"),
        ("a.png", torch.zeros(3, 8, 8), r"but is \[3, 8, 8\]"),
        ("a.bmp", torch.zeros(2, 2, 4), "cannot hold transparency"),
        ("a.jpg", torch.zeros(2, 2, 4), "cannot hold transparency"),
        ("a.raw", torch.zeros(2, 2, 3), "must end in"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, name, image, cause):
    with pytest.raises((ArgumentError, FileError), match=cause):
        write_image(tmp_path / name, image)
    assert not any(tmp_path.iterdir())
