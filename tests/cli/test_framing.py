"""What `render` and `view` show when nobody says where to stand."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps
from torch.nn.functional import normalize

from backlit import Camera, Ellipsoids, Mesh
from backlit.fit.dataset import Dataset, View
from backlit.fit.framing import framing_of
from backlit.io import FileError, Frame, write_scene
from backlit.io.framing import read_framing, write_crop, write_framing
from backlit.scene.box import Box
from backlit.scene.viewpoints import Viewpoint, angles_of, path_through
from sample_scenes import ball, square, torus

UP = normalize(torch.tensor([0.5, -0.7, 0.4]), dim=0)
CENTER = torch.tensor([4.0, -2, 7])


def photographed(cameras, scene=None, orientation=1):
    """The framing that a fit finds for unmasked photos from these cameras."""
    image = torch.zeros(cameras.height, cameras.width, 4, dtype=torch.uint8)
    frames = [
        Frame(f"{i:03}", cameras[i], None, orientation=orientation) for i in range(len(cameras))
    ]
    views = [View(each.name, each.camera, image, frame=each) for each in frames]
    named = {view.name: view.camera for view in views}
    return framing_of(scene or torus(), Dataset(views, [], masked=False), named, Path("capture"))


def by_hand(azimuths, elevations, rolls=0.0):
    """Cameras that look at CENTER from 3 away, each a little off."""
    cameras = Camera.orbit(azimuths, elevations, 3, CENTER, UP, width=40, height=30)
    turns = 0.03 * torch.randn(len(cameras), 3)
    turns[:, 2] += rolls
    return cameras.moved(turns, torch.zeros_like(turns))


def degrees_between(a, b):
    return math.degrees(torch.cosine_similarity(a.double(), b.double(), dim=0).clamp(max=1).acos())


@pytest.mark.parametrize("turned", [0, 6])
def test_photos_from_above_and_one_side_give_up_and_their_arc(turned):
    """Their own ups lean by 40°. Some may have been taken with the phone on its side."""
    rolls = (torch.arange(60) % 10 < turned / 6) * math.pi / 2
    framing = photographed(by_hand(torch.linspace(130, 230, 60), 30 + 20 * torch.rand(60), rolls))
    assert degrees_between(framing.up, UP) < 5
    assert (framing.center - CENTER).norm() < 0.1

    eyes = torch.cat([each.camera(framing.up, 8, 8).positions for each in framing.turntable(16)])
    azimuths, elevations = angles_of(eyes - CENTER, UP)
    assert azimuths[0] % 360 == pytest.approx(180, abs=10)
    assert 125 < (azimuths % 360).min() < 145
    assert 215 < (azimuths % 360).max() < 235
    assert ((elevations - 40).abs() < 6).all()
    assert (eyes - CENTER).norm(dim=-1).tolist() == pytest.approx([3] * 16, abs=0.1)

    right, up, front = framing.axes
    assert torch.allclose(torch.linalg.cross(right, up), front)
    assert degrees_between(front, eyes[0] - CENTER) == pytest.approx(40, abs=6)


@pytest.mark.parametrize(("orientation", "roll"), [(3, 180), (6, -90), (8, 90)])
def test_photos_that_were_posed_as_stored_are_turned_by_their_exif(orientation, roll):
    cameras = by_hand(torch.linspace(0, 20, 12), 0, math.radians(roll))
    # Pillow says where the top of the photo is stored, and a point above must land there.
    photo = Image.new("L", (40, 30))
    photo.putpixel(tuple(cameras[0].project((CENTER + 0.7 * UP)[None])[0][0, 0].int().tolist()), 1)
    photo.getexif()[ExifTags.Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(photo)
    assert upright.getbbox()[1] < upright.height / 2 - 5
    assert degrees_between(photographed(cameras, orientation=orientation).up, UP) < 3


@pytest.mark.parametrize("roll", [-90, 90])
def test_photos_on_their_sides_without_exif_are_told_by_their_cameras(roll):
    framing = photographed(by_hand(torch.arange(24) * 15.0, 30, math.radians(roll)))
    assert degrees_between(framing.up, UP) < 3
    assert framing.opening(16 / 9).fov == pytest.approx(
        2 * math.degrees(math.atan(20 / 41.2)), 0.01
    )


def test_photos_straight_down_have_up_behind_them():
    ground = 3 * torch.randn(20, 3) * torch.tensor([1, 1, 0])
    headings = torch.randn(20, 3) * torch.tensor([1, 1, 0])
    cameras = Camera.look_at(ground + 2 * torch.eye(3)[2], ground, headings, width=40, height=30)
    framing = photographed(cameras, square(half=20))
    assert degrees_between(framing.up, torch.eye(3)[2]) < 2
    eye = framing.opening().camera(framing.up, 8, 8).positions
    assert torch.allclose(eye, cameras[0].positions, atol=0.01)


def test_photos_from_all_round_give_a_whole_turn_from_the_first():
    framing = photographed(by_hand(100 + torch.arange(12) * 30.0, 20))
    azimuths = [each.azimuth for each in framing.turntable(4)]
    assert azimuths == pytest.approx([100, 190, 280, 370], abs=3)


def test_photos_that_all_face_one_way_find_the_subject_in_the_scene():
    eyes = torch.cartesian_prod(*[torch.linspace(-0.2, 0.2, 3)] * 2, torch.tensor([9.0]))
    cameras = Camera.look_at(eyes, eyes - torch.eye(3)[2], (1, 0, 0), width=40, height=30)
    framing = photographed(cameras, square((0, 0, -5), 30))
    assert framing.up.tolist() == pytest.approx([1, 0, 0], abs=1e-3)
    assert framing.center.tolist() == pytest.approx([0, 0, -5], abs=0.01)
    assert max(abs(each.azimuth - framing.opening().azimuth) for each in framing.turntable(8)) < 1


def test_photos_that_look_outwards_are_visited():
    inward = Camera.orbit(torch.arange(12) * 30.0, 0, 0.5, width=40, height=30).positions
    cameras = Camera.look_at(inward, 2 * inward, width=40, height=30)
    room = ball((0, 0, 0), 5.0, 0.3)
    framing = photographed(cameras, room)
    visited = Camera.stack(
        [each.camera(framing.up, 40, 30) for each in framing.turntable(12, 4 / 3)]
    )
    assert torch.allclose(visited.world_to_camera, cameras.world_to_camera, atol=1e-4)
    assert torch.allclose(visited.intrinsics, cameras.intrinsics)


def test_a_path_meets_its_keys_and_takes_the_short_way_round():
    keys = [Viewpoint([0, 0, 0], 350, 80, 1, 40), Viewpoint([2, 0, 0], 10, 90, 4, 40)]
    first, middle, last = path_through(keys, 3)
    assert [*first.target, *first[1:]] == pytest.approx([0, 0, 0, 350, 80, 1, 40])
    assert [*middle.target, *middle[1:]] == pytest.approx([1, 0, 0, 360, 85, 2, 40])
    assert [*last.target, *last[1:]] == pytest.approx([2, 0, 0, 370, 90, 4, 40])


def cloud(means, radius, alpha):
    one = ball((0, 0, 0), radius, -math.log1p(-alpha) / (2 * radius))
    fields = one.scales, one.quats, one.densities, one.features
    return [means, *(each.expand(len(means), *each.shape[1:]) for each in fields)]


@pytest.mark.parametrize(("count", "alpha"), [(3000, 0.01), (30, 0.9)])
def test_floaters_do_not_decide_the_frame(count, alpha):
    shell = cloud(CENTER + normalize(torch.randn(300, 3), dim=-1), 0.1, 0.9)
    floaters = cloud(50 + 20 * torch.randn(count, 3), 0.5, alpha)
    center, radius = Ellipsoids(
        *map(torch.cat, zip(shell, floaters, strict=True))
    ).bounding_sphere()
    assert (center - CENTER).norm() < 0.05
    assert radius == pytest.approx(1.1, abs=0.05)


def test_unused_vertices_do_not_decide_the_frame(run, tmp_path):
    (tmp_path / "stray.obj").write_text((tmp_path / "cube.obj").read_text() + "v 900 0 0 1 1 1\n")
    for name in ("cube", "stray"):
        run(f"render {name}.obj --size 16 -o {name}.png")
    assert np.array_equal(Image.open("cube.png"), Image.open("stray.png"))


def test_render_stands_a_fit_upright_and_obeys_its_crop(run):
    """The photos were taken with -x up, so the green card is above the red one."""
    scene = Mesh.join([square((0, 0, 0), 0.3, (1, 0, 0)), square((-0.7, 0, 0), 0.2, (0, 1, 0))])
    eyes = torch.tensor([[0.0, -1, 3], [0, 0, 3], [0, 1, 3]])
    framing = photographed(Camera.look_at(eyes, up=(-1, 0, 0), width=30, height=30))
    write_scene(path := Path("out/scene.glb"), scene)
    write_framing(path, framing, scene.origin, path.parent, [])

    def shown(options=""):
        assert run(f"render out -o a.png --size 33 {options}")[0] == 0
        pixels = np.array(Image.open("a.png")).astype(int)
        return [np.argwhere(pixels[..., i] > pixels[..., 1 - i] + 50) for i in range(2)]

    red, green = shown()
    assert red.mean(0) == pytest.approx([16, 16], abs=0.5)
    assert green.mean(0) == pytest.approx([6, 16], abs=1)
    assert shown("--up 0,1,0")[1].mean(0) == pytest.approx([16, 6], abs=1)
    write_crop(path, Box(torch.eye(3), torch.tensor([-0.7, 0, 0]), torch.full([3], 0.3)), (0, 0, 0))
    red, green = shown()
    assert (len(red), len(green) > 300) == (0, True)


def test_files_of_version_1_open_about_any_origin(tmp_path):
    for suffix in ("framing", "crop"):
        old = Path(__file__).with_name(f"{suffix}-1.json")
        (tmp_path / f"a.glb.{suffix}.json").write_bytes(old.read_bytes())
    framing = read_framing(tmp_path / "a.glb", replace(square(), origin=(500_001.0, 0.0, 0.0)))
    assert (framing.up.tolist(), framing.center.tolist()) == ([0, 0, 1], [0, 2, 3])
    assert framing.cameras["a.jpg"].positions.tolist() == [[-1, 0, -4]]
    assert framing.crop.contains(torch.tensor([[-1.9, 0, 0], [0.1, 0, 0]])).tolist() == [
        True,
        False,
    ]

    (tmp_path / "a.glb.crop.json").write_text('{"version": 2}')
    with pytest.raises(FileError, match="format version 2"):
        read_framing(tmp_path / "a.glb", square())
