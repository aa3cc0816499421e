"""glTF 2.0's conventions, one at a time."""

import base64
import io
import json
import math
import struct

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import backlit
from backlit.io import FileError, FileWarning, read_mesh
from backlit.scene.geometry import area_vectors

pytestmark = pytest.mark.filterwarnings("error::backlit.io.FileWarning")

# The corners of a unit square as a strip, from the bottom left; then two bytes of each corner's uv.
SQUARE = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]], "<f4").tobytes()
DATA = SQUARE + bytes([0, 255, 255, 255, 0, 0, 255, 0]) + bytes([0, 1, 3, 2])
POSITIONS = {"bufferView": 0, "componentType": 5126, "count": 4, "type": "VEC3"}
BYTES = {"bufferView": 0, "componentType": 5121, "count": 4}
UV = BYTES | {"byteOffset": 48, "type": "VEC2", "normalized": True}
INDICES = BYTES | {"byteOffset": 56, "type": "SCALAR"}
# Red and green above blue and white, from opaque to faint.
TEXELS = np.array([[[5, 0, 0, 5], [0, 5, 0, 4]], [[0, 0, 5, 2], [5, 5, 5, 1]]], np.uint8) * 51
FRONT = backlit.Camera.look_at((0.5, 0.5, 0.5), (0.5, 0.5, 0), width=2, height=2, fov=90)


def uri(data):
    return f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"


def picture(format="PNG"):
    Image.fromarray(TEXELS).save(file := io.BytesIO(), format, lossless=True)
    return file.getvalue()


def document(primitive=(), **changes):
    attributes = {"POSITION": 0, "TEXCOORD_0": 1}
    primitive = {"attributes": attributes, "mode": 5, "material": 0, **dict(primitive)}
    return {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "materials": textured(),
        "textures": [{"source": 0, "sampler": 0}],
        "samplers": [{}],
        "images": [{"uri": uri(picture())}],
        "accessors": [POSITIONS, UV, INDICES],
        "bufferViews": [{"buffer": 0, "byteLength": len(DATA)}],
        "buffers": [{"uri": uri(DATA), "byteLength": len(DATA)}],
    } | changes


def textured(factor=None, transform=None, slot=(), **entry):
    slot = {"index": 0, "extensions": {"KHR_texture_transform": transform}, **dict(slot)}
    return [{"pbrMetallicRoughness": {"baseColorTexture": slot, "baseColorFactor": factor}} | entry]


@pytest.fixture
def read(tmp_path):
    def read(**changes):
        (tmp_path / "a.gltf").write_text(json.dumps(document(**changes)))
        return read_mesh(tmp_path / "a.gltf")

    return read


def areas(mesh):
    return area_vectors(mesh.vertices, mesh.triangles)[:, 2].tolist()


def seen(mesh, side=2):
    """The square's picture from the front, in fifths."""
    camera = backlit.Camera.look_at((0.5, 0.5, 0.5), (0.5, 0.5, 0), width=side, height=side, fov=90)
    return backlit.render(mesh, camera, antialias=False).color[0] * 5


def fifths(texels):
    return torch.from_numpy(texels[..., :3] / np.float32(51))


def test_nodes_place_and_mirror_their_instances(read):
    parent = {"mesh": 0, "translation": [0, 0, 5], "rotation": [0, 0, 1, 0], "children": [1]}
    mesh = read(nodes=[parent, {"mesh": 0, "scale": [-2, 1, 1]}])
    assert_close(mesh.bounds(), torch.tensor([[-1.0, -1, 5], [2, 0, 5]]))
    assert areas(mesh) == pytest.approx([0.5, 0.5, 1, 1])


def test_a_matrix_is_stored_by_columns_and_counts_without_a_scene(read):
    matrix = [0, 1, 0, 0, -1, 0, 0, 0, 0, 0, 1, 0, 7, 8, 9, 1]
    mesh = read(scenes=None, nodes=[{"mesh": 0}, {"matrix": matrix, "children": [0]}])
    assert mesh.bounds().tolist() == [[6, 8, 9], [7, 9, 9]]


@pytest.mark.parametrize("primitive", [{"mode": 5}, {"mode": 6, "indices": 2}])
def test_strips_and_fans_wind_anticlockwise(read, primitive):
    assert areas(read(primitive=primitive)) == [0.5, 0.5]


def test_a_sparse_accessor_changes_its_base_or_zeros(read):
    sparse = {"count": 2, "indices": INDICES | {"byteOffset": 57}, "values": {"bufferView": 0}}
    based = read(accessors=[POSITIONS | {"sparse": sparse}, UV])
    assert based.vertices[:, :2].tolist() == [[0, 0], [0, 0], [0, 1], [1, 0]]
    bare = read(accessors=[POSITIONS | {"sparse": sparse, "bufferView": None}, UV])
    assert bare.vertices[:, :2].tolist() == [[0, 0], [0, 0], [0, 0], [1, 0]]


def test_signed_normalised_positions_with_a_stride(read):
    data = np.array([[-128, -127, 0, 9], [127, 0, 0, 9], [0, 127, 0, 9]], "i1").tobytes()[:-1]
    mesh = read(
        primitive={"attributes": {"POSITION": 0}, "material": None},
        accessors=[POSITIONS | {"componentType": 5120, "normalized": True, "count": 3}],
        bufferViews=[{"buffer": 0, "byteOffset": 1, "byteLength": 11, "byteStride": 4}],
        buffers=[{"uri": uri(b"?" + data)}],
    )
    assert mesh.vertices.tolist() == [[-1, -1, 0], [1, 0, 0], [0, 1, 0]]


def test_a_texture_begins_at_its_top_left_and_is_srgb(read):
    assert_close(seen(read()), fifths(TEXELS), atol=1e-3, rtol=0)


def test_factors_and_vertex_colours_are_linear(read):
    colors = POSITIONS | {"componentType": 5121, "normalized": True, "bufferView": 1}
    mesh = read(
        primitive={"attributes": {"POSITION": 0, "COLOR_0": 1}},
        materials=[{"pbrMetallicRoughness": {"baseColorFactor": [0.18, 0, 1, 0.5]}}],
        accessors=[POSITIONS, colors],
        bufferViews=[{"buffer": 0, "byteLength": 48}, {"buffer": 1, "byteLength": 12}],
        buffers=[{"uri": uri(SQUARE)}, {"uri": uri(bytes([51, 0, 255] * 4))}],
    )
    assert_close(mesh.materials[0].color, torch.tensor([0.461356, 0, 1]))
    assert_close(mesh.colors[0], torch.tensor([0.484529, 0, 1]))


def test_the_texture_transform_of_the_specification_shows_the_lower_left_quarter(read):
    transform = {"offset": [0, 1], "rotation": math.pi / 2, "scale": [0.5, 0.5]}
    uv = read(materials=textured(transform=transform)).uv
    assert_close(uv, torch.tensor([[0.5, 1], [0.5, 0.5], [0, 1], [0, 0.5]]))


@pytest.mark.parametrize("choice", [{"slot": {"texCoord": 1}}, {"transform": {"texCoord": 1}}])
def test_a_texture_chooses_its_set_of_coordinates(read, choice):
    attributes = {"POSITION": 0, "TEXCOORD_0": 2, "TEXCOORD_1": 1}
    mesh = read(primitive={"attributes": attributes}, materials=textured(**choice))
    assert mesh.uv.tolist() == [[0, 1], [1, 1], [0, 0], [1, 0]]


@pytest.mark.parametrize(
    ("wraps", "columns", "rows"),
    [
        ((10497, 10497), [0, 1, 0, 1], [0, 1, 0, 1]),
        ((33071, 33071), [0, 1, 1, 1], [0, 1, 1, 1]),
        ((33648, 33648), [0, 1, 1, 0], [0, 1, 1, 0]),
        ((33648, 10497), [0, 1, 1, 0], [0, 1, 0, 1]),
    ],
)
def test_samplers_repeat_clamp_and_mirror(read, wraps, columns, rows):
    sampler = {"wrapS": wraps[0], "wrapT": wraps[1]}
    mesh = read(materials=textured(transform={"scale": [2, 2]}), samplers=[sampler])
    assert_close(seen(mesh, 4), fifths(TEXELS[rows][:, columns]), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("entry", "opacities"),
    [
        ({}, [1, 1, 1, 1]),
        ({"alphaMode": "BLEND"}, [0.5, 0.4, 0.2, 0.1]),
        ({"alphaMode": "MASK"}, [1, 0, 0, 0]),
        ({"alphaMode": "MASK", "alphaCutoff": 0.15}, [1, 1, 1, 0]),
    ],
)
def test_alpha_is_ignored_blended_or_cut(read, entry, opacities):
    mesh = read(materials=textured([1, 1, 1, 0.5], **entry))
    alpha = backlit.render(mesh, FRONT, antialias=False, layers=2).alpha
    assert alpha.flatten().tolist() == pytest.approx(opacities, abs=1e-3)


@pytest.mark.parametrize(("alpha", "opacity"), [(0.4, 0), (0.5, 1)])
def test_a_mask_without_a_texture_is_all_or_nothing(read, alpha, opacity):
    shading = {"baseColorFactor": [0, 0, 0, alpha]}
    mesh = read(materials=[{"pbrMetallicRoughness": shading, "alphaMode": "MASK"}])
    assert (backlit.render(mesh, FRONT, antialias=False, layers=2).alpha == opacity).all()


def test_emission_shows_its_own_texture_on_a_black_base(read):
    entry = {
        "pbrMetallicRoughness": {"baseColorFactor": [0, 0, 0, 1]},
        "emissiveTexture": {"index": 0, "texCoord": 1},
        "emissiveFactor": [0.25, 0.25, 0],
        "extensions": {"KHR_materials_emissive_strength": {"emissiveStrength": 4}},
    }
    mesh = read(materials=[entry], primitive={"attributes": {"POSITION": 0, "TEXCOORD_1": 1}})
    assert_close(seen(mesh), fifths(TEXELS * [1, 1, 0, 1]).float(), atol=1e-3, rtol=0)


def test_an_emissive_texture_is_dark_without_its_factor(read):
    (material,) = read(materials=[{"emissiveTexture": {"index": 0}}]).materials
    assert material.emission is material.emission_texture is None


def test_an_unlit_material_keeps_its_base_colour_alone(read):
    entry = {"extensions": {"KHR_materials_unlit": {}}, "emissiveFactor": [1, 0, 0]}
    mesh = read(materials=[entry | {"pbrMetallicRoughness": {"baseColorFactor": [0, 1, 0, 1]}}])
    color = backlit.render(mesh, FRONT, light=torch.zeros_like, antialias=False).color
    assert_close(color[0, 0, 0], torch.tensor([0.0, 1, 0]))


def with_arrays(*arrays):
    """The accessors from 3 on, of float32."""
    arrays = [np.array(each, "<f4") for each in arrays]
    types = {3: "VEC3", 4: "VEC4", 16: "MAT4"}
    added = [
        POSITIONS | {"bufferView": i, "count": len(each), "type": types[each.shape[1]]}
        for i, each in enumerate(arrays, 1)
    ]
    contents = [DATA, *(each.tobytes() for each in arrays)]
    return {
        "accessors": [POSITIONS, UV, INDICES, *added],
        "bufferViews": [{"buffer": i, "byteLength": len(data)} for i, data in enumerate(contents)],
        "buffers": [{"uri": uri(data)} for data in contents],
    }


def test_a_skin_rests_on_its_joints_and_not_on_its_own_node(read):
    # The second joint was bound at x = 1, and rests a quarter turn round z from there, 2 higher.
    unbind = [np.eye(4).ravel(), [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, -1, 0, 0, 1]]
    joints, weights = [[0, 1, 9, 9]] * 4, [[2, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0], [0, 1, 0, 0]]
    mesh = read(
        **with_arrays(joints, weights, unbind),
        primitive={"attributes": {"POSITION": 0, "JOINTS_0": 3, "WEIGHTS_0": 4}, "material": None},
        skins=[{"joints": [1, 2], "inverseBindMatrices": 5}],
        nodes=[
            {"mesh": 0, "skin": 0, "scale": [0.01] * 3},
            {"translation": [0, 0, 5], "children": [2]},
            {"translation": [1, 0, 2], "rotation": [0, 0, 1, 1]},
        ],
    )
    assert_close(mesh.vertices, torch.tensor([[0.0, 0, 5], [1, 0, 7], [0, 0, 6], [0, 0, 7]]))


def test_morph_targets_have_the_weights_of_their_node_or_else_their_mesh(read):
    primitive = STRIP | {"targets": [{"POSITION": 3}]}
    mesh = read(
        **with_arrays([[0, 0, 2]] * 4),
        meshes=[{"primitives": [primitive], "weights": [0.5]}],
        nodes=[{"mesh": 0, "children": [1]}, {"mesh": 0, "weights": [2]}],
    )
    assert mesh.vertices[:, 2].tolist() == [1] * 4 + [4] * 4


def test_gpu_instances_are_placed_within_their_node(read):
    instancing = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 3, "SCALE": 4}}}
    mesh = read(
        **with_arrays([[0, 0, 0], [0, 0, 1]], [[1, 1, 1], [-1, 1, 1]]),
        nodes=[{"mesh": 0, "scale": [2, 2, 2], "extensions": instancing}],
    )
    assert mesh.bounds().tolist() == [[-2, 0, 0], [2, 2, 2]]
    assert areas(mesh) == [2, 2, 2, 2]


def test_a_node_in_map_coordinates_loses_nothing(read):
    mesh = read(nodes=[{"mesh": 0, "translation": [500_000.123, 0, 5_000_000.456]}])
    corner = mesh.vertices[3].double().numpy() + mesh.origin
    assert corner.tolist() == pytest.approx([500_001.123, 1, 5_000_000.456], abs=1e-6)


def test_uris_are_percent_encoded_and_webp_is_read(read, tmp_path):
    (tmp_path / "é 100%.bin").write_bytes(DATA)
    (tmp_path / "a+b #.webp").write_bytes(picture("WEBP"))
    mesh = read(
        extensionsRequired=["EXT_texture_webp"],
        buffers=[{"uri": "%C3%A9%20100%25.bin"}],
        images=[{"uri": "a+b%20%23.webp"}],
        textures=[{"extensions": {"EXT_texture_webp": {"source": 0}}}],
    )
    assert_close(mesh.materials[0].texture * 5, fifths(TEXELS))


def test_a_glb_passes_over_chunks_that_it_does_not_know(tmp_path):
    text = json.dumps(document(buffers=[{"byteLength": len(DATA)}])).encode()
    chunks = [(b"JSON", text + b" " * (-len(text) % 4)), (b"MINE", bytes(60)), (b"BIN\0", DATA)]
    body = b"".join(struct.pack("<I4s", len(data), kind) + data for kind, data in chunks)
    (tmp_path / "a.glb").write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body)
    assert areas(read_mesh(tmp_path / "a.glb")) == [0.5, 0.5]


STRIP = {"attributes": {"POSITION": 0}, "mode": 5}


@pytest.mark.parametrize(
    ("changes", "notice"),
    [
        ({"meshes": [{"primitives": [STRIP, STRIP | {"mode": 1}]}]}, "points and lines"),
        ({"meshes": [{"primitives": [STRIP, {"attributes": {}}]}]}, "no positions"),
        ({"samplers": [{"wrapS": 33071}]}, "clamped on one axis"),
        ({"samplers": [{"magFilter": 9728}]}, "nearest texel"),
        ({"textures": [{"extensions": {"KHR_texture_basisu": {}}}]}, "no picture"),
        ({"materials": textured(slot={"texCoord": 1})}, "without TEXCOORD_1"),
    ],
)
def test_what_is_left_out_is_said(read, changes, notice):
    with pytest.warns(FileWarning, match=notice):
        assert len(read(**changes)) == 2


# Under 100 kB that describe four million primitives.
MULTIPLIED = {
    "scenes": None,
    "nodes": [{"mesh": 0}] * 4000,
    "meshes": [{"primitives": [STRIP] * 1000}],
}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"asset": {"version": "2.1", "minVersion": "2.1"}}, "version 2.1"),
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "draco"),
        ({"accessors": [POSITIONS | {"count": 2**40}]}, "far more geometry"),
        (MULTIPLIED, "far more geometry"),
        ({"accessors": [POSITIONS | {"count": 6}]}, "6 elements, more than it holds"),
        ({"accessors": [POSITIONS, UV | {"count": 3}]}, "3 of TEXCOORD_0 for its 4"),
        ({"accessors": [POSITIONS, INDICES]}, r"`accessors\[1\].type` must be VEC2"),
        ({"primitive": {"indices": 0}}, "componentType` must be one of 5121"),
        ({"primitive": {"mode": 4}}, "triangles with 4 corners"),
        ({"primitive": {"mode": 7}}, "mode` must be"),
        ({"nodes": [{"children": [0]}]}, "not a tree"),
        ({"nodes": [{"mesh": 1}]}, r"refers to `meshes\[1\]`"),
        ({"nodes": [{"mesh": 0, "rotation": [0] * 4}]}, "rotation that is zero"),
        ({"nodes": [{"mesh": 0, "matrix": [1] * 16}]}, "not affine"),
        ({"nodes": [{"mesh": 0, "scale": [1e39] * 3}]}, "not finite"),
        ({"buffers": [{"uri": "gone.bin"}]}, "gone.bin is missing"),
        ({"buffers": [{"uri": uri(DATA), "byteLength": 64}]}, "60 of 64 bytes"),
        ({"buffers": [{"uri": uri(DATA) + "!"}]}, "data URI"),
        ({"images": [{"uri": uri(picture()[:50])}]}, "has a texture that"),
    ],
)
def test_a_contradictory_file_is_refused(read, changes, cause):
    with pytest.raises(FileError, match=f"a.gltf: .*{cause}"):
        read(**changes)


def test_json_nested_without_end_is_refused(tmp_path):
    (tmp_path / "a.gltf").write_text("[" * 100_000)
    with pytest.raises(FileError, match="not JSON"):
        read_mesh(tmp_path / "a.gltf")
