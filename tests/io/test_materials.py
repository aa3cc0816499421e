"""Physical materials, normals and pictures of radiance, through files."""

import pytest
import torch
import trimesh
from torch.testing import assert_close

from backlit import Material, Mesh
from backlit.io import (
    FileError,
    FileWarning,
    read_capture,
    read_image,
    read_mesh,
    write_image,
    write_scene,
)
from backlit.scene.material import PHYSICAL_TEXTURES
from sample_scenes import square, torus, write_capture


def in_bytes(*shape):
    return torch.randint(256, shape) / 255


def shiny():
    maps = {name: in_bytes(4, 6, 3 if "normal" in name else 1) for name in PHYSICAL_TEXTURES}
    numbers = {"metallic": 0.75, "roughness": 0.5, "normal_scale": 2, "occlusion_strength": 0.25}
    mesh = square()
    return Mesh(
        mesh.vertices, mesh.triangles, uv=torch.rand(4, 2), materials=(Material(**maps, **numbers),)
    )


def test_a_glb_keeps_all_of_a_material_where_other_readers_look(tmp_path):
    mesh = shiny()
    write_scene(tmp_path / "a.glb", mesh)
    (written,), (read,) = mesh.materials, read_mesh(tmp_path / "a.glb").materials
    for name in (*PHYSICAL_TEXTURES, "metallic", "roughness", "normal_scale", "occlusion_strength"):
        assert_close(float(0) + getattr(read, name), float(0) + getattr(written, name))
    (theirs,) = (
        each.visual.material for each in trimesh.load(tmp_path / "a.glb").geometry.values()
    )
    assert (theirs.metallicFactor, theirs.roughnessFactor) == (0.75, 0.5)
    _, green, blue = theirs.metallicRoughnessTexture.getpixel((5, 3))
    assert_close(
        torch.tensor([green, blue]) / 255,
        torch.cat([written.roughness_texture[3, 5], written.metallic_texture[3, 5]]),
    )


def test_a_map_without_its_factor_is_written_as_the_value_itself(tmp_path):
    mesh = shiny()
    material = Material(metallic_texture=in_bytes(2, 2, 1))
    write_scene(
        tmp_path / "a.glb", Mesh(mesh.vertices, mesh.triangles, uv=mesh.uv, materials=(material,))
    )
    (read,) = read_mesh(tmp_path / "a.glb").materials
    assert (read.metallic, read.roughness, read.roughness_texture.min()) == (1, None, 1)
    assert_close(read.metallic_texture, material.metallic_texture)


@pytest.mark.parametrize("name", ["a.obj", "a.ply", "a.stl"])
def test_other_formats_say_what_they_leave_out(tmp_path, name):
    with pytest.warns(FileWarning, match="leaves out .*`metallic`.*`normal_texture`"):
        write_scene(tmp_path / name, shiny())


@pytest.mark.parametrize("name", ["a.glb", "a.obj"])
def test_the_normals_of_each_corner_survive_a_file(tmp_path, name):
    mesh = torus().with_normals(torch.randn(len(torus()), 3, 3))
    write_scene(tmp_path / name, mesh)
    assert_close(read_mesh(tmp_path / name).corner_normals(), mesh.corner_normals())


def test_normals_that_are_missing_or_bad_are_left_to_the_shape(tmp_path):
    (tmp_path / "a.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 0 1 0\nvn 3 0 4\nvn nan 0 0\nvn x y z\n"
        "f 1//1 2//2 3//3\nf 1//-3 2//9 3\n"
    )
    expected = torch.tensor([[0.6, 0, 0.8], [0, 0, 1], [0, 0, 1]]).expand(2, 3, 3)
    assert_close(read_mesh(tmp_path / "a.obj").corner_normals(), expected)


def test_a_node_turns_normals_by_its_inverse_transpose(tmp_path):
    solid = trimesh.creation.icosphere(2)
    scene, matrix = trimesh.Scene(), torch.diag(torch.tensor([-2.0, 1, 0.5, 1]))
    scene.add_geometry(solid, transform=matrix.numpy())
    (tmp_path / "a.glb").write_bytes(scene.export(file_type="glb", include_normals=True))
    mesh = read_mesh(tmp_path / "a.glb")
    outward = torch.nn.functional.normalize(mesh.vertices / matrix.diag()[:3].square(), dim=-1)
    assert_close(mesh.stored_normals.normals, outward[mesh.triangles], rtol=0, atol=0.05)


def test_a_ply_gives_its_normals(shared_data):
    assert (
        read_mesh(shared_data / "formats/ply/cube_blender_uv.ply")
        .stored_normals.normals.abs()
        .amax(-1)
        .min()
        == 1
    )


@pytest.mark.parametrize(
    ("name", "channels", "share"), [("é.exr", 3, 0), ("a.EXR", 4, 1e-6), ("a.hdr", 3, 2**-7)]
)
def test_radiance_survives_a_file(tmp_path, name, channels, share):
    image = torch.cat([(4 * torch.randn(9, 20, 3)).exp(), 0.1 + torch.rand(9, 20, 1) * 0.9], -1)[
        ..., :channels
    ]
    write_image(tmp_path / name, image)
    assert (
        (read_image(tmp_path / name) - image).abs() <= share * image.amax(-1, keepdim=True)
    ).all()


def test_radiance_that_a_file_cannot_hold_is_told(tmp_path):
    with pytest.raises(FileError, match="cannot hold transparency"):
        write_image(tmp_path / "a.hdr", torch.zeros(2, 2, 4))
    with pytest.warns(FileWarning, match="clipped to 0"):
        write_image(tmp_path / "a.hdr", -torch.ones(2, 2))


@pytest.mark.parametrize("suffix", [".exr", ".hdr"])
def test_a_cut_or_foreign_picture_of_radiance_is_refused(tmp_path, suffix):
    write_image(path := tmp_path / f"a{suffix}", torch.rand(40, 40, 3))
    write_image(tmp_path / "a.png", torch.rand(4, 4, 3))
    for content in (path.read_bytes()[:-900], b"", (tmp_path / "a.png").read_bytes()):
        path.write_bytes(content)
        with pytest.raises(FileError, match=r"truncated|corrupt|decoded"):
            read_image(path)


def test_files_are_read_on_the_host_whatever_the_default_device(tmp_path):
    folder = write_capture(tmp_path, torus(), count=2)
    with torch.device("meta"):
        frame = read_capture(folder).frames[0]
        tensors = frame.camera.intrinsics, frame.read(), read_image(frame.photo)
    assert [each.device.type for each in tensors] == ["cpu"] * 3
