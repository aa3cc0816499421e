import json

import numpy as np
import pytest
import torch
from PIL import Image

from backlit.io import FileError, FileWarning, read_capture
from backlit.io.masks import read_mask

pytestmark = pytest.mark.filterwarnings("error")

MATRIX = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 4], [0, 0, 0, 1]]
#: Two things on a background.
LABELS = np.zeros((24, 32), np.uint8)
LABELS[:16, :8], LABELS[8:, 16:] = 1, 2
INSIDE = LABELS > 0


def save(path, pixels=INSIDE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def capture(folder, names, **keys):
    for name in names:
        save(folder / name, np.zeros((24, 32, 3), np.uint8))
    frames = [{"file_path": name, "transform_matrix": MATRIX} for name in names]
    (folder / "transforms.json").write_text(json.dumps({"fl_x": 9, "frames": frames, **keys}))
    return folder


def paletted(indices, palette):
    image = Image.fromarray(indices)
    image.putpalette(palette)
    return image


@pytest.mark.parametrize(
    "name",
    [
        "masks/left/a.jpg.png",  # COLMAP
        "images/left/a.jpg.png",
        "masks/left/a.png",
        "masks/left/A.JPG",
        "masks/images/left/a.png",
        "masks/a.png",
        "masks_4/left/a.png",  # nerfstudio
        "images/left/a.jpg.mask.png",  # RealityScan
        "images/.mask/a.png",
        "images/left/_mask/a.png",
        "images/left/a_mask.png",  # Metashape
        "Masks/left/mask_a.tif",
        "Annotations/left/a.png",  # DAVIS
    ],
)
def test_a_mask_is_found_under_each_tools_name_for_it(tmp_path, name):
    save(tmp_path / name, INSIDE * np.uint8(255))
    a, b = read_capture(capture(tmp_path, ["images/left/a.jpg", "images/left/b.jpg"])).frames
    assert (a.mask, b.mask) == (tmp_path / name, None)
    assert a.read()[..., 3].round().tolist() == INSIDE.tolist()


def test_instant_ngps_masks_are_white_on_what_to_leave_out(tmp_path):
    save(tmp_path / "images/dynamic_mask_a.png")
    (frame,) = read_capture(capture(tmp_path, ["images/a.jpg"])).frames
    assert frame.read_mask().tolist() == (~INSIDE).tolist()


def test_photos_of_one_name_get_their_own_masks_and_never_share_one(tmp_path):
    capture(tmp_path, ["images/left/0.png", "images/right/0.png"])
    save(tmp_path / "masks/0.png")
    with pytest.warns(FileWarning, match=r"matches no photo, or more than one: masks.0\.png"):
        assert [frame.mask for frame in read_capture(tmp_path).frames] == [None, None]
    (tmp_path / "masks/0.png").unlink()
    masks = [save(tmp_path / "masks" / side / "0.png") for side in ("left", "right")]
    assert [frame.mask for frame in read_capture(tmp_path).frames] == masks


def test_masks_that_match_no_photo_are_named(tmp_path):
    capture(tmp_path, ["images/frame_01.jpg"])
    save(tmp_path / "images/unposed.png")
    for name in ("00001.png", "00002.png", "unposed.png", "._00001.png"):
        save(tmp_path / "masks" / name)
    with pytest.warns(FileWarning, match=r"2 mask files match no photo.*00001\.png"):
        read_capture(tmp_path)


def test_photos_of_a_mask_are_not_masks(tmp_path):
    frames = read_capture(capture(tmp_path, ["mask/mask_1.png", "mask/mask_2.png"])).frames
    assert [frame.mask for frame in frames] == [None, None]


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(INSIDE),
        Image.fromarray(LABELS),
        Image.fromarray(LABELS * 100),
        Image.fromarray(np.uint8([0, 15, 255])[LABELS]),
        Image.fromarray(LABELS.astype(np.uint16)),
        Image.fromarray(INSIDE * np.uint16(65535)),
        Image.fromarray(np.stack([LABELS] * 3, -1)),
        Image.fromarray(np.uint8([[0, 0, 0], [64, 0, 0], [0, 0, 255]])[LABELS]),
        Image.fromarray(np.uint8([[255, 255, 255, 0], [0, 0, 0, 255], [9, 9, 9, 255]])[LABELS]),
        Image.fromarray(np.uint8([[0, 255], [255, 255], [255, 255]])[LABELS]),
        paletted(LABELS, [0, 0, 0, 128, 0, 0, 0, 128, 0]),
        paletted(LABELS, [120, 120, 120, 180, 120, 120, 6, 230, 230]),
        paletted((~INSIDE).astype(np.uint8), [255, 255, 255, 0, 0, 0]),
    ],
    ids=lambda image: image.mode,
)
def test_every_way_to_store_a_mask_gives_the_same(tmp_path, image):
    image.save(tmp_path / "a.png")
    assert read_mask(tmp_path / "a.png").tolist() == INSIDE.tolist()


@pytest.mark.parametrize("array", [INSIDE[None], LABELS.astype(int), INSIDE * 7.5 - 3])
def test_a_networks_array_is_a_mask(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert read_mask(tmp_path / "a.npy").tolist() == INSIDE.tolist()


def test_soft_edges_stay_soft_and_jpeg_noise_is_no_label(tmp_path):
    ramp = np.uint8([0] * 9 + [1, 64, 128, 191] + [255] * 9)[None].repeat(8, 0)
    assert np.allclose(read_mask(save(tmp_path / "a.png", ramp)), ramp / 255)
    inside = np.roll(INSIDE, (3, 3), (0, 1))
    mask = read_mask(save(tmp_path / "a.jpg", inside * np.uint8(255), quality=50))
    assert (mask > 0.5).tolist() == inside.tolist()


@pytest.mark.parametrize("mask", [INSIDE, np.rot90(INSIDE, -1)], ids=["stored", "shown"])
@pytest.mark.parametrize("size", [(32, 24), (24, 32)], ids=["stored", "shown"])
def test_photos_and_masks_are_turned_to_suit_their_camera(tmp_path, size, mask):
    capture(tmp_path, ["a.png"], w=size[0], h=size[1])
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "a.png", INSIDE * np.uint8(255), exif=exif)
    save(tmp_path / "masks/a.png", mask)
    expected = INSIDE if size == (32, 24) else np.rot90(INSIDE, -1)
    image = read_capture(tmp_path).frames[0].read()
    assert torch.equal(image, torch.tensor(expected.copy())[..., None].expand(-1, -1, 4).float())


def test_one_missing_mask_costs_only_its_frame(tmp_path):
    names = [f"{i}.png" for i in range(5)]
    top = json.loads((capture(tmp_path, names) / "transforms.json").read_text())
    for frame in top["frames"]:
        frame["mask_path"] = f"m/{frame['file_path']}"
    (tmp_path / "transforms.json").write_text(json.dumps(top))
    with pytest.raises(FileError, match=r"the mask m/0\.png of 0\.png is missing"):
        read_capture(tmp_path)
    for name in names[1:]:
        save(tmp_path / "m" / name)
    with pytest.warns(FileWarning, match=r"m/0\.png of 0\.png is missing; skipping"):
        assert [frame.name for frame in read_capture(tmp_path).frames] == names[1:]
