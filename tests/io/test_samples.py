"""Files as real tools wrote them."""

import pytest
import torch
import trimesh

from backlit.io import read_capture, read_image, read_mesh
from backlit.io.summary import describe
from backlit.scene.geometry import area_vectors

pytestmark = pytest.mark.filterwarnings("ignore::backlit.io.FileWarning")

TRIANGLES_AND_VERTICES = {
    "meshes/CesiumMilkTruck.glb": (3624,),
    "meshes/OrientationTest.glb": (524,),
    "meshes/hammer.ply": (60160, 30082),
    "meshes/spot/spot.obj": (5856, 2930),
    "formats/gltf/BoxInterleaved.glb": (12,),
    "formats/gltf/BoxVertexColors.gltf": (12,),
    "formats/obj/box_without_lineending.obj": (12, 8),
    "formats/obj/concave_polygon.obj": (64, 64),
    "formats/obj/cornell_box.obj": (36, 76),
    "formats/obj/cube-vertexcol.obj": (12, 8),
    "formats/obj/cube.OBJ": (12, 8),
    "formats/obj/missing_material_file.obj": (36, 76),
    "formats/obj/negative_indices.obj": (12, 8),
    "formats/obj/polygonfaces.obj": (3, 5),
    "formats/obj/spot_control_mesh.obj": (372, 188),
    # Three faces go on after a backslash. A reader that drops those lines finds 60 triangles.
    "formats/obj/wallhole.obj": (66, 92),
    "formats/ply/cube_binary.ply": (12, 8),
    "formats/ply/cube_blender_uv.ply": (12, 24),
    "formats/ply/float-color.ply": (1, 3),
    "formats/ply/platonic_shelf_ascii.ply": (80, 50),
    "formats/ply/platonic_shelf_big_endian.ply": (80, 50),
    "formats/ply/points_bin.ply": (0, 5),
    "formats/ply/reference.ply": (1610, 845),
    "formats/stl/20mm-xyz-cube.stl": (260,),
    "formats/stl/triangle.stl": (1,),
    "formats/stl/two_objects_mixed_case_names.stl": (24,),
    "formats/stl/unit_cube.STL": (12,),
}
CAMERAS_IMAGES_AND_POINTS = {
    "captures/plush_colmap": (1, 97, 25784),
    "captures/fox_ngp": (1, 50, 0),
    "captures/lego_blender": (1, 46, 0),
    "formats/colmap/opencv_txt": (1, 3, 256),
    "formats/colmap/simple_radial_bin": (1, 13, 214),
    "formats/colmap/simple_radial_txt": (1, 13, 214),
    "formats/transforms/colmap2nerf/transforms.json": (1, 3, 0),
    "formats/transforms/nerfstudio/transforms.json": (1, 5, 0),
    "formats/transforms/per_frame_intrinsics/transforms.json": (1, 1, 0),
}


@pytest.mark.parametrize(("name", "counts"), TRIANGLES_AND_VERTICES.items())
def test_meshes_have_their_counts(shared_data, name, counts):
    facts = describe(shared_data / name)
    assert (facts["triangles"], facts["vertices"])[: len(counts)] == counts


@pytest.mark.parametrize(("name", "counts"), CAMERAS_IMAGES_AND_POINTS.items())
def test_captures_have_their_counts(shared_data, name, counts):
    facts = describe(shared_data / name)
    assert (facts["cameras"], facts["images"], facts["points"]) == counts


def test_the_concave_polygon_does_not_overlap_itself(shared_data):
    mesh = read_mesh(shared_data / "formats/obj/concave_polygon.obj")
    areas = area_vectors(mesh.vertices, mesh.triangles)
    assert areas.norm(dim=1).sum() == pytest.approx(areas.sum(0).norm())


def test_colmap_points_project_onto_their_observations(shared_data):
    folder = shared_data / "formats/colmap/opencv_txt"
    capture = read_capture(folder)

    def rows(name):
        return [line.split() for line in (folder / name).read_text().splitlines() if line[0] != "#"]

    points = {
        row[0]: point for row, point in zip(rows("points3D.txt"), capture.points, strict=True)
    }
    cameras = {frame.name: frame.camera for frame in capture.frames}
    errors = []
    for image, seen in zip(rows("images.txt")[::2], rows("images.txt")[1::2], strict=True):
        for x, y, point in zip(seen[::3], seen[1::3], seen[2::3], strict=True):
            if point != "-1":
                pixel = cameras[image[-1]].project(points[point][None])[0]
                errors.append((pixel - torch.tensor([float(x), float(y)])).norm())
    assert torch.stack(errors).mean() == pytest.approx(0.671, abs=0.001)


@pytest.mark.parametrize("name", ["OrientationTest.glb", "CesiumMilkTruck.glb"])
def test_nodes_and_instances_stand_where_trimesh_puts_them(shared_data, name):
    path = shared_data / "meshes" / name
    mesh = read_mesh(path)
    ours = mesh.vertices[mesh.triangles].double().mean(1)
    theirs = torch.tensor(trimesh.load_mesh(path, process=False).triangles_center)
    distances = torch.cdist(ours, theirs)
    assert max(distances.amin(0).max(), distances.amin(1).max()) < 1e-5


def test_an_opaque_material_ignores_the_alpha_of_vertex_colours(shared_data):
    mesh = read_mesh(shared_data / "formats/gltf/BoxVertexColors.gltf")
    assert mesh.colors.std() > 0.1
    assert not mesh.is_transparent


def test_the_environment_map_has_its_mean(shared_data):
    mean = read_image(shared_data / "env/kiara_1_dawn_512.hdr").mean((0, 1))
    assert mean.tolist() == pytest.approx([0.87, 0.62, 1.02], abs=0.005)
