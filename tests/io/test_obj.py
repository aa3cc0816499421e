"""OBJ and MTL as exporters write them."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from backlit.io import FileWarning, read_mesh

pytestmark = pytest.mark.filterwarnings("error::backlit.io.FileWarning")

SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"
UV = "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
MAPPED = f"{SQUARE}{UV}f 1/1 2/2 3/3 4/4\n"
RED, BLUE = [1, 0, 0, 1], [0, 0, 1, 1]
NANS = ["nan", "-nan(ind)", "NaN", "1.#QNAN0", "-1.#IND00", "1.#INF", "-Infinity", "1e999"]


@pytest.fixture
def read(tmp_path):
    def read(obj, mtl=None, **pictures):
        for name, pixels in pictures.items():
            path = tmp_path / f"{name}.png"
            path.parent.mkdir(exist_ok=True)
            Image.fromarray(np.array(pixels, np.uint8)).save(path)
        if mtl is not None:
            (tmp_path / "a.mtl").write_text(mtl)
        (tmp_path / "a.obj").write_text(obj)
        return read_mesh(tmp_path / "a.obj")

    return read


def colors(mesh):
    ids = [0] * len(mesh) if mesh.material_ids is None else mesh.material_ids
    return [mesh.materials[i].color.tolist() for i in ids]


@pytest.mark.parametrize(
    ("defined", "used"),
    [
        (("Material #1", "Material #2"), ("Material #1", "Material #2")),
        (("m #a", "m #b"), ("m #a", "m #b")),
        (("#1", "#2"), ("#1", "#2")),
        (("red # warm", "blue"), ("red", "blue # 2 of 2")),
        (("Material #1", "Material #2 # last"), ("Material #1 # first", "Material #2")),
        (("Red  One", "blue"), ("red one", '"blue"')),
    ],
)
def test_a_name_finds_its_material(read, defined, used):
    library = "newmtl {}\nKd 1 0 0 # red\nnewmtl {}\nKd 0 0 1\n".format(*defined)
    faces = "usemtl {}\nf 1 2 3\nusemtl {}\nf 1 3 4#last\n".format(*used)
    assert colors(read(f"mtllib a.mtl # it\n{SQUARE}{faces}", library)) == [RED, BLUE]


def test_a_numbered_name_does_not_take_its_siblings_material(read):
    with pytest.warns(FileWarning, match="material Material #2 is missing"):
        read(f"mtllib a.mtl\nusemtl Material #2\n{MAPPED}", "newmtl Material #1\nKd 1 0 0\n")


@pytest.mark.parametrize(
    "start",
    [
        "mtllib a.mtl\n",
        "mtllib a.mtl\nusemtl\n",
        "mtllib a.mtl\nusemtl (null)\n",
        "usemtl only\n",
        "mtllib renamed.mtl\nusemtl only\n",
        "mtllib C:\\Users\\me\\A.MTL\nusemtl only\n",
    ],
)
def test_an_only_material_is_found(read, start):
    assert colors(read(start + MAPPED, "newmtl only\nKd 1 0 0\n")) == [RED, RED]


def test_without_usemtl_none_of_several_materials_is_guessed(read):
    with pytest.warns(FileWarning, match="`usemtl` to choose among its 2"):
        mesh = read(f"mtllib a.mtl\n{MAPPED}", "newmtl a\nKd 1 0 0\nnewmtl b\nKd 0 0 1\n")
    assert mesh.materials[0].color is None


@pytest.mark.parametrize(
    "name",
    [
        "maps/wood #1.png",
        "maps\\\\wood #1.png # oak",
        '"D:\\work\\my model\\Maps\\Wood #1.PNG"',
        "/home/me/maps/wood #1.png",
        "//maps/wood #1.png",
        "file:///C:/maps/wood%20%231.png",
        "-bm 1e-3 -blendu off maps/wood #1.png",
        "maps/wood #1.png -bm 0.5",
    ],
)
def test_a_texture_is_found_by_its_path_on_another_machine(read, name):
    mesh = read(f"mtllib a.mtl\n{MAPPED}", f"newmtl m\nmap_Kd {name}\n", **{"maps/wood #1": [[51]]})
    assert_close(mesh.materials[0].texture, torch.full((1, 1, 3), 0.2))


@pytest.mark.parametrize(
    ("maps", "texels"),
    [
        ("map_Kd red.png\nmap_d grey.png", [[1, 0, 0, 0], [1, 0, 0, 1]]),
        ("map_Kd red.png\nmap_d alpha.png\nd 0", [[1, 0, 0, 0.2]]),
        ("map_Kd red.png\nmap_d -imfchan g alpha.png", [[1, 0, 0, 0.4]]),
        ("map_Kd alpha.png\nmap_d alpha.png", [[0, 0.4, 0, 0.2]]),
        ("map_Kd red.png\nmap_d red.png", [[1, 0, 0]]),
        ("map_d grey.png", [[1, 1, 1, 0], [1, 1, 1, 1]]),
    ],
)
def test_an_opacity_map_becomes_the_textures_alpha(read, maps, texels):
    pictures = {"red": [[[255, 0, 0]]], "grey": [[0, 255]], "alpha": [[[0, 102, 0, 51]]]}
    (material,) = read(f"mtllib a.mtl\n{MAPPED}", f"newmtl m\n{maps}\n", **pictures).materials
    assert_close(material.texture[0] * material.color[3], torch.tensor(texels).float())


def test_each_material_scales_and_shifts_its_own_coordinates(read):
    library = "newmtl a\nmap_Kd -s 2 4 1 -o .5 0 a.png\nnewmtl b\nmap_Kd a.png\n"
    faces = "".join(f"usemtl {name}\nf 1/1 2/2 3/3\n" for name in "ab")
    mesh = read(f"mtllib a.mtl\n{SQUARE}{UV}{faces}", library, a=[[0]])
    expected = [[[0.5, 1], [2.5, 1], [2.5, -3]], [[0, 1], [1, 1], [1, 0]]]
    assert mesh.uv[mesh.uv_triangles].tolist() == expected


def test_empty_statements_of_a_material_mean_nothing(read):
    library = "newmtl m\nKd 1 0 0\nKe 0 0.5 0\nKa\nd \nmap_Kd \nmap_d # none\nNs -1.#IND\n"
    mesh = read(f"mtllib\nmtllib a.mtl\ng\no \nvn\n{MAPPED}", library)
    assert colors(mesh) == [RED, RED]
    assert mesh.materials[0].emission.tolist() == [0, 0.5, 0]


@pytest.mark.parametrize(
    ("obj", "mtl", "notice"),
    [
        ("vc 1 0 0\nusemap x\n", "", "unknown statements 'vc'$"),
        ("f\nf 1 2\n", "", "fewer than three"),
        ("", "glow 1\n", "unknown statements 'glow'"),
        ("", "d -1.#IND00\n", "ignoring `d` of m"),
        ("", "Ke spectral lamp.rfl\n", "ignoring `Ke` of m"),
    ],
)
def test_what_is_not_known_is_skipped_with_a_warning(read, obj, mtl, notice):
    with pytest.warns(FileWarning, match=notice):
        mesh = read(f"mtllib a.mtl\n{MAPPED}{obj}", f"newmtl m\nKd 1 0 0\n{mtl}")
    assert colors(mesh) == [RED, RED]


@pytest.mark.parametrize("last", [3, 4])
def test_an_empty_vt_is_counted_if_the_faces_count_it(read, last):
    with pytest.warns(FileWarning):
        mesh = read(f"{SQUARE}vt 0 0\nvt 1 0\nvt\nvt 1 1\nf 1/1 2/2 3/{last}\n")
    assert mesh.uv[mesh.uv_triangles].tolist() == [[[0, 1], [1, 1], [1, 0]]]


@pytest.mark.parametrize("nan", NANS)
def test_a_value_that_is_not_finite_costs_only_what_uses_it(read, nan):
    assert len(read(f"{SQUARE}vn {nan} {nan} {nan}\nf 1//1 2//1 3//1\n")) == 1
    with pytest.warns(FileWarning, match="texture coordinates that are not finite"):
        assert read(f"{SQUARE}vt {nan} 0.25\nf 1/1 2/1 3/1\n").uv.tolist() == [[0, 0.75]]
    with pytest.warns(FileWarning, match="1 of its vertices, which are not finite, and their 1"):
        mesh = read(f"v 0 {nan} 0\n{SQUARE}f 1 2 3\nf 3 4 5\n")
    assert mesh.vertices[mesh.triangles].tolist() == [[[1, 0, 0], [1, 1, 0], [0, 1, 0]]]


@pytest.mark.parametrize(
    "text",
    [
        "v 0 0 0\nv 0,5 0 0\nv 0 1,0E+000 0\nf 1 2 3\n",
        "V\t+0 -0 1e-999\n  v .5 0. 0 1\nv 0 1 0\nF 1/0/1 2/0/1 +3/0/1\n\x1a",
        "v 0 0 0\nv 0.5 0 \\\n0\nv 0 1 0\nf 1/1/1 2/2/1 \\ # more\n 3/3/1\n\0\0",
    ],
)
def test_other_spellings_give_the_same_triangle(read, text):
    mesh = read(text)
    assert mesh.vertices[mesh.triangles].tolist() == [[[0, 0, 0], [0.5, 0, 0], [0, 1, 0]]]
    assert mesh.uv is None
