"""Cases for the drop-ins, and for helpers that `cases` reaches only through others."""

import torch

from backlit.compat import diff_gaussian_rasterization as inria
from backlit.compat import ever, gsplat, mvp
from backlit.compat import nvdiffrast as dr
from frontends import cases
from frontends.cases import Case


def textured_mesh(random, n):
    extra = {"uv": random.random((1, 3 * n, 2)), "texels": random.random((1, 16, 16, 3))}
    return cases.mesh(random, n) | extra


def nvdiffrast(_, a):
    context = dr.RasterizeCudaContext()
    rast, rast_db = dr.rasterize(context, a.positions, a.triangles, cases.resolution(a))
    uv, uv_da = dr.interpolate(a.uv, rast, a.triangles, rast_db, diff_attrs="all")
    color = dr.texture(a.texels, uv, uv_da) * rast[..., 3:].clamp(0, 1)
    return [dr.antialias(color, rast, a.positions, a.triangles)]


def mvpraymarch(_, a):
    rotations = torch.eye(3, device=a.positions.device).expand(2, 3, 3)
    viewpoints = -3 * rotations[:, 2] + 0.25 * rotations[0, :2]
    focal, centre = rotations.new_full((2, 2), 24), rotations.new_full((2, 2), 4)
    origins, directions, ranges = mvp.compute_raydirs(
        viewpoints, rotations, focal, centre, (9, 7), 1
    )
    poses = [torch.stack([each, each]) for each in (a.positions, a.rotations, a.scales)]
    return [mvp.mvpraymarch(origins, directions, 0.1, ranges, poses, a.templates, None)]


def inverse_boxes(random, n):
    made = cases.boxes(random, n)
    templates = random.random((2, *made["templates"].shape))
    return made | {"scales": 1 / made["scales"], "templates": templates}


def trace_rays(_, a):
    scene = (a.means, a.scales, a.quats, a.densities, a.features)
    return [ever.trace_rays(*scene, a.origins, a.directions)]


def listed_rays(random, n):
    made = cases.rays(random, n)
    return {name: made[name].reshape(-1, 3) for name in ("origins", "directions")}


def harmonics(random, n):
    return {"features": random.normal(0, 0.2, (n + 1, 16, 3))}


def eval_sh(_, a):
    means = torch.arange(3 * a.features.shape[0], device=a.features.device).view(-1, 3).sin()
    return [ever.eval_sh(means, a.features, means.new_ones(3), 3)]


def points(random, n):
    return {"means": random.normal(size=(n + 1, 3)), "viewpoints": random.normal(3, 1, (2, 3))}


def shade_ellipsoids(ops, a):
    return [ops.shade_ellipsoids(a.means, a.features, a.viewpoints)]


def rasterization(_, a):
    fx, fy, cx, cy = a.intrinsics.unbind(-1)
    Ks = torch.stack([fx, 0 * fx, cx, 0 * fx, fy, cy, 0 * fx, 0 * fx, 0 * fx + 1], -1)
    scene = (a.means, a.quats, a.scales, a.opacities, a.features)
    options = {"sh_degree": 1, "packed": False, "backgrounds": a.background}
    return gsplat.rasterization(*scene, a.poses, Ks.view(-1, 3, 3), 9, 7, **options)[:2]


def inria_gaussians(random, n):
    made = cases.gaussians(random, n)
    made["quats"] /= 2
    return {name: made[name] for name in ("means", "scales", "quats", "opacities", "features")}


def gaussian_rasterizer(_, a):
    eye = torch.eye(4, device=a.means.device)
    view = eye + 3 * eye[:, 3:] * eye[2]
    projection = torch.stack([4 * view[:, 0], 5 * view[:, 1], view[:, 2], view[:, 2]], 1)
    camera = (7, 9, 0.25, 0.2, eye[0, :3], 1.0, view, projection, 1, -view[3, :3])
    settings = inria.GaussianRasterizationSettings(*camera, False, False, antialiasing=True)
    shape = {"scales": a.scales, "rotations": a.quats}
    color, _, depth = inria.GaussianRasterizer(settings)(
        a.means, None, a.opacities, a.features, **shape
    )
    return color, depth


NVDIFFRAST = Case(
    "nvdiffrast", textured_mesh, nvdiffrast, half=("uv", "texels"), has_forward_mode=True
)
CASES = [
    NVDIFFRAST,
    Case("mvpraymarch", inverse_boxes, mvpraymarch, half=("templates",)),
    Case(
        "trace_rays",
        lambda random, n: cases.ellipsoids(random, n) | listed_rays(random, n),
        trace_rays,
    ),
    Case(
        "rasterization",
        lambda random, n: cases.gaussians(random, n) | cases.cameras(random),
        rasterization,
    ),
    Case("gaussian_rasterizer", inria_gaussians, gaussian_rasterizer),
    Case("eval_sh", harmonics, eval_sh),
    Case(
        "shade_ellipsoids",
        lambda random, n: points(random, n) | harmonics(random, n),
        shade_ellipsoids,
    ),
    Case(
        "camera_rays",
        lambda random, _: cases.cameras(random),
        lambda ops, a: ops.camera_rays(a.poses, a.intrinsics, (7, 9)),
        has_forward_mode=True,
    ),
]
