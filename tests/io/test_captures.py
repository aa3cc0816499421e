import json
import math
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from PIL.ImageOps import exif_transpose
from torch.testing import assert_close
from trimesh.transformations import quaternion_from_matrix, quaternion_matrix

from backlit import Camera
from backlit.io import FileError, FileWarning, Frame, read_capture, read_image
from backlit.io.orientation import turned
from backlit.io.photos import read_header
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
        ({"fl_x": 0, "k4": 0.2}, "not positive"),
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
        with pytest.raises(FileError, match=r"truncated|cannot be decoded"):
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


def test_cameras_of_version_2_read():
    capture = read_capture(Path(__file__).with_name("cameras-2.json"))
    (frame,) = capture.frames
    assert capture.origin == (500_000, 5_400_000, 4)
    # 1 / (1 + k4 r²), and not the polynomial that stands beside it for nerfstudio.
    point = torch.tensor([[1.0, 0, -4]])
    assert_close(frame.camera.project(point)[0], torch.tensor([[[20 + 10 / 1.0125, 15]]]))


def test_written_cameras_are_as_nerfstudio_reads_them(tmp_path):
    names = ["a.png", "b.png"]
    colmap(tmp_path / "in", False, (6, "FULL_OPENCV"), (40, 40, 20, 15, *[0] * 5, 0.2, 0, 0), names)
    for name in names:
        photo(tmp_path / "in" / "images" / name)
        photo(tmp_path / "in" / "masks" / name)
    write_cameras(tmp_path / "out" / "cameras.json", read_capture(tmp_path / "in").frames)
    top = json.loads((tmp_path / "out" / "cameras.json").read_text())
    assert top["camera_model"] == "OPENCV"
    assert top["test_filenames"] == top["val_filenames"] == ["../in/images/a.png"]
    assert top["train_filenames"] == ["../in/images/b.png"]
    frame = top["frames"][1]
    assert (frame["file_path"], frame["mask_path"]) == ("../in/images/b.png", "../in/masks/b.png")
    for s in (0.1, 0.39):  # The corner is at 0.39.
        brown = 1 + sum(frame[f"k{n}"] * s**n for n in (1, 2, 3, 4))
        assert brown == pytest.approx(1 / (1 + 0.2 * s), abs=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "k", [(-0.01, 0.02, -0.01, 0.003), (0, 0, 0, 0.05), (-0.2, 0.3, -0.4, 0.2)]
)
def test_nerfstudios_k4_is_the_coefficient_of_the_eighth_power(tmp_path, k):
    lens = {f"k{n + 1}": each for n, each in enumerate(k)}
    camera = read_capture(transforms(tmp_path, w=4000, h=3000, fl_x=3000, **lens)).frames[0].camera
    r = torch.linspace(0, 2500 / 3000, 50)
    pixels, _ = camera.project(torch.stack([4 * r, 0 * r, 0 * r], -1))
    expected = 2000 + 3000 * r * (1 + sum(each * r ** (2 * n + 2) for n, each in enumerate(k)))
    assert_close(pixels[0, :, 0], expected, rtol=0, atol=0.1)


@pytest.mark.parametrize(
    ("lists", "trained", "held_out"),
    [
        ({"train": "ab", "val": "c", "test": "d"}, "ab", "d"),
        ({"train": "ab", "val": "c"}, "ab", "c"),
        ({"train": "bc"}, "bc", "ade"),
        ({"train": "abcde", "val": "abcde"}, "abcde", ""),
        ({"test": "e"}, "abcd", "e"),
    ],
)
def test_nerfstudios_lists_say_what_is_trained_on(tmp_path, lists, trained, held_out):
    keys = {f"{split}_filenames": [f"./{name}" for name in names] for split, names in lists.items()}
    transforms(tmp_path, [{"file_path": name} for name in "abcde"], w=4, h=3, fl_x=1, **keys)
    frames = read_capture(tmp_path).frames
    assert "".join(frame.name for frame in frames if not frame.held_out) == trained
    assert "".join(frame.name for frame in frames if frame.held_out) == held_out


@pytest.mark.parametrize("lost", [math.nan, -math.inf, None, "nan"])
def test_a_frame_whose_tracking_was_lost_is_skipped(tmp_path, lost):
    frames = [{"file_path": "a"}, {"file_path": "b", "transform_matrix": [[lost] * 4] * 4}]
    with pytest.warns(FileWarning, match="skipping 1 frame whose pose is not finite: b"):
        (frame,) = read_capture(transforms(tmp_path, frames, w=4, h=3, fl_x=1)).frames
    assert frame.name == "a"
    with pytest.raises(FileError, match="no pose that is finite"):
        read_capture(transforms(tmp_path, frames[1:], w=4, h=3, fl_x=1))


def test_a_colmap_pose_that_is_not_finite_is_skipped(tmp_path):
    (colmap(tmp_path) / "images.txt").write_text(
        "1 1 0 0 0 0 0 0 7 a\n\n2 -nan 0 0 0 0 0 0 7 b\n\n"
    )
    with pytest.warns(FileWarning, match="not finite: b"):
        assert len(read_capture(tmp_path).frames) == 1


def test_colmaps_largest_model_is_taken_and_the_other_photos_counted(tmp_path):
    names = [f"{i}.png" for i in range(6)]
    colmap(tmp_path, True, names=names[2:]).rename(tmp_path / "sparse" / "10")
    colmap(tmp_path, names=names[:2])
    for name in [*names, "0.png.mask.png"]:
        photo(tmp_path / "images" / name)
    with pytest.warns(FileWarning, match=r"10: has no pose for 2 of 6 photos: 0\.png, 1\.png"):
        assert [frame.name for frame in read_capture(tmp_path).frames] == names[2:]
    with pytest.warns(FileWarning, match="no pose for 4 of 6"):
        assert len(read_capture(tmp_path / "sparse" / "0").frames) == 2


def test_one_unusable_photo_costs_only_its_frame(tmp_path):
    names = [f"{i}.png" for i in range(8)]
    colmap(tmp_path, names=names)
    for name in names:
        photo(tmp_path / "images" / name, (30, 40) if name == "3.png" else (40, 30))
    (tmp_path / "images" / "5.png").write_bytes(b"")
    with pytest.warns(FileWarning) as caught:
        assert len(read_capture(tmp_path).frames) == 6
    assert "3.png: is 30x40" in str(caught[0].message)
    assert "5.png: is empty" in str(caught[1].message)


@pytest.mark.parametrize("height", [np.inf, np.nan])
def test_an_llff_size_that_is_not_finite_is_named(tmp_path, height):
    row = [0, 1, 0, 0, height, -1, 0, 0, 0, 40, 0, 0, 1, 4, 20, 1, 9]
    np.save(tmp_path / "poses_bounds.npy", [row])
    with pytest.raises(FileError, match="camera of 0000 has numbers that are not finite"):
        read_capture(tmp_path)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_llff_file_of_signalling_nans_gets_only_its_error(tmp_path):
    np.save(tmp_path / "poses_bounds.npy", np.full((1, 17), 0x7F800001, np.uint32).view(np.float32))
    with pytest.raises(FileError, match="not finite"):
        read_capture(tmp_path)


def test_llff_poses_look_down_their_third_column(tmp_path):
    # Down is -y, right is +x and backward is +z, as for `MATRIX`.
    row = [0, 1, 0, 0, 30, -1, 0, 0, 0, 40, 0, 0, 1, 4, 20, 1, 9]
    np.save(tmp_path / "poses_bounds.npy", np.array([row, row], float))
    photo(tmp_path / "images_2" / "b.JPG", (20, 15))
    with pytest.raises(FileError, match="2 poses for 1 photos"):
        read_capture(tmp_path)
    photo(tmp_path / "images_2" / "a.JPG", (20, 15))
    first, second = read_capture(tmp_path).frames
    assert (first.name, first.held_out, second.photo.name) == ("a.JPG", True, "b.JPG")
    pixels, _ = first.camera.project(torch.tensor([[1.0, 2, 0]]))
    assert_close(pixels, torch.tensor([[[12.5, 2.5]]]))

    content = (tmp_path / "poses_bounds.npy").read_bytes()
    for damaged in (b"", content[:-1], content.replace(b"(2, 17)", b"(17, 2)"), content[:20]):
        (tmp_path / "poses_bounds.npy").write_bytes(damaged)
        with pytest.raises(FileError, match=r"poses_bounds\.npy: (is truncated|must have 17)"):
            read_capture(tmp_path)


@pytest.mark.parametrize("source", ["transforms.json", "sparse"])
def test_a_far_capture_projects_as_a_centred_one_and_is_written_back_far(tmp_path, source):
    far = np.array([500_000.125, 5_400_000.0625, 30])
    cameras = Camera.orbit(torch.arange(5) * 70.0, 20, 3, width=40, height=30)
    to_world = cameras.world_to_camera.double().inverse().numpy()
    to_world[:, :3, 3] += far
    point = far + np.array([0.25, 0.125, -0.5])
    write_ply(tmp_path / "p.ply", {axis: point[[i]] for i, axis in enumerate("xyz")})
    frames = [
        {"file_path": str(i), "transform_matrix": (each * [1, -1, -1, 1]).round(5).tolist()}
        for i, each in enumerate(to_world)
    ]
    focal = float(cameras.intrinsics[0, 0])
    transforms(tmp_path, frames, w=40, h=30, fl_x=focal, ply_file_path="p.ply")
    model = colmap(tmp_path, parameters=(focal, focal, 20, 15))
    (model / "points3D.txt").write_text("1 {} {} {} 0 0 0 1\n".format(*point))
    with (model / "images.txt").open("w") as file:
        for i, each in enumerate(to_world):
            quaternion = quaternion_from_matrix(each.T)
            shift = -quaternion_matrix(quaternion)[:3, :3] @ each[:3, 3]
            print(i, *quaternion, *shift, 7, i, end="\n\n", file=file)

    capture = read_capture(tmp_path / source)
    assert (capture.points.double().numpy() + capture.origin).tolist() == [point.tolist()]
    pixels = Camera.stack([frame.camera for frame in capture.frames]).project(capture.points)[0]
    expected = cameras.project(torch.tensor([[0.25, 0.125, -0.5]]))[0]
    assert_close(pixels, expected, rtol=0, atol=1e-3)
    about = read_capture(tmp_path / source, origin=tuple(far.tolist()))
    assert_close(about.frames[2].camera.positions, cameras[2].positions, rtol=0, atol=1e-4)

    write_cameras(tmp_path / "cameras.json", capture.frames, capture.origin)
    written = json.loads((tmp_path / "cameras.json").read_text())["frames"]
    positions = np.array([frame["transform_matrix"] for frame in written])[:, :3, 3]
    assert np.abs(positions - to_world[:, :3, 3]).max() < 1e-4


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_reads_as_stored_and_turns_as_viewers_turn_it(tmp_path, orientation, suffix):
    pixels, exif = np.arange(18, dtype=np.uint8).reshape(2, 3, 3), Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"a{suffix}"
    Image.fromarray(pixels).save(path, exif=exif, lossless=True)
    assert (255 * read_image(path)).round().tolist() == pixels.tolist()
    assert read_header(path) == ((3, 2), orientation, False)
    with Image.open(path) as image:
        assert turned(pixels, orientation).tolist() == np.array(exif_transpose(image)).tolist()
