"""A folder with a small file of every format, each using most of what its reader knows."""

import base64
import json
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from backlit import Ellipsoids, Gaussians
from backlit.fit.checkpoint import Checkpoint, write_checkpoint
from backlit.io import Frame, write_scene
from backlit.io.transforms import write_cameras
from backlit.scene import Camera
from sample_scenes import box

CLI_TESTS = Path(__file__).parents[1] / "cli"
OBJ = """\
mtllib a.mtl
o arrow
v 0 0 0 1 0 0
v 2 1 0 0 1 0
v 0 2 0 0 0 1
v 1 1 0.5 1 1 1 # the notch
vt 0 0
vt 1 0.5
usemtl paper
f 1/1 2/2 3/1 \\
4/2
usemtl glass
f -1//1 -2//1 -4//1
"""
MTL = """\
newmtl paper
map_Kd -clamp on -bm 1 a.png
Tr 0.25
newmtl glass
Kd 0.5 0.25 1
d 0.5
"""
FACET = (
    "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"
)
MATRIX = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 4], [0, 0, 0, 1]]


def ply(encoding):
    header = (
        f"ply\nformat {encoding} 1.0\ncomment TextureFile a.png\nelement vertex 12\n"
        + "".join(f"property float {name}\n" for name in "xyzst")
        + "".join(f"property uchar {name}\n" for name in ("red", "green", "blue"))
        + "element face 2\nproperty list uchar int vertex_indices\nproperty int texnumber\n"
        + "end_header\n"
    )
    records = [("5f3B", (i % 3, i // 3, 0.5, 0, 1, 20 * i, 0, 255)) for i in range(12)]
    records += [("B5i", (4, 0, 2, 4, 6, 0)), ("B4i", (3, 9, 10, 11, 0))]
    if encoding == "ascii":
        return header + "".join(" ".join(map(str, row)) + "\n" for _, row in records)
    return header.encode() + b"".join(struct.pack(f">{layout}", *row) for layout, row in records)


def gltf(picture):
    """The same document with its buffer in another file, in a URI, and in a GLB."""
    corners = [(0, 0), (1, 0), (0, 1), (1, 1)]
    views = [
        b"".join(struct.pack("<3f2H4B", x, y, 0, x, y, 9, 8, 7, 255) for x, y in corners),
        bytes([0, 1, 3, 2]),
        struct.pack("<3f", 2, 2, 2),
        picture,
    ]
    data = b"".join(views)
    data += bytes(-len(data) % 4)
    starts = np.cumsum([0, *map(len, views)]).tolist()
    sparse = {
        "count": 1,
        "indices": {"bufferView": 1, "byteOffset": 2, "componentType": 5121},
        "values": {"bufferView": 2},
    }
    interleaved = {"bufferView": 0, "count": 4, "normalized": True}
    attributes = {"POSITION": 0, "TEXCOORD_0": 1, "COLOR_0": 2}
    turned = {"KHR_texture_transform": {"offset": [0, 1], "rotation": 1, "scale": [2, 2]}}
    document = {
        "asset": {"version": "2.0"},
        "extensionsRequired": ["KHR_texture_transform"],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [
            {"rotation": [0, 0, 1, 0], "translation": [1, 2, 3], "children": [1, 2]},
            {"mesh": 0, "scale": [-2, 1, 1]},
            {"mesh": 0, "matrix": np.ravel(MATRIX, "F").tolist()},
        ],
        "meshes": [
            {
                "primitives": [
                    {"attributes": attributes, "mode": 5, "material": 0},
                    {"attributes": attributes, "mode": 6, "material": 1, "indices": 3},
                ]
            }
        ],
        "materials": [
            {
                "alphaMode": mode,
                "alphaCutoff": 0.25,
                "pbrMetallicRoughness": {
                    "baseColorFactor": [1, 0.5, 0, 0.5],
                    "baseColorTexture": {"index": i, "texCoord": 0, "extensions": turned},
                },
            }
            for i, mode in enumerate(["BLEND", "MASK"])
        ],
        "textures": [{"source": 0, "sampler": 0}, {"source": 1}],
        "samplers": [{"wrapS": 33648, "wrapT": 10497, "minFilter": 9729}],
        "images": [{"uri": "a.png"}, {"bufferView": 3}],
        "accessors": [
            {"bufferView": 0, "count": 4, "componentType": 5126, "type": "VEC3", "sparse": sparse},
            {**interleaved, "byteOffset": 12, "componentType": 5123, "type": "VEC2"},
            {**interleaved, "byteOffset": 16, "componentType": 5121, "type": "VEC4"},
            {"bufferView": 1, "count": 4, "componentType": 5121, "type": "SCALAR"},
        ],
        "bufferViews": [
            {"buffer": 0, "byteOffset": starts[i], "byteLength": len(view)}
            | ({} if i else {"byteStride": 20})
            for i, view in enumerate(views)
        ],
    }

    def text(**buffer):
        return json.dumps(document | {"buffers": [{"byteLength": len(data), **buffer}]})

    head = text().encode()
    head += b" " * (-len(head) % 4)
    chunks = struct.pack("<I4s", len(head), b"JSON") + head
    chunks += struct.pack("<I4s", len(data), b"BIN\0") + data
    return {
        "a.bin": data,
        "a.gltf": text(uri="a.bin"),
        "embedded.gltf": text(uri=f"data:;base64,{base64.b64encode(data).decode()}"),
        "a.glb": struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks,
    }


def captures():
    pose, lens = (0.5, 0.5, 0.5, 0.5, 0, 0, 4), (40, 32, 4, 3, 0.25, 0, 0, 0.125)
    images = [
        struct.pack("<I7dI", i, *pose, 7) + name + struct.pack("<xQ2dq", 1, 0, 0, -1)
        for i, name in enumerate([b"a.png", b"b c.png"])
    ]
    numbers = " ".join(map(str, pose))
    transforms = {
        "camera_model": "OPENCV",
        "camera_angle_x": 0.7,
        "w": 8,
        "h": 6,
        "k1": 0.1,
        "ply_file_path": "text.ply",
        "test_filenames": ["images/a.png"],
        "frames": [
            {"file_path": "images/a.png", "mask_path": "a.png", "transform_matrix": MATRIX},
            {
                "file_path": "./images/b c",
                "transform_matrix": MATRIX,
                "fl_x": 9,
                "fl_y": 9,
                "cx": 4,
                "is_fisheye": True,
                "distortion_params": [0.1, 0, 0, 0.2, 0, 0],
            },
        ],
    }
    return {
        "transforms.json": json.dumps(transforms, indent=1),
        "binary/cameras.bin": struct.pack("<QIiQQ8d", 1, 7, 4, 8, 6, *lens),
        "binary/images.bin": struct.pack("<Q", 2) + b"".join(images),
        "binary/points3D.bin": struct.pack("<QQ3d3BdQ2I", 1, 5, 1, 2, 3, 255, 0, 51, 0.5, 1, 0, 0),
        "text/cameras.txt": f"# Number of cameras: 1\n7 OPENCV 8 6 {' '.join(map(str, lens))}\n",
        "text/images.txt": "# Number of images: 2, mean observations per image: 0.5\n"
        f"1 {numbers} 7 a.png\n\n2 {numbers} 7 b c.png\n1.5 2.5 5\n",
        "text/points3D.txt": "# Number of points: 2, mean track length: 1\n"
        "5 1 2 3 255 0 51 0.5 2 0\n6 -1 0.5 3 0 0 0 0.5\n",
    }


def write_samples(folder):
    for name in ("images", "binary", "text", "llff"):
        (folder / name).mkdir()
    pixels = np.random.default_rng(0).integers(256, size=(6, 8, 4), dtype=np.uint8)
    for name in ("a.png", "images/a.png", "images/b c.png"):
        Image.fromarray(pixels[::3, ::3] if name == "a.png" else pixels).save(folder / name)
    Image.fromarray(pixels[..., :3]).save(folder / "a.jpg")
    Image.fromarray(pixels[..., 0] / np.float32(255)).save(folder / "a.tif")

    runs = bytes([2, 2, 0, 8, 136, 128, 4, 0, 32, 64, 96, 132, 0, 136, 0, 136, 129])
    files = {
        "a.obj": OBJ,
        "a.mtl": MTL,
        "text.ply": ply("ascii"),
        "binary.ply": ply("binary_big_endian"),
        "text.stl": f"solid a\n{2 * FACET}endsolid a\n",
        "binary.stl": bytes(80) + struct.pack("<I12fH", 1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0),
        "a.hdr": b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 2 +X 8\n" + runs + b"\x80@ \x82" * 8,
        **gltf((folder / "a.png").read_bytes()),
        **captures(),
        "a.glb.framing.json": (CLI_TESTS / "framing-1.json").read_bytes(),
        "a.glb.crop.json": (CLI_TESTS / "crop-1.json").read_bytes(),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    poses = np.column_stack(
        [np.array(MATRIX[:3], float)[:, [1, 0, 2, 3]] * [-1, 1, 1, 1], [6, 8, 9]]
    )
    np.save(folder / "llff/poses_bounds.npy", [[*poses.flat, 1, 5]] * 2)

    ones = torch.ones(2, 4, 4)
    ellipsoids = Ellipsoids(*ones[..., :3].unbind(1)[:2], ones[:, 0], ones[:, 0, 0], ones[..., :3])
    write_scene(folder / "ellipsoids.ply", ellipsoids)
    gaussians = Gaussians(
        *ones[..., :3].unbind(1)[:2], ones[:, 0], ones[:, 0, 0], ones[..., :3] / 2
    )
    for suffix in ("ply", "compressed.ply", "spz", "sog"):
        write_scene(folder / f"gaussians.{suffix}", gaussians)
    write_scene(folder / "gaussians.splat", replace(gaussians, features=ones[:, :1, :3]))
    write_scene(folder / "volumes.safetensors", box((0, 0, 0), 1.0, 2.0))
    write_cameras(
        folder / "cameras.json", [Frame("a.png", Camera.orbit(9, 9, 3, width=3, height=2), None)]
    )
    checkpoint = Checkpoint({"kind": "mesh", "steps": 4}, 2, 0.5, {"losses": torch.ones(2)})
    write_checkpoint(folder / "checkpoint.safetensors", checkpoint)
    for path in folder.glob("*.safetensors"):  # Their keys come in a new order in each process.
        content = path.read_bytes()
        end = 8 + int.from_bytes(content[:8], "little")
        header = json.dumps(json.loads(content[8:end]), sort_keys=True).encode()
        path.write_bytes(struct.pack("<Q", len(header)) + header + content[end:])
    return folder


@pytest.fixture
def samples(tmp_path):
    return write_samples(tmp_path)
