import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from torch.testing import assert_close

from backlit import Material, Mesh
from backlit.io import FileError, FileWarning, read_mesh, write_scene
from backlit.scene.geometry import area_vectors
from sample_scenes import square, torus

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
FACET = (
    "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"
)
BINARY_STL = b"solid".ljust(80) + struct.pack("<I12fH", 1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0)


def ply(encoding="ascii", vertices=5):
    """A quad and a triangle, with a red first vertex."""
    header = (
        f"ply\nformat {encoding} 1.0\nelement vertex {vertices}\n"
        + "".join(f"property float {axis}\n" for axis in "xyz")
        + "".join(f"property uchar {channel}\n" for channel in ("red", "green", "blue"))
        + "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
    )
    points = [
        (0, 0, 0, 255, 0, 0),
        *((x, y, 0, 0, 0, 51) for x, y in [(1, 0), (1, 1), (0, 1), (2, 0)]),
    ]
    records = [
        *(("3f3B", point) for point in points),
        ("B4i", (4, 0, 1, 2, 3)),
        ("B3i", (3, 1, 4, 2)),
    ]
    if encoding == "ascii":
        return (header + "".join(" ".join(map(str, row)) + "\n" for _, row in records)).encode()
    order = ">" if "big" in encoding else "<"
    return header.encode() + b"".join(struct.pack(order + layout, *row) for layout, row in records)


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_mesh(tmp_path / name)

    return read


def areas(mesh):
    return area_vectors(mesh.vertices, mesh.triangles)[:, 2]


@pytest.mark.parametrize("start", range(10))
def test_a_polygon_with_a_hole_keeps_its_shape(read, start):
    points = [(0, 0), (4, 0), (4, 4), (0, 4), (1, 1), (1, 3), (3, 3), (3, 1)]
    outline = np.roll([1, 2, 3, 4, 1, 5, 6, 7, 8, 5], start)
    text = "".join(f"v {x} {y} 0\n" for x, y in points) + "f " + " ".join(map(str, outline))
    result = areas(read("frame.obj", text))
    assert (len(result), result.sum(), result.abs().sum()) == (8, 12, 12)


@pytest.mark.parametrize("seed", range(20))
def test_a_staircase_with_corners_in_line_keeps_its_shape(read, seed):
    heights = np.random.default_rng(seed).integers(1, 4, 12)
    top = [(x + side, height) for x, height in enumerate(heights) for side in (0, 1)]
    points = [*((x, 0) for x in range(13)), *list(dict.fromkeys(top))[::-1]]
    text = "".join(f"v {x} {y} 0\n" for x, y in points) + "f"
    result = areas(read("stairs.obj", text + "".join(f" {i + 1}" for i in range(len(points)))))
    assert result.sum() == result.abs().sum() == heights.sum()


def test_a_tangled_face_of_many_corners_is_cut_and_an_endless_one_refused(read):
    generator = np.random.default_rng(0)
    text = "".join(f"v {x} {y} 0\n" for x, y in generator.random((50, 2))) + "f "
    corners = generator.integers(1, 51, 10_001).astype(str)
    assert len(read("a.obj", text + " ".join(corners[:2000]))) == 1998
    with pytest.raises(FileError, match="concave face of 10001 corners"):
        read("a.obj", text + " ".join(corners))


def test_materials_share_a_texture_under_any_of_its_names(read, tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "caf\u00e9.png")
    library = "newmtl a\nmap_Kd CAF\u00c9.png\nnewmtl b\nmap_Kd ./cafe\u0301.png\n"
    (tmp_path / "a.mtl").write_text(library, encoding="utf-8")
    faces = "".join(f"usemtl {name}\nf 1/1 2/1 3/1\n" for name in "ab")
    first, second = read("a.obj", f"mtllib a.mtl\n{TRIANGLE}vt 0 0\n{faces}").materials
    assert first.texture is second.texture is not None


def test_ply_colours_are_scaled_each_by_its_own_type(read):
    columns = ["float x", "float y", "float z", "uchar red", "ushort green", "uchar blue"]
    header = "".join(f"property {each}\n" for each in [*columns, "float alpha"])
    text = f"ply\nformat ascii 1.0\nelement vertex 1\n{header}element face 0\nend_header\n"
    mesh = read("a.ply", text + "0 0 0 255 65535 0 0.5\n")
    assert mesh.colors.tolist() == [[1, 1, 0, 0.5]]


def test_an_obj_from_windows(read, tmp_path):
    (tmp_path / "Maps").mkdir()
    Image.fromarray(np.full((2, 3), 32768, np.uint16)).save(tmp_path / "Maps" / "grès clair.PNG")
    library = "newmtl a b\r\nKd 0 0 0\r\nmap_Kd -bm 1 maps\\grès clair.png\r\n"
    library += "newmtl c\r\nKd 1 0 0\r\nd .5"
    (tmp_path / "my lib.mtl").write_text(library, encoding="utf-8-sig")
    text = f"mtllib my lib.mtl\n{TRIANGLE}vt 0.25 0.75 # note\n"
    text += "usemtl a b\nf 1/1 2/1 \\\n3/-1\nusemtl c\nf -1 -2 -3"
    mesh = read("MODÈLE.OBJ", text.replace("\n", "\r\n").encode("utf-8-sig"))

    assert mesh.triangles.tolist() == [[0, 1, 2], [2, 1, 0]]
    assert mesh.uv[mesh.uv_triangles[0]].tolist() == [[0.25, 0.25]] * 3
    textured, plain = (mesh.materials[i] for i in mesh.material_ids)
    assert_close(textured.texture * textured.color[:3], torch.full((2, 3, 3), 32768 / 65535))
    assert plain.color.tolist() == [1, 0, 0, 0.5]


@pytest.mark.parametrize(
    ("extra", "notice"),
    [("mtllib gone.mtl\nusemtl a\n", "gone.mtl is missing"), ("l 1 2\n", "lines")],
)
def test_what_is_left_out_is_said_once(read, extra, notice):
    with pytest.warns(FileWarning, match=notice) as caught:
        mesh = read("a.obj", f"{TRIANGLE}{extra}f 1 2 3\n")
    assert (len(caught), len(mesh)) == (1, 1)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_ply_in_every_encoding(read, encoding):
    mesh = read("a.ply", ply(encoding))
    assert mesh.triangles.tolist() == [[0, 1, 2], [0, 2, 3], [1, 4, 2]]
    assert mesh.vertices[4].tolist() == [2, 0, 0]
    assert_close(mesh.colors[:2], torch.tensor([[1, 0, 0], [0, 0, 0.2]]))


@pytest.mark.parametrize(
    "content",
    [
        BINARY_STL,
        f"solid vertex\n{FACET}endsolid vertex\n",
        f"\ufeffSOLID\r\n{FACET.upper()}ENDSOLID",
    ],
)
def test_stl_in_either_encoding(read, content):
    assert areas(read("a.STL", content)).tolist() == [0.5]


def test_glb_keeps_a_mesh_and_trimesh_reads_its_texture(tmp_path):
    texture = torch.randint(256, (4, 6, 3)) / 255
    atlas = Material(texture=texture, boundary="clamp", mipmaps=False)
    textured = square(
        uv=torch.rand(6, 2), uv_triangles=torch.arange(6).view(2, 3).int(), materials=[atlas]
    )
    tinted = replace(torus(), materials=[Material(color=torch.tensor([0.01, 0.5, 1, 0.25]))])
    before = Mesh.join([textured, tinted])
    write_scene(tmp_path / "a.glb", before)

    after = read_mesh(tmp_path / "a.glb")
    assert_close(after.vertices[after.triangles], before.vertices[before.triangles])
    assert_close(after.colors[after.triangles], before.colors[before.triangles])
    assert_close(after.uv[after.uv_triangles], before.uv[before.uv_triangles])
    first, second = after.materials
    assert_close(first.texture, texture)
    assert (first.boundary, first.mipmaps) == ("clamp", False)
    assert_close(second.color, tinted.materials[0].color)
    theirs = next(iter(trimesh.load(tmp_path / "a.glb").geometry.values()))
    assert theirs.visual.material.baseColorTexture.size == (6, 4)


BAD_FILES = {
    "empty.obj": ("", "no vertices"),
    "cut.obj": (f"{TRIANGLE}f 1 2", "line 4: a face has 2 corners"),
    "beyond.obj": (f"{TRIANGLE}f 1 2 4", "beyond the 3"),
    "zero.obj": (f"{TRIANGLE}f 0 1 2", "index '0'"),
    "nan.obj": (f"{TRIANGLE}v nan 0 0\nf 1 2 4", "not finite"),
    "commas.obj": ("v 1,500 0.5 0", "line 1: has decimal points, but also a comma"),
    "word.obj": ("v 1 2 three", "line 1: has the word 'three'"),
    "page.obj": ("<html>", "not a statement"),
    "huge.ply": (ply("binary_little_endian", 10**12), "declares 1000000000000"),
    "cut.ply": (ply("binary_big_endian")[:-1], "truncated"),
    "short.ply": (ply()[:-4], "truncated"),
    "long.ply": (ply() + b"3 0 1 2\n", "more data"),
    "header.ply": (ply()[:38], "never ends"),
    "twice.ply": (ply().replace(b"element face", b"element vertex"), "`vertex` twice"),
    "real.ply": (ply().replace(b"r int", b"r float").replace(b"4 2\n", b"4 2.5\n"), "not whole"),
    "comma.ply": (ply().replace(b" 51\n", b" 5;1\n"), "word '5;1' in place of a number"),
    "wide.obj": (TRIANGLE.encode("utf-16"), "UTF-16"),
    "quad.stl": (f"solid\n{FACET}endsolid".replace("endloop", "vertex 1 1 0 endloop"), "not three"),
    "cut.stl": (BINARY_STL[:-1], "truncated"),
    "second.stl": (f"solid\n{FACET}endsolid\nsolid\n{FACET}", "truncated"),
    "cut.glb": (b"glTF" + struct.pack("<II", 2, 999), "truncated"),
    "model.fbx": ("", "not a mesh file"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(read, name):
    content, cause = BAD_FILES[name]
    with pytest.raises(FileError, match=f"^[^\n]*{name}: [^\n]*{cause}[^\n]*$"):
        read(name, content)


def test_a_glb_of_version_1_reads():
    mesh = read_mesh(Path(__file__).with_name("mesh-1.glb"))
    assert_close(mesh.uv, mesh.vertices[:, :2] / 2 + 0.5)
    assert_close(mesh.materials[0].texture, torch.eye(3)[None])
