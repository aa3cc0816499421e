import json
import math
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from backlit.io import FileError, FileWarning, Frame, read_capture, read_image
from backlit.io.ply import write_ply
from backlit.io.transforms import write_cameras

# A quarter turn about z, then a step back.
POSE = (math.sqrt(0.5), 0, 0, math.sqrt(0.5), 0, 0, 4)
# OpenGL's camera at z = 4, looking at the origin.
MATRIX = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 4], [0, 0, 0, 1]]
POINT = torch.tensor([[1.0, 0, 0]])
# How far that point is off the axis of `POSE`.
ANGLE = math.atan(0.25)


def photo(path, size=(40, 30), mode="RGB", color=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, color).save(path)


def colmap(
    root,
    binary=False,
    model=(1, "PINHOLE"),
    parameters=(40, 32, 20, 15),
    names=("a b.png", "c.png"),
):
    folder = root / "sparse" / "0"
    folder.mkdir(parents=True)
    if binary:
        images = [
            struct.pack("<I7dI", i, *POSE, 7) + name.encode() + struct.pack("<xQ2dq", 1, 0, 0, -1)
            for i, name in enumerate(names)
        ]
        files = {
            "cameras.bin": struct.pack(
                f"<QIiQQ{len(parameters)}d", 1, 7, model[0], 40, 30, *parameters
            ),
            "images.bin": struct.pack("<Q", len(names)) + b"".join(images),
            "points3D.bin": struct.pack("<QQ3d3BdQ2I", 1, 5, 1, 2, 3, 255, 0, 51, 0.5, 1, 0, 0),
        }
    else:
        pose = " ".join(map(str, POSE))
        texts = {
            "cameras.txt": f"# Cameras\n7 {model[1]} 40 30 {' '.join(map(str, parameters))}\n",
            "images.txt": "".join(
                f"{i} {pose} 7 {name}\n{'1 2 -1 ' * i}\n" for i, name in enumerate(names)
            ),
            "points3D.txt": "# Number of points: 1, mean: 1\n5 1 2 3 255 0 51 0.5 0 0\n",
        }
        files = {
            name: text.replace("\n", "\r\n").encode("utf-8-sig") for name, text in texts.items()
        }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def transforms(root, frames=({"file_path": "a.png"},), name="transforms.json", **top):
    frames = [{"transform_matrix": MATRIX, **frame} for frame in frames]
    (root / name).write_text(json.dumps({"frames": frames, **top}), encoding="utf-8-sig")
    return root


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("model", "parameters", "y"),
    [
        ((0, "SIMPLE_PINHOLE"), (32, 20, 15), 8),
        ((1, "PINHOLE"), (40, 32, 20, 15), 8),
        ((2, "SIMPLE_RADIAL"), (32, 20, 15, 2), 9),
        ((3, "RADIAL"), (32, 20, 15, 2, 32), 10),
        ((4, "OPENCV"), (40, 32, 20, 15, 2, 0, 0.5, 0), 12),
        ((5, "OPENCV_FISHEYE"), (40, 32, 20, 15, 0, 0, 0, 0), 32 * ANGLE),
        ((6, "FULL_OPENCV"), (40, 32, 20, 15, 0, 0, 0, 0, 0, 16, 0, 0), 4),
        ((8, "SIMPLE_RADIAL_FISHEYE"), (32, 20, 15, 2), 32 * (ANGLE + 2 * ANGLE**3)),
        ((9, "RADIAL_FISHEYE"), (32, 20, 15, 0, 9), 32 * (ANGLE + 9 * ANGLE**5)),
        ((14, "SIMPLE_FISHEYE"), (32, 20, 15), 32 * ANGLE),
        ((15, "FISHEYE"), (40, 32, 20, 15), 32 * ANGLE),
    ],
)
def test_colmap_models_project_as_colmap_does(tmp_path, binary, model, parameters, y):
    colmap(tmp_path, binary, model, parameters)
    capture = read_capture(tmp_path)
    assert [frame.name for frame in capture.frames] == ["a b.png", "c.png"]
    assert_close(capture.frames[1].camera.project(POINT)[0], torch.tensor([[[20.0, 15 + y]]]))
    assert capture.points.tolist() == [[1, 2, 3]]
    assert_close(capture.point_colors, torch.tensor([[1, 0, 0.2]]))


def test_reduced_photos_and_masks_are_found_from_the_model(tmp_path):
    model = colmap(tmp_path, names=["left/a.JPG"])
    photo(tmp_path / "images_2" / "left" / "a.JPG", (20, 15), "L", 128)
    photo(tmp_path / "masks" / "left" / "a.JPG.png", (40, 30), "L", 255)
    (frame,) = read_capture(model).frames
    assert frame.camera.intrinsics.tolist() == [[20, 16, 10, 7.5]]
    assert_close(frame.read(), torch.tensor([128, 128, 128, 255]).expand(15, 20, 4) / 255)


def test_frames_without_photos_are_skipped_with_one_warning(tmp_path):
    names = [f"{i:02}.png" for i in range(12)]
    colmap(tmp_path, names=names[::-1])
    for name in names[2:]:
        photo(tmp_path / "images" / name)
    with pytest.warns(FileWarning, match="skipping 2 frames") as caught:
        frames = read_capture(tmp_path).frames
    assert (len(caught), len(frames)) == (1, 10)
    assert [frame.name for frame in frames if frame.held_out] == ["02.png", "10.png"]


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin", "points3D.bin"])
def test_every_truncation_of_a_binary_model_is_refused(tmp_path, name):
    path = colmap(tmp_path, binary=True) / name
    content = path.read_bytes()
    for damaged in [
        struct.pack("<Q", 2**60) + content[8:],
        *(content[:n] for n in range(len(content))),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(FileError, match=f"{name}: is truncated"):
            read_capture(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("cameras.txt", "7 FOV 40 30 1 1 1 1 1", "line 1: has the camera model FOV"),
        ("cameras.txt", "7 PINHOLE 40 30 1 1 1", "cameras.txt: .* PINHOLE needs 4"),
        ("cameras.txt", "8 PINHOLE 40 30 1 1 1 1", "images.txt: .* camera 7"),
        ("images.txt", "1 1 0 0 0 0 0", "images.txt: line 1 has 7 fields"),
        ("images.txt", "1 1 0 0 0 0 0 0 7 a\n2 1 0 0 0 0 0 0 7 b", "line 2 is not a list"),
        ("images.txt", "1 1 0 0 0 0 0 0 7 a\n2 1 0 0 0 0 0 0 7 b c d", "line 2 is not a list"),
        ("images.txt", "1 0 0 0 0 0 0 0 7 a", "rotation that is zero"),
        ("cameras.txt", "7 PINHOLE 4 3 1 1 1 1\n7 PINHOLE 4 3 2 2 1 1", "two different cameras"),
        ("cameras.txt", "", "cameras.txt: lists no cameras"),
        ("cameras.txt", "7 PINHOLE 40 30 1,5 1 1 1", "cameras.txt: line 1: .*'1,5'"),
        ("points3D.txt", "# Number of points: 2\n5 1 2 3 0 0 0 1", "points3D.txt: is truncated"),
    ],
)
def test_a_contradictory_text_model_is_refused(tmp_path, name, text, cause):
    (colmap(tmp_path) / name).write_text(f"{text}\n")
    with pytest.raises(FileError, match=cause):
        read_capture(tmp_path)


def test_a_binary_model_names_the_lens_that_cannot_be_read(tmp_path):
    colmap(tmp_path, True, (10, "THIN_PRISM_FISHEYE"), [1] * 12)
    with pytest.raises(FileError, match="camera model THIN_PRISM_FISHEYE"):
        read_capture(tmp_path)


def test_only_a_line_break_ends_a_name(tmp_path):
    names = ["a  #1.png", "b\u2028c\x85.png"]
    colmap(tmp_path, names=names)
    assert [frame.name for frame in read_capture(tmp_path).frames] == names


def test_a_frames_angle_wins_over_the_files_focal_length(tmp_path):
    frames = [{"file_path": "a", "camera_angle_x": math.pi / 2}, {"file_path": "b"}]
    capture = read_capture(transforms(tmp_path, frames, w=40, h=30, fl_x=5, camera_angle_x=1))
    assert [frame.camera.intrinsics[0, 0] for frame in capture.frames] == [20, 5]


def test_a_turned_photo_is_refused(tmp_path):
    colmap(tmp_path, names=["a.png"])
    photo(tmp_path / "images" / "a.png", (30, 40))
    with pytest.raises(FileError, match=r"a\.png: is 30x40"):
        read_capture(tmp_path)


def test_blender_files_hold_out_their_test_views(tmp_path):
    for split in ("train", "test"):
        photo(tmp_path / split / "r_0.png", mode="RGBA")
        frames = [{"file_path": f"./{split}/r_0"}]
        transforms(tmp_path, frames, f"transforms_{split}.json", camera_angle_x=math.pi / 2)
    train, test = read_capture(tmp_path).frames
    assert (train.held_out, test.held_out, test.photo.parent.name) == (False, True, "test")
    pixels, _ = train.camera.project(torch.tensor([[1.0, 2, 0]]))
    assert_close(pixels, torch.tensor([[[25.0, 5]]]))


def test_nerfstudio_files_bring_lenses_masks_and_points(tmp_path):
    photo(tmp_path / "images" / "a.png", (80, 60))
    photo(tmp_path / "m.png", (80, 60), "L", 1)
    write_ply(tmp_path / "p.ply", {axis: np.ones(3, np.float32) for axis in "xyz"})
    frames = [{"file_path": "images\\a.png", "mask_path": "m.png", "fl_x": 11, "k4": 0.5}]
    top = {"w": 40, "h": 30, "fl_x": 5, "fl_y": 12, "cx": 19, "cy": 14, "k1": 0.25}
    capture = read_capture(
        transforms(tmp_path, frames, camera_model="OPENCV_FISHEYE", ply_file_path="p.ply", **top)
    )
    (frame,) = capture.frames
    assert frame.camera.intrinsics.tolist() == [[22, 24, 38, 28]]
    assert (frame.camera.projection, frame.camera.distortion.tolist()) == (
        "fisheye",
        [[0.25, 0, 0, 0.5]],
    )
    assert_close(frame.read()[..., 3], torch.ones(60, 80))
    assert len(capture.points) == 3


def test_written_cameras_read_back(tmp_path):
    colmap(tmp_path, model=(6, "FULL_OPENCV"), parameters=(40, 32, 20, 15, *[0.01] * 8))
    camera = read_capture(tmp_path).frames[0].camera
    write_cameras(tmp_path / "cameras.json", [Frame("a.png", camera, None)])
    assert_close(read_capture(tmp_path / "cameras.json").frames[0].camera.rays(), camera.rays())


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        ({}, "neither `fl_x` nor `camera_angle_x`"),
        ({"camera_angle_x": 40}, "must be radians"),
        ({"fl_x": -1}, "not positive"),
        ({"fl_x": 1, "camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR"),
        ({"fl_x": 1, "transform_matrix": np.transpose(MATRIX).tolist()}, "not a rotation"),
        ({"fl_x": 1, "transform_matrix": [1, 2]}, "must be 4x4"),
        ({"fl_x": 1, "latlong": True}, "`latlong`, a kind of lens"),
        ({"fl_x": 1, "is_fisheye": True, "p1": 0.1}, "fisheye lens with `p1`"),
        ({"fl_x": 1, "w": 1e9}, "side that is not from 1"),
        ({"fl_x": [1]}, r"`frames\[0\].fl_x` must be a finite number"),
    ],
)
def test_a_contradictory_transforms_file_is_refused(tmp_path, frame, cause):
    with pytest.raises(FileError, match=f"transforms.json: .*{cause}"):
        read_capture(transforms(tmp_path, [{"file_path": "a.png", **frame}], w=4, h=3))


def test_radiance_rows_plain_and_coded(tmp_path):
    plain = bytes([128, 64, 0, 130]) * 8
    coded = bytes([2, 2, 0, 8, 136, 128, 4, 0, 32, 64, 96, 132, 0, 136, 0, 136, 129])
    content = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 2 +X 8\n" + plain + coded
    (tmp_path / "a.hdr").write_bytes(content)
    image = read_image(tmp_path / "a.hdr")
    assert image[0].tolist() == [[2, 1, 0]] * 8
    assert image[1, :5].tolist() == [[1, green, 0] for green in (0, 0.25, 0.5, 0.75, 0)]
    for damaged in (content[:-1], content.replace(b"-Y 2", b"-Y 2000000000")):
        (tmp_path / "a.hdr").write_bytes(damaged)
        with pytest.raises(FileError, match="truncated"):
            read_image(tmp_path / "a.hdr")


def test_a_picture_that_claims_more_pixels_than_it_could_hold_is_refused(tmp_path):
    photo(tmp_path / "a.jpg", (40, 30))
    content = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes(content.replace(struct.pack(">HH", 30, 40), b"\x20\0" * 2))
    with pytest.raises(FileError, match="too few for 8192x8192"):
        read_image(tmp_path / "a.jpg")


def test_cameras_of_a_later_version_are_refused(tmp_path):
    with pytest.raises(FileError, match="format version 3"):
        read_capture(transforms(tmp_path, backlit_version=3))


def test_cameras_of_version_1_read():
    (frame,) = read_capture(Path(__file__).with_name("cameras-1.json")).frames
    assert_close(frame.camera.project(POINT)[0], torch.tensor([[[2.25, 1]]]))
