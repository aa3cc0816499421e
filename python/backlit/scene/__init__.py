"""Cameras, the kinds of scene, one `render` for them all, and the glue round it."""

from backlit.scene.baking import bake_texture, pad_texture
from backlit.scene.batch import MeshBatch
from backlit.scene.camera import Camera
from backlit.scene.color import linear_to_srgb, srgb_to_linear, tone_map
from backlit.scene.ellipsoids import Ellipsoids
from backlit.scene.environment import prefilter_environment, studio_environment
from backlit.scene.gaussians import Gaussians
from backlit.scene.geometry import (
    Adjacency,
    face_normals,
    laplacian_loss,
    normal_loss,
    vertex_normals,
)
from backlit.scene.lighting import (
    Light,
    environment_harmonics,
    harmonic_light,
    lambert,
    sample_environment,
)
from backlit.scene.lights import Lamp, Lights
from backlit.scene.material import Material
from backlit.scene.mesh import Mesh
from backlit.scene.protocol import Scene
from backlit.scene.remeshing import Unwrapping, decimate, unwrap
from backlit.scene.rendering import Buffers, Rendering, render
from backlit.scene.shading import surface_color, surface_normals
from backlit.scene.shadows import Occluder
from backlit.scene.textures import face_attributes
from backlit.scene.undistortion import Undistorted, undistort
from backlit.scene.volumes import Volumes

__all__ = [
    "Adjacency",
    "Buffers",
    "Camera",
    "Ellipsoids",
    "Gaussians",
    "Lamp",
    "Light",
    "Lights",
    "Material",
    "Mesh",
    "MeshBatch",
    "Occluder",
    "Rendering",
    "Scene",
    "Undistorted",
    "Unwrapping",
    "Volumes",
    "bake_texture",
    "decimate",
    "environment_harmonics",
    "face_attributes",
    "face_normals",
    "harmonic_light",
    "lambert",
    "laplacian_loss",
    "linear_to_srgb",
    "normal_loss",
    "pad_texture",
    "prefilter_environment",
    "render",
    "sample_environment",
    "srgb_to_linear",
    "studio_environment",
    "surface_color",
    "surface_normals",
    "tone_map",
    "undistort",
    "unwrap",
    "vertex_normals",
]
