"""What `write_scene` stores comes back, and what cannot is said."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from torch.testing import assert_close

from backlit import Material, Mesh
from backlit.io import FileError, FileWarning, read_scene, write_scene
from sample_scenes import box, square, torus

pytestmark = pytest.mark.filterwarnings("error::backlit.io.FileWarning")

FAR = (500_000.25, 5_400_000.5, 300.0)
MESH_SUFFIXES = [".glb", ".obj", ".ply"]


def corners(mesh):
    return mesh.vertices.double()[mesh.triangles] + torch.tensor(mesh.origin, dtype=torch.float64)


def textured(**fields):
    return square(uv=torch.rand(4, 2), materials=[Material(**fields)])


def glb_json(path):
    data = path.read_bytes()
    return json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])


@pytest.mark.parametrize("suffix", MESH_SUFFIXES)
def test_a_mesh_comes_back_and_trimesh_sees_the_same(tmp_path, suffix):
    before = textured(texture=torch.randint(256, (4, 6, 4)) / 255)
    write_scene(path := tmp_path / f"my model{suffix}", before)
    after = read_scene(path)
    assert_close(corners(after), corners(before))
    assert_close(after.uv[after._uv_rows], before.uv[before.triangles])
    assert_close(after.materials[0].texture, before.materials[0].texture)
    theirs = trimesh.load_mesh(path, process=False)
    assert_close(torch.tensor(theirs.triangles), corners(before))
    uv = torch.tensor(theirs.visual.uv[theirs.faces] * [1, -1] + [0, 1]).float()
    assert_close(uv, before.uv[before.triangles])


@pytest.mark.parametrize("suffix", MESH_SUFFIXES)
def test_colours_of_vertices_and_materials_come_back(tmp_path, suffix):
    tints = torch.tensor([[1, 0.2, 0, 1], [0, 0, 0.4, 0.6]])
    before = replace(
        square(),
        colors=torch.randint(256, (4, 3)) / 255,
        materials=[Material(color=each) for each in tints],
        material_ids=torch.tensor([0, 1]),
    )
    write_scene(tmp_path / f"a{suffix}", before)
    after = read_scene(tmp_path / f"a{suffix}")
    assert_close(after.colors[after.triangles][..., :3], before.colors[before.triangles])
    for index, tint in zip(after.material_ids, tints, strict=True):
        color = after.materials[index].color
        assert_close(color, tint[: len(color)])


def test_stl_holds_the_shape_and_says_that_it_holds_no_colour(tmp_path):
    with pytest.warns(FileWarning, match="leaves out `colors`"):
        write_scene(tmp_path / "a.stl", torus())
    assert_close(torch.tensor(trimesh.load_mesh(tmp_path / "a.stl").triangles), corners(torus()))


def test_each_material_of_a_glb_keeps_its_own_settings(tmp_path):
    materials = [
        Material(color=torch.tensor([1.0, 0, 0, 1]), unlit=True),
        Material(color=torch.tensor([1, 1, 1, 0.5]), emission=torch.tensor([2, 0.5, 0])),
        Material(texture=torch.ones(1, 1, 4) / 5, alpha_mode="mask", alpha_cutoff=0.25),
        Material(color=torch.zeros(4), alpha_mode="opaque", emission_texture=torch.eye(3)[None]),
    ]
    write_scene(tmp_path / "a.glb", Mesh.join([textured(**vars(each)) for each in materials]))
    modes = [each.get("alphaMode") for each in glb_json(tmp_path / "a.glb")["materials"]]
    assert modes == [None, "BLEND", "MASK", None]
    after = read_scene(tmp_path / "a.glb").materials
    assert [each.unlit for each in after] == [True, False, False, False]
    assert_close(after[1].emission, materials[1].emission)
    assert after[2].alpha_cutoff == 0.25
    assert_close(after[3].emission_texture * after[3].emission, materials[3].emission_texture)


def test_only_a_smooth_mesh_gets_normals_in_a_glb(tmp_path):
    cube = trimesh.creation.box()
    for mesh, smooth in [
        (torus(), True),
        (Mesh(*map(torch.tensor, (cube.vertices, cube.faces))), False),
    ]:
        write_scene(tmp_path / "a.glb", mesh)
        (primitive,) = glb_json(tmp_path / "a.glb")["meshes"][0]["primitives"]
        assert ("NORMAL" in primitive["attributes"]) == smooth


def test_a_placement_moves_a_glb_for_others_only(tmp_path):
    placement = torch.tensor([[0.0, -1, 0, 7], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    before = replace(torus(), origin=FAR)
    write_scene(tmp_path / "a.glb", before, placement=placement)
    assert_close(corners(read_scene(tmp_path / "a.glb")), corners(before), rtol=0, atol=1e-9)
    theirs = torch.tensor(trimesh.load_mesh(tmp_path / "a.glb").bounds).float()
    assert_close(theirs, before.transformed(placement).bounds())


@pytest.mark.parametrize("suffix", MESH_SUFFIXES)
@pytest.mark.parametrize("in_float64", [False, True])
def test_map_coordinates_are_kept_for_us_and_for_others(tmp_path, suffix, in_float64):
    before = Mesh(torus().vertices, torus().triangles, origin=FAR)
    if in_float64:
        before = Mesh(torch.tensor(before.vertices.double().numpy() + FAR), before.triangles)
    write_scene(path := tmp_path / f"a{suffix}", before)
    after = read_scene(path)
    assert after.vertices.abs().max() < 10
    assert_close(corners(after), corners(before), rtol=0, atol=1e-6)
    theirs = torch.tensor(trimesh.load_mesh(path, process=False).triangles)
    assert_close(theirs, corners(before), rtol=0, atol=1e-6)


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".stl"])
@pytest.mark.parametrize("offset", [(3.0, -40.0, 0.0), FAR])
def test_text_is_centred_only_if_it_is_far_out(tmp_path, suffix, offset):
    points = np.array([[0, 0, 0], [0.01, 0, 0], [0, 1.001, 0]]) + offset
    rows = [" ".join(map(str, each)) + "\n" for each in points.tolist()]
    header = "".join(f"property float {axis}\n" for axis in "xyz")
    header += "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    texts = {
        ".obj": "v ".join(["", *rows]) + "f 1 2 3\n",
        ".ply": f"ply\nformat ascii 1.0\nelement vertex 3\n{header}{''.join(rows)}3 0 1 2\n",
        ".stl": "vertex ".join(["solid\nfacet\n", *rows]) + "endloop\nendfacet\nendsolid\n",
    }
    (tmp_path / f"a{suffix}").write_text(texts[suffix])
    mesh = read_scene(tmp_path / f"a{suffix}")
    assert any(mesh.origin) == (offset == FAR)
    assert_close(corners(mesh)[0], torch.tensor(points), rtol=0, atol=1e-5)


def test_volumes_keep_their_origin(tmp_path):
    write_scene(tmp_path / "a.safetensors", replace(box((0, 0, 0), 1.0, 2.0), origin=FAR))
    assert read_scene(tmp_path / "a.safetensors").origin == FAR


@pytest.mark.parametrize("suffix", MESH_SUFFIXES)
@pytest.mark.parametrize(
    ("mesh", "notice"),
    [
        (textured(texture=torch.full((2, 2, 3), 3.0)), "`texture` from 3 to 3"),
        (square(materials=[Material(color=torch.tensor([-0.5, 0, 1]))]), "`color` from -0.5 to 1"),
        (square(color=(1.5, 1.5, 1.5)), "`colors` from 1.5"),
    ],
)
def test_clipping_is_said(tmp_path, suffix, mesh, notice):
    with pytest.warns(FileWarning, match=f"a{suffix}: {notice}"):
        write_scene(tmp_path / f"a{suffix}", mesh)


@pytest.mark.parametrize(
    ("name", "scene", "cause"),
    [
        ("a.glb", textured(texture=torch.full((1, 1, 3), torch.nan)), "`texture` .* not finite"),
        ("a.glb", textured(texture=torch.ones(1, 1, 3, dtype=torch.uint8)), "integers"),
        ("a.obj", replace(square(), vertices=square().vertices / 0), "`vertices` .* not finite"),
        ("a.stl", replace(square(), triangles=square().triangles - 1), "`triangles` .* beyond"),
        ("a.safetensors", box((torch.inf, 0, 0), 1.0, 2.0), "`positions` .* not finite"),
        ("a.spz", square(), "must end in .glb or .obj"),
        ("a\nb.obj", square(), "cannot name its textures"),
    ],
)
def test_what_cannot_be_read_back_is_refused_and_nothing_is_written(tmp_path, name, scene, cause):
    with pytest.raises(FileError, match=cause):
        write_scene(tmp_path / name, scene)
    assert not [*tmp_path.iterdir()]
