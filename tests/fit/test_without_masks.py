"""Meshes and volumes from photos that show the subject's surroundings too."""

import signal

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from backlit import ArgumentError, Camera, Gaussians, Mesh, render
from backlit.fit import distances_to_surface, fit, run
from backlit.fit.box_option import box_about, box_numbers
from backlit.fit.boxed import BoxedSubject
from backlit.fit.dataset import View
from backlit.fit.fusion import DepthMap, fuse
from backlit.fit.remesh import Voxels, triangles_of, without_specks
from backlit.fit.surfels import geometry, surface_depths
from backlit.io import FileError, read_scene, write_scene
from backlit.io.framing import write_crop
from backlit.scene.box import Box
from backlit.scene.camera import rotation_matrices
from backlit.torch import isosurface
from sample_scenes import torus, write_capture
from surfaces import euler_number

BOX = [-1.2, -0.6, -1.2, 1.2, 0.6, 1.2]


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """The torus in a room with coloured walls."""
    vertices, triangles, _ = isosurface(-torch.ones(9, 9, 9))
    colors = torch.rand(len(vertices), 3, generator=torch.Generator().manual_seed(0))
    room = Mesh(1.25 * (vertices - 4), triangles, colors=colors)
    return write_capture(tmp_path_factory.mktemp("room"), [torus(), room], [(40, 40)], count=33)


def disc(z, opacity, radius=3.0, quat=(1.0, 0, 0, 0)):
    return [0, 0, z], [radius, radius, 1e-3], quat, opacity, [[0.0, 0, 0]]


def discs(*rows):
    return Gaussians(*(torch.tensor(column).float() for column in zip(*rows, strict=True)))


def test_depth_is_not_moved_by_a_faint_floater_or_by_what_shines_through(device):
    scene = discs(disc(2, 0.3), disc(0, 0.8), disc(-3, 0.99)).to(device)
    camera = Camera.look_at((0, 0, 4), width=8, height=8, fov=10).to(device)
    assert (surface_depths(scene, camera, 1, 9, 0.01) - 4).abs().max() <= 0.01


def test_rays_meet_a_slanted_disc_in_its_plane(device):
    scene = discs(disc(0, 0.9, quat=(0.2, 0.9, 0.3, 0))).to(device)
    camera = Camera.look_at((0.5, 1, 4), width=8, height=8, fov=20).to(device)
    points, normals, opacity, _ = geometry(scene, camera, 4)
    normal = torch.tensor([-0.12, 0.36, 0.86], device=device) / 0.94
    assert_close(normals, opacity[..., None] * normal, atol=1e-4, rtol=0)
    assert (points @ normal).abs().max() < 1e-4


def test_depth_maps_fuse_into_their_surface_in_a_turned_box(device):
    mesh, index = torus().to(device), torch.arange(20, device=device)
    cameras = Camera.orbit(137.5 * index, 76 - 8 * index, 3.5, width=96, height=96)
    _, alphas, depths = render(mesh, cameras, antialias=False)
    depths = depths.where(alphas > 0, torch.inf)
    depths[0], depths[1, 40:60] = torch.nan, 1.0  # One knows nothing, and one is wrong.
    axes = rotation_matrices(torch.tensor([[0.3, 0.5, 0.1]], device=device))[0]
    box = Box(axes, axes.new_full((3,), 0.05), axes.new_tensor([1.2, 0.9, 1.2]))
    solid = fuse([DepthMap(cameras[i], depths[i]) for i in range(20)], Voxels.empty(box, 48))
    vertices, quads = without_specks(*solid.surface(), 24, 0.02)
    assert euler_number(triangles_of(quads)) == 0
    assert distances_to_surface(vertices, mesh).mean() < solid.cell / 2


def test_only_pixels_with_a_clear_way_to_the_box_count():
    camera = Camera.look_at((0, 0, 4), width=32, height=32, fov=60)
    view = View("", camera, torch.full((32, 32, 4), 255, dtype=torch.uint8))
    splats = discs(disc(2, 0.99, radius=0.1), disc(0, 0.99), disc(-3, 0.99))
    box = Box(torch.eye(3), torch.zeros(3), torch.ones(3))
    weights = BoxedSubject([view], box, splats, torch.ones(1, 3)).picture(0)[16, :, 3]
    # The box's front spans 18.5 pixels, and the near disc hides the middle ones.
    assert weights.tolist() == [0] * 7 + [1] * 7 + [0] * 4 + [1] * 7 + [0] * 7


@pytest.mark.parametrize("kind", ["mesh", "volumes"])
def test_resuming_ends_where_an_unbroken_fit_does(tmp_path, capture, kind, monkeypatch):
    monkeypatch.setattr(run, "_PROGRESS_SECONDS", 0)
    options = {"steps": 16, "batch": 1, "box": BOX, "device": "cpu", "deterministic": True}
    whole = fit(kind, capture, tmp_path / "whole", downscale=2, **options)

    def interrupt(step, *_):
        if step == 3:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        fit(kind, capture, tmp_path / "broken", downscale=2, progress=interrupt, **options)
    monkeypatch.delattr(BoxedSubject, "found")
    assert fit(kind, capture, tmp_path / "broken", resume=True, **options)["psnr"] == whole["psnr"]
    first, second = (load_file(each / "checkpoint.safetensors") for each in tmp_path.iterdir())
    assert_close(first, second, rtol=0, atol=0)
    assert read_scene(tmp_path / "whole").bounds()[:, 1].abs().max() < 1


def test_a_box_comes_from_a_cropped_scene_whatever_its_origin(tmp_path):
    write_scene(tmp_path / "scene.glb", torus())
    with pytest.raises(FileError, match="no crop box"):
        box_numbers(tmp_path)
    box = Box(torch.eye(3).roll(1, 0).double(), torch.ones(3).double(), torch.rand(3).double())
    write_crop(tmp_path / "scene.glb", box, (5e6, 0, 0))
    found = box_about(box_numbers(tmp_path), (5e6 - 1, 0, 0))
    assert_close(found, box._replace(center=box.center.new_tensor([2, 1, 1])))


@pytest.mark.parametrize(
    ("kind", "box", "message"),
    [
        ("mesh", BOX[:5], "`box` must be"),
        ("mesh", BOX[::-1], "`box` must be"),
        ("gaussians", BOX, "for a mesh or volumes"),
        ("volumes", [50, 50, 50, 51, 51, 51], "no surface in the box"),
    ],
)
def test_a_bad_box_is_refused_and_nothing_is_written(tmp_path, capture, kind, box, message):
    with pytest.raises(ArgumentError, match=message):
        fit(kind, capture, tmp_path / "fit", steps=1, downscale=4, box=box)
    assert not (tmp_path / "fit").exists()
