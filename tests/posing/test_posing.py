"""Photos and videos without poses. COLMAP itself runs only on a few small pictures."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

from backlit import Camera, Material, render
from backlit.cli import main
from backlit.fit import fit
from backlit.io import FileError, FileWarning, read_capture
from backlit.io.images import encode
from backlit.io.masks import Mask
from backlit.posing import pose
from backlit.posing.inventory import take_inventory
from backlit.posing.pairs import choose_pairs
from backlit.posing.stills import copy_photo
from sample_scenes import square, torus, write_capture

av, pycolmap = pytest.importorskip("av"), pytest.importorskip("pycolmap")
video = pytest.importorskip("backlit.posing.video")

pytestmark = pytest.mark.unemulated

SMALL = {"steps": 2, "max_primitives": 100, "device": "cpu"}
TURNS = torch.arange(8) * 2.4
CAMERAS = Camera.orbit(14 * TURNS.cos(), 14 * TURNS.sin(), 4, width=200, height=150, fov=45)


def noise(seed, size=(160, 120), cell=4):
    grains = np.random.default_rng(seed).integers(256, size=(size[1] // cell, size[0] // cell, 3))
    return Image.fromarray(grains.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


@pytest.fixture(scope="module")
def pictures():
    """Of two painted cards before a painted wall."""
    uv = torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    cards = [
        square(center, half, uv=uv, materials=[Material(texture=torch.tensor(paint) / 255)])
        for seed, (center, half) in enumerate(
            [((0, 0, -1), 4), ((-1, 0, 0), 0.7), ((0.6, 0, 1), 0.5)]
        )
        for paint in [np.array(noise(seed, (int(64 * half),) * 2))]
    ]
    return [encode(each) for each in render(cards, CAMERAS, supersample=2).color]


def write_video(path, frames, rotation=0, tags=(), **options):
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream("libx264", 30, {"crf": "12", "preset": "ultrafast"})
        stream.width, stream.height = frames[0].size
        stream.set_display_rotation(rotation)
        for name, value in dict(tags).items():
            setattr(stream.codec_context, name, value)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    return path


def chosen(path):
    (folder := path.with_name("frames")).mkdir(exist_ok=True)
    return video.copy_frames(path, folder, True, lambda *_: None)


def pan(places):
    wall = Image.blend(noise(0, (1000, 48), 8), noise(1, (1000, 48), 2), 0.2)
    return [wall.crop((x, 0, x + 64, 48)) for x in places]


def assert_posed_truly(folder):
    """Up to a similarity, which the ratios of the cameras' distances do not see."""
    frames = read_capture(folder).frames
    found = torch.pdist(torch.cat([frame.camera.positions for frame in frames]))
    true = torch.pdist(CAMERAS.positions)
    assert (found / found.mean() - true / true.mean()).abs().max() < 0.05


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_photos_are_posed_once_and_the_poses_kept(tmp_path, pictures, monkeypatch):
    (source := tmp_path / "-my photos").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    for i, picture in enumerate(pictures):
        turned = picture.transpose(Image.Transpose.ROTATE_90)
        (turned if i % 2 else picture).save(
            source / f"é {i}.JPG", quality=95, exif=exif if i % 2 else b""
        )
    for name in ("notes.txt", "é 0.MOV", "._é 0.JPG", "Thumbs.db"):
        (source / name).write_text("other")
    shutil.copy(source / "é 0.JPG", source / "é 9.JPG")
    before, output, plan, stages = contents(source), tmp_path / "out", {}, []

    def stop_before_any_step(stage, *_):
        stages.append(stage)
        if stage == "reading photos":
            signal.raise_signal(signal.SIGINT)

    with (
        pytest.warns(FileWarning, match="1 identical photo: é 9"),
        pytest.raises(KeyboardInterrupt),
    ):
        fit(
            "ellipsoids", source, output, stages=stop_before_any_step, announce=plan.update, **SMALL
        )
    assert plan["poses"] == "found for 8 of 8 photos"
    assert {*stages} >= {"preparing photos", "finding features", "matching photos", "finding poses"}
    assert_posed_truly(output)
    assert (output / "images" / "é 0.JPG").read_bytes() == before[source / "é 0.JPG"]

    monkeypatch.setattr(pose, "_reconstruct", None)
    for steps in (2, 3):
        assert (
            fit("ellipsoids", source, output, resume=True, **SMALL | {"steps": steps})["steps"]
            == steps
        )
    assert pycolmap.Reconstruction(output / "sparse" / "0").num_reg_images() == 8
    assert contents(source) == before
    (source / "é 9.JPG").unlink()
    with pytest.raises(FileError, match="other photos"):
        fit("ellipsoids", source, output, resume=True, **SMALL | {"steps": 4})


def test_a_video_is_posed_and_replaces_an_earlier_fit(tmp_path, pictures):
    source = write_video(tmp_path / "concat:a b.mp4", [each for each in pictures for _ in range(3)])
    output = tmp_path / "out"
    fit("ellipsoids", write_capture(tmp_path / "other", torus(), count=5), output, **SMALL)
    fit("ellipsoids", source, output, overwrite=True, refine_poses=True, **SMALL)
    assert_posed_truly(output)
    frames = json.loads((output / "cameras.json").read_text())["frames"]
    assert {output / frame["file_path"] for frame in frames} == {*(output / "images").iterdir()}


def test_photos_that_do_not_overlap_get_advice(tmp_path):
    (source := tmp_path / "photos").mkdir()
    for i in range(4):
        noise(i).save(source / f"{i}.png")
    with pytest.raises(FileError, match=r"only 0 of 4 photos overlap.*Walk round"):
        fit("ellipsoids", source, tmp_path / "out", **SMALL)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("seeds", "masks", "cause"),
    [
        ([], None, "holds no photos"),
        ([1, 2], None, "has only 2 photos"),
        ([1] * 5, None, "has only 1 distinct view"),
        ([1, 2, 3], "object", "no masks and no alpha"),
    ],
)
def test_hopeless_photos_are_refused_before_the_slow_work(
    tmp_path, seeds, masks, cause, monkeypatch
):
    monkeypatch.setattr(pose, "_reconstruct", None)
    for i, seed in enumerate(seeds):
        noise(seed).save(tmp_path / f"{i}.png")
    before = contents(tmp_path)
    with pytest.raises(FileError, match=cause):
        fit("ellipsoids", tmp_path, tmp_path / "out", masks=masks, **SMALL)
    assert contents(tmp_path) == before


def test_a_source_may_begin_with_a_dash(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("-old clip.mp4").touch()
    with pytest.raises(SystemExit, match=r"^error: -old clip\.mp4: is empty$"):
        main(["fit", "-old clip.mp4", "-o", "out"])


def test_without_the_extra_one_line_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(pose, "find_spec", lambda name: None)
    noise(0).save(tmp_path / "a.png")
    with pytest.raises(FileError, match=r"pip install 'backlit\[capture\]'"):
        fit("ellipsoids", tmp_path, tmp_path / "out", **SMALL)


def test_the_users_own_images_folder_is_never_written_over(tmp_path):
    (tmp_path / "images").mkdir()
    noise(0).save(tmp_path / "images" / "a.png")
    with pytest.raises(FileError, match=r"a\.png: was not written by a fit"):
        fit("ellipsoids", tmp_path, tmp_path, overwrite=True, **SMALL)


def test_photos_are_found_in_subfolders_but_masks_and_results_are_not_photos(tmp_path, monkeypatch):
    photos = ["day 1/a.HEIC", "day 1/b.jpg", "day 2/a.png"]
    others = ["day 1/b.jpg.mask.png", "masks/day 2/a.png", ".thumbs/a.png", "out/preview.png"]
    for name in photos + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert take_inventory(tmp_path, tmp_path / "out").photos == [tmp_path / name for name in photos]
    monkeypatch.setattr("backlit.posing.inventory.MOST_PHOTOS", 2)
    with pytest.raises(FileError, match="more than the 2 photos"):
        take_inventory(tmp_path, tmp_path / "out")


def test_a_large_turned_photo_keeps_its_focal_length_and_its_mask_but_not_its_place(tmp_path):
    exif, pixels = Image.Exif(), np.zeros((100, 3200), np.uint8)
    exif[0x0112], exif[0x010F], exif[0x0110] = 6, "Maker", "Phone"
    exif[0x8769], exif[0x8825] = {0xA405: 26}, {1: "N"}
    pixels[:50, :1600] = 255
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif)
    Image.fromarray(pixels).save(tmp_path / "m.png")
    mask = Mask(tmp_path / "m.png", inverted=False)
    still = copy_photo(tmp_path / "a.jpg", "a.jpg", mask, tmp_path / "copy", True)
    for path in (still.path, still.mask):
        quarters = np.array(Image.open(path).convert("L"))[400::800, 12::25]
        assert (quarters > 127).tolist() == [[False, True], [False, False]]
    assert {0x0112, 0x8825}.isdisjoint(Image.open(still.path).getexif())
    camera = pycolmap.infer_camera_from_image(still.path)
    assert (camera.width, camera.height, camera.has_prior_focal_length) == (50, 1600, True)
    assert camera.focal_length == pytest.approx(26 / 43.27 * 1600, rel=0.01)


def test_heic_is_turned_once(tmp_path):
    heic = Path(__file__).with_name("turned.heic")
    still = copy_photo(heic, heic.name, None, tmp_path / "copy", True)
    pixels = np.array(Image.open(still.path))
    assert (still.name, pixels.shape) == ("turned.heic.jpg", (64, 48, 3))
    assert (pixels[16::32, 12::24, 0] > 127).tolist() == [[False, True], [False, False]]
    assert pycolmap.infer_camera_from_image(still.path).has_prior_focal_length
    (tmp_path / "cut.heic").write_bytes(heic.read_bytes()[:-20])
    with pytest.raises(FileError, match=r"cut\.heic: cannot be decoded"):
        copy_photo(tmp_path / "cut.heic", "cut.heic", None, tmp_path / "copy", True)


def test_frames_are_sharp_and_a_pause_gives_only_one(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "_FRAMES", (30, 30))
    frames = pan([*range(0, 240, 4), *[240] * 60, *range(240, 480, 4)])
    frames = [
        each.filter(ImageFilter.BoxBlur(3)) if i % 3 else each for i, each in enumerate(frames)
    ]
    numbers = [
        int(Path(each.name).stem) for each in chosen(write_video(tmp_path / "a.mp4", frames))
    ]
    assert all(number % 3 == 0 for number in numbers)
    assert 15 <= len(numbers) <= 30
    assert sum(66 <= number < 120 for number in numbers) <= 4


@pytest.mark.parametrize("rotation", [0, 90, -90, 180])
def test_a_videos_rotation_is_applied(tmp_path, rotation):
    (frame,) = pan([0])
    (still,) = chosen(write_video(tmp_path / "a.mov", [frame.convert("L")] * 2, rotation))
    expected = np.array(frame.convert("L").rotate(rotation, expand=True), float)
    assert np.abs(np.array(Image.open(still.path).convert("L")) - expected).mean() < 3


@pytest.mark.parametrize("matrix", ["ITU601", "ITU709"])
def test_a_videos_colours_come_out_as_they_went_in(tmp_path, matrix):
    color = 200, 60, 40
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, {"qp": "0"}, width=64, height=48)
        stream.codec_context.colorspace = {"ITU601": 6, "ITU709": 1}[matrix]
        frame = av.VideoFrame.from_image(Image.new("RGB", (64, 48), color))
        yuv = frame.reformat(format="yuv420p", dst_colorspace=matrix)
        container.mux([*stream.encode(yuv), *stream.encode()])
    (still,) = chosen(tmp_path / "a.mp4")
    assert Image.open(still.path).getpixel((9, 9)) == pytest.approx(color, abs=2)


def test_high_dynamic_range_is_converted_and_not_taken_for_srgb(tmp_path):
    tags = {"color_trc": 18, "color_primaries": 9}
    frames = [Image.new("RGB", (64, 48), (170, 120, 100))] * 2
    (still,) = chosen(write_video(tmp_path / "a.mov", frames, tags=tags))
    red, green, blue = Image.open(still.path).getpixel((9, 9))
    # BT.2020's primaries are purer, so the same colour takes more saturation in sRGB.
    assert red > green > blue > 20
    assert red / green > 1.05 * 170 / 120


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})],
)
@pytest.mark.parametrize(
    ("share", "cause"), [(0, "is empty"), (0.01, "cut short"), (0.6, "cut short")]
)
def test_a_cut_video_is_refused(tmp_path, name, options, share, cause):
    content = write_video(tmp_path / name, pan(range(0, 900, 10)), **options).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(FileError, match=f"{name}: .*{cause}"):
        fit("ellipsoids", tmp_path / name, tmp_path / "out", **SMALL)
    assert not (tmp_path / "out").exists()


def test_a_still_or_endless_video_is_refused(tmp_path, monkeypatch):
    source = write_video(tmp_path / "a.mp4", pan([0] * 60))
    with pytest.raises(FileError, match="only 1 distinct view"):
        fit("ellipsoids", source, tmp_path / "out", **SMALL)
    monkeypatch.setattr(video, "LONGEST_SECONDS", 1)
    with pytest.raises(FileError, match="is longer than"):
        fit("ellipsoids", source, tmp_path / "out", **SMALL)


def test_a_playlist_under_a_videos_name_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "private.mp4", pan(range(0, 90, 10)))
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(FileError, match="no video"):
        chosen(tmp_path / "a.mp4")


def test_pairs_grow_with_the_photos_and_join_those_that_share_features():
    random, count = np.random.default_rng(0), 120
    features = random.random((count * 10, 32), np.float32)
    place = random.permutation(count)  # On a ring, and in no order.
    pairs = choose_pairs(
        count, lambda i: features.take(range(10 * place[i], 10 * place[i] + 60), 0, mode="wrap")
    )
    assert len(pairs) < 15 * count
    neighbours = {tuple(sorted(np.argsort(place)[[i - 1, i]].tolist())) for i in range(count)}
    assert neighbours <= {*pairs}
    assert {(i, i + 1) for i in range(count - 1)} <= {*pairs}
