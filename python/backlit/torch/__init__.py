"""The native operators for PyTorch."""

from backlit._operators.cameras import ProjectedPoints
from backlit._operators.ellipsoids import TracedEllipsoids
from backlit._operators.gaussians import SplattedGaussians
from backlit._operators.isosurface import Isosurface
from backlit._operators.mesh import Raster
from backlit._operators.rays import TriangleHits
from backlit._operators.shade import MeshImage
from backlit._operators.texture import Mips
from backlit._operators.volumes import MarchedVolumes
from backlit.torch._front_end import FUNCTIONS, Bvh

antialias = FUNCTIONS.antialias
build_bvh = Bvh.build
build_mips = FUNCTIONS.build_mips
build_topology = FUNCTIONS.build_topology
camera_rays = FUNCTIONS.camera_rays
ellipsoid_bounds = FUNCTIONS.ellipsoid_bounds
interpolate = FUNCTIONS.interpolate
isosurface = FUNCTIONS.isosurface
march_volumes = FUNCTIONS.march_volumes
photometric_loss = FUNCTIONS.photometric_loss
project_points = FUNCTIONS.project_points
rasterize = FUNCTIONS.rasterize
rasterize_layers = FUNCTIONS.rasterize_layers
render_ellipsoids = FUNCTIONS.render_ellipsoids
render_gaussians = FUNCTIONS.render_gaussians
render_mesh = FUNCTIONS.render_mesh
shade_ellipsoids = FUNCTIONS.shade_ellipsoids
shade_surfaces = FUNCTIONS.shade_surfaces
texture = FUNCTIONS.texture
trace_ellipsoids = FUNCTIONS.trace_ellipsoids
trace_triangles = FUNCTIONS.trace_triangles
triangle_bounds = FUNCTIONS.triangle_bounds
volume_bounds = FUNCTIONS.volume_bounds

__all__ = [
    "Bvh",
    "Isosurface",
    "MarchedVolumes",
    "MeshImage",
    "Mips",
    "ProjectedPoints",
    "Raster",
    "SplattedGaussians",
    "TracedEllipsoids",
    "TriangleHits",
    "antialias",
    "build_bvh",
    "build_mips",
    "build_topology",
    "camera_rays",
    "ellipsoid_bounds",
    "interpolate",
    "isosurface",
    "march_volumes",
    "photometric_loss",
    "project_points",
    "rasterize",
    "rasterize_layers",
    "render_ellipsoids",
    "render_gaussians",
    "render_mesh",
    "shade_ellipsoids",
    "shade_surfaces",
    "texture",
    "trace_ellipsoids",
    "trace_triangles",
    "triangle_bounds",
    "volume_bounds",
]
