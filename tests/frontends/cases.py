"""A small call of every operator, written once for both front ends.

A case has arrays for any size `n`, and a function of a front end and those arrays. Its image size
follows from the arrays' shapes, so that a compiler sees it vary with them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class ByName:
    """A namespace that PyTorch's compiler can trace."""

    def __init__(self, arrays):
        for name, array in arrays.items():
            setattr(self, name, array)


class Case(NamedTuple):
    name: str
    make: Callable
    run: Callable
    #: The arrays that are read in 16 bits.
    half: tuple[str, ...] = ()
    has_forward_mode: bool = False

    def arrays(self, n=5, seed=0):
        """The float32 arrays, all of which get gradients, and the indices."""
        made = self.make(np.random.default_rng(seed), n)
        reals = {k: v.astype(np.float32) for k, v in made.items() if v.dtype.kind == "f"}
        return reals, {k: v.astype(np.int32) for k, v in made.items() if k not in reals}

    def outputs(self, front_end, reals, indices):
        return list(self.run(front_end, ByName({**reals, **indices})))

    def loss(self, front_end, reals, indices):
        return total(self.outputs(front_end, reals, indices))


def total(arrays):
    return sum([((array + 0.5) ** 2).sum() for array in arrays])


def assert_close(actual, expected):
    """Equal but for the order of float32 sums."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert expected.any(), "the case does not exercise this array"
    np.testing.assert_allclose(actual, expected, 0, 2e-5 * abs(expected).max(), strict=True)


def mesh(random, n):
    positions = random.uniform([-1, -1, -0.5, 0.9], [1, 1, 0.5, 1.1], (2, 3 * n, 4))
    return {"positions": positions, "triangles": np.arange(3 * n).reshape(n, 3)}


def resolution(a):
    return a.triangles.shape[0] + 8, a.triangles.shape[0] + 12


def rasterize(ops, a):
    layers = ops.rasterize_layers(a.positions, a.triangles, resolution(a), 2, derivatives=True)
    return layers[0].barycentrics, layers[0].derivatives, layers[1].depth


def interpolate(ops, a):
    raster = ops.rasterize(a.positions, a.triangles, resolution(a), derivatives=True)
    return ops.interpolate(a.attributes, raster, a.triangles, derivatives=True)


def antialias(ops, a):
    raster = ops.rasterize(a.positions, a.triangles, resolution(a))
    topology = ops.build_topology(a.triangles, a.positions.reshape(-1, 4))
    return [ops.antialias(a.color, raster, a.positions, a.triangles, topology=topology)]


def render_mesh(ops, a):
    return ops.render_mesh(a.positions, a.triangles, resolution(a), uv=a.uv, texels=a.texels)


def material(random, n):
    return {"uv": random.random((3 * n, 2)), "texels": random.random((1, 16, 16, 3))}


def lookups(random, n):
    return {
        "texels": random.random((1, n + 11, n + 14, 3)),
        "uv": random.random((2, n, n + 1, 2)),
        "slopes": random.uniform(-0.2, 0.2, (2, n, n + 1, 4)),
        "bias": random.random((2, n, n + 1)),
    }


def texture(ops, a):
    return [ops.texture(a.texels, a.uv, a.slopes, level_bias=a.bias, mips=ops.build_mips(a.texels))]


def rays(random, n):
    image = (2, n + 2, n + 3)
    return {
        "origins": random.normal([0, 0, -3], 0.3, (*image, 3)),
        "directions": random.normal([0, 0, 1], 0.05, (*image, 3)),
        "tmax": random.uniform(2.5, 4, image),
    }


def boxes(random, n):
    return {
        "positions": random.uniform(-0.5, 0.5, (n + 1, 3)),
        "rotations": np.linalg.qr(random.normal(size=(n + 1, 3, 3)))[0],
        "scales": random.uniform(0.3, 0.6, (n + 1, 3)),
        "templates": random.random((n + 1, 3, 4, 5, 4)),
    }


def march_volumes(ops, a):
    poses = (a.positions, a.rotations, a.scales)
    bounds = ops.volume_bounds(*poses)
    bvh = ops.build_bvh(bounds + 1).refit(bounds)
    return ops.march_volumes(
        a.origins, a.directions, *poses, a.templates, step=0.1, tmax=a.tmax, bvh=bvh
    )


def ellipsoids(random, n):
    return {
        "means": random.uniform(-0.5, 0.5, (n + 1, 3)),
        "scales": random.uniform(0.3, 0.6, (n + 1, 3)),
        "quats": random.normal(size=(n + 1, 4)),
        "densities": random.uniform(0.5, 1, n + 1),
        "features": random.normal(0, 0.2, (n + 1, 4, 3)),
    }


def trace_ellipsoids(ops, a):
    scene = (a.means, a.scales, a.quats, a.densities, a.features)
    bvh = ops.build_bvh(ops.ellipsoid_bounds(*scene[:3]))
    return ops.trace_ellipsoids(*scene, a.origins, a.directions, tmax=a.tmax, bvh=bvh)[:4]


def cameras(random):
    poses = np.tile(np.eye(4), (2, 1, 1))
    poses[:, :3, 3] = random.normal([0, 0, 3], 0.1, (2, 3))
    return {"poses": poses, "intrinsics": random.normal([20, 20, 5, 4], 0.1, (2, 4))}


def render_ellipsoids(ops, a):
    scene = (a.means, a.scales, a.quats, a.densities, a.features)
    size = (a.means.shape[0] + 2, a.means.shape[0] + 4)
    return ops.render_ellipsoids(*scene, a.poses, a.intrinsics, size, shading="primitive")[:4]


def gaussians(random, n):
    made = ellipsoids(random, n)
    made["opacities"] = made.pop("densities") - 0.1
    return made | {"background": random.random((2, 3))}


def render_gaussians(ops, a):
    scene = (a.means, a.scales, a.quats, a.opacities, a.features)
    size = (a.means.shape[0] + 2, a.means.shape[0] + 4)
    options = {"degree": 1, "background": a.background, "depth": "linear", "antialiased": True}
    return ops.render_gaussians(*scene, a.poses, a.intrinsics, size, **options)[:3]


def project_points(ops, a):
    return ops.project_points(a.points, a.poses, a.intrinsics)[:2]


def pictures(random, n):
    return {"color": random.random((2, n + 11, n + 14, 3)), "gains": 0.5 + random.random((2, 3))}


def photometric_loss(ops, a):
    return [ops.photometric_loss(a.color, 0 * a.color + 0.5, gains=a.gains)]


def grid(random, n):
    return {"values": random.normal(size=(n, 3, 4)), "offsets": random.normal(0, 0.1, (n, 3, 4, 3))}


def isosurface(ops, a):
    room = 60 * a.values.shape[0]
    return ops.isosurface(a.values, 0.1, offsets=a.offsets, capacity=(room, 2 * room))[:1]


def surfaces(random, n):
    image = (2, n + 1, n + 2)
    return {
        "base_color": random.random((*image, 3)),
        "normals": random.normal([0, 0, 1], 0.5, (*image, 3)),
        "positions": random.normal(0, 0.3, (*image, 3)),
        "metallic": random.random(image),
        "roughness": random.uniform(0.05, 1, image),
        "eyes": random.normal([0, 0, 3, 1], 0.1, (2, 4)),
        "occlusion": random.random(image),
        "emission": random.random((*image, 3)),
        "environment": random.random((13, 19, 3)),
        "prefiltered": random.random((4, 14, 17, 3)),
        "lamps": random.normal([0, 2, 2, 1], 0.2, (3, 4)),
        "lamp_colors": random.random((3, 3)),
        "visibility": random.random((*image, 3)),
    }


def shade_surfaces(ops, a):
    lights = {"lamps": a.lamps, "lamp_colors": a.lamp_colors, "visibility": a.visibility}
    sky = {"environment": a.environment, "prefiltered": a.prefiltered, "occlusion": a.occlusion}
    surface = (a.base_color, a.normals, a.positions, a.metallic, a.roughness, a.eyes)
    return [ops.shade_surfaces(*surface, emission=a.emission, **lights, **sky)]


def soup(random, n):
    made = rays(random, n)
    del made["tmax"]
    corners = {"vertices": random.normal(size=(3 * n, 3))}
    return made | corners | {"triangles": np.arange(3 * n).reshape(n, 3)}


def trace_triangles(ops, a):
    bvh = ops.build_bvh(ops.triangle_bounds(a.vertices, a.triangles))
    return ops.trace_triangles(a.vertices, a.triangles, a.origins, a.directions, bvh=bvh)[1:3]


CASES = [
    Case("rasterize", mesh, rasterize, has_forward_mode=True),
    Case(
        "interpolate",
        lambda random, n: mesh(random, n) | {"attributes": random.random((3 * n, 3))},
        interpolate,
        half=("attributes",),
        has_forward_mode=True,
    ),
    Case("texture", lookups, texture, half=("texels",), has_forward_mode=True),
    Case(
        "antialias",
        lambda random, n: mesh(random, n) | {"color": random.random((2, n + 8, n + 12, 3))},
        antialias,
        has_forward_mode=True,
    ),
    Case(
        "shade",
        lambda random, n: mesh(random, n) | material(random, n),
        render_mesh,
        half=("texels",),
        has_forward_mode=True,
    ),
    Case(
        "march_volumes",
        lambda random, n: boxes(random, n) | rays(random, n),
        march_volumes,
        half=("templates",),
    ),
    Case(
        "trace_ellipsoids",
        lambda random, n: ellipsoids(random, n) | rays(random, n),
        trace_ellipsoids,
    ),
    Case(
        "render_ellipsoids",
        lambda random, n: ellipsoids(random, n) | cameras(random),
        render_ellipsoids,
    ),
    Case(
        "blend_gaussians",
        lambda random, n: gaussians(random, n) | cameras(random),
        render_gaussians,
    ),
    Case("isosurface", grid, isosurface),
    Case(
        "project_points",
        lambda random, n: cameras(random) | {"points": random.random((2, n + 1, 3))},
        project_points,
        has_forward_mode=True,
    ),
    Case("photometric_loss", pictures, photometric_loss),
    Case("shade_surfaces", surfaces, shade_surfaces, has_forward_mode=True),
    Case("trace_triangles", soup, trace_triangles, has_forward_mode=True),
]
