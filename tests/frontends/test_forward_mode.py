"""Forward mode is the transpose of reverse mode, and both are the derivative."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.func import jacfwd, jacrev, jvp
from torch.testing import assert_close

import backlit.torch as ops
from backlit import Camera, Lamp, Lights, Material, Mesh, MeshBatch, render
from backlit.compat import nvdiffrast as dr
from backlit.scene import lambert
from frontends import cases, torch_only
from frontends.cases import Case
from sample_scenes import torus

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


def cube_map(random, n):
    return {
        "texels": random.random((1, 6, 8, 8, 2)),
        "uv": random.normal(size=(2, n, n, 3)),
        "slopes": random.uniform(-0.3, 0.3, (2, n, n, 6)),
    }


def own_levels(random, n):
    return cases.lookups(random, n) | {"level": random.random((1, (n + 11) // 2, (n + 14) // 2, 3))}


def lens_case(lens, count):
    def make(random, n):
        made = cases.cameras(random) | {"jitter": random.normal(0, 0.2, (2, 7, 9, 2))}
        made["points"] = random.random((2, n, 3))
        return made | {"coefficients": random.normal(0, 0.02, (2, count))}

    def run(ops, a):
        camera = {"lens": lens, "lens_coefficients": a.coefficients if count else None}
        rays = ops.camera_rays(a.poses, a.intrinsics, (7, 9), jitter=a.jitter, **camera)
        return *rays, *ops.project_points(a.points, a.poses, a.intrinsics, **camera)[:2]

    return Case(lens, make, run)


def ranged_colors(ops, a):
    ranges = a.triangles.new_tensor([[0, 3], [2, 3]])
    return ops.render_mesh(a.positions[0], a.triangles, (13, 17), colors=a.colors, ranges=ranges)


def drop_in_peeling(_, a):
    with dr.DepthPeeler(dr.RasterizeCudaContext(), a.positions, a.triangles, (13, 17)) as peeler:
        peeler.rasterize_next_layer()
        rast, slopes = peeler.rasterize_next_layer()
    return rast[..., :2], slopes


CASES = [case for case in cases.CASES + torch_only.CASES if case.has_forward_mode] + [
    Case("cube", cube_map, lambda ops, a: [ops.texture(a.texels, a.uv, a.slopes, boundary="cube")]),
    Case(
        "own levels",
        own_levels,
        lambda ops, a: [ops.texture(a.texels, a.uv, level_bias=a.bias, mips=[a.level])],
    ),
    Case(
        "ranged colours",
        lambda random, n: cases.mesh(random, n) | {"colors": random.random((3 * n, 5))},
        ranged_colors,
    ),
    Case("peeling", cases.mesh, drop_in_peeling),
    lens_case("opencv", 8),
    lens_case("fisheye", 4),
    lens_case("orthographic", 0),
]


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def problem(request, device):
    """A function of a dict of float64 tensors, and such a dict."""
    reals, indices = (
        {name: torch.tensor(array, device=device) for name, array in part.items()}
        for part in request.param.arrays()
    )

    def function(arrays):
        return torch.cat([each.flatten() for each in request.param.outputs(ops, arrays, indices)])

    return function, {name: tensor.double() for name, tensor in reals.items()}


def random_like(arrays):
    """The same numbers on every device."""
    return {name: torch.randn_like(each, device="cpu").to(each) for name, each in arrays.items()}


def assert_transposes(function, arrays):
    tangents = random_like(arrays)
    _, pushed = jvp(function, (arrays,), (tangents,))
    cotangent = torch.randn_like(pushed)
    (pulled,) = torch.func.vjp(function, arrays)[1](cotangent)
    forward, reverse = pushed @ cotangent, sum((pulled[k] * tangents[k]).sum() for k in arrays)
    assert abs(forward) > 1e-3
    assert_close(forward, reverse, rtol=1e-9, atol=0)


def test_the_two_modes_are_transposes(problem):
    assert_transposes(*problem)


def test_forward_mode_agrees_with_finite_differences(problem, request):
    function, arrays = problem
    tangents, step = random_like(arrays), 1e-7
    _, pushed = jvp(function, (arrays,), (tangents,))
    ahead, behind = (
        function({k: arrays[k] + sign * step * tangents[k] for k in arrays}) for sign in (1, -1)
    )
    expected, rtol = (ahead - behind) / (2 * step), 1e-5
    if request.node.callspec.params["problem"].name in ("nvdiffrast", "peeling"):
        # As nvdiffrast does, the drop-in damps the derivatives of (u, v), and ignores their clamp.
        pushed, rtol = pushed.where(expected != 0, 0), 2e-2
    assert_close(pushed, expected, rtol=rtol, atol=rtol * pushed.abs().mean())


def test_dual_tensors_take_one_input_at_a_time(problem):
    function, arrays = problem
    tangents, total = random_like(arrays), 0
    for name in arrays:
        with torch.no_grad(), forward_ad.dual_level():
            dual = forward_ad.make_dual(arrays[name], tangents[name])
            tangent = forward_ad.unpack_dual(function(arrays | {name: dual})).tangent
        total = total if tangent is None else total + tangent
    assert_close(total, jvp(function, (arrays,), (tangents,))[1])


def test_float32_follows_float64(problem):
    function, arrays = problem
    tangents = random_like(arrays)
    narrow = [({name: each.float() for name, each in part.items()},) for part in (arrays, tangents)]
    expected = jvp(function, (arrays,), (tangents,))[1]
    assert (jvp(function, *narrow)[1] - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("outer", [jacfwd, jacrev])
@pytest.mark.parametrize("inner", [jacfwd, jacrev])
def test_second_derivatives_raise(outer, inner):
    texels = torch.rand(1, 4, 4, 1)
    with pytest.raises(NotImplementedError, match=r"^texture: second derivatives"):
        outer(inner(lambda uv: ops.texture(texels, uv.square()).sum()))(torch.rand(1, 1, 1, 2))


def scene_of(device):
    mesh = torus()._map(lambda t: t.to(device, torch.float64 if t.is_floating_point() else None))
    arrays = {
        "vertices": mesh.vertices,
        "motion": 0.05 * torch.randn(2, 1, 3),
        "texture": torch.rand(8, 8, 4),
        "bumps": 0.5 + 0.3 * torch.rand(4, 4, 3),
        "roughness": torch.tensor(0.4),
        "sky": torch.rand(8, 16, 3),
        "lamp": torch.tensor([1.0, 2, 3]),
    }
    return mesh, {name: each.to(mesh.vertices) for name, each in arrays.items()}


@pytest.mark.parametrize("kind", ["lamp", "physical", "lens", "batch"])
def test_render_has_both_modes(device, kind):
    mesh, arrays = scene_of(device)
    camera = Camera.orbit(30, 40, 3.5, width=28, height=24)._map(lambda t: t.to(mesh.vertices))
    if kind == "lens":
        camera = replace(camera, distortion=mesh.vertices.new_tensor([[0.1, 0, 0.01, 0]]))

    def function(a):
        material = Material(
            texture=a["texture"], normal_texture=a["bumps"], roughness=a["roughness"]
        )
        scene = Mesh(a["vertices"], mesh.triangles, uv=mesh.vertices[:, :2], materials=(material,))
        light = Lights(a["sky"], [Lamp.point(a["lamp"])], shadows=True)
        image = render(
            MeshBatch([scene, mesh]) if kind == "batch" else scene,
            camera.moved(*a["motion"], pivot=(0, 0, 0)),
            light=(lambda normals: lambert(normals, a["lamp"])) if kind == "lamp" else light,
            outputs=["normals"],
        )
        return torch.cat([each.flatten() for each in (image.color, image.alpha, image.normals)])

    assert_transposes(function, arrays)


def test_jacfwd_of_a_pose_at_rest_is_jacrev(device):
    mesh, _ = scene_of(device)
    camera = Camera.orbit(30, 40, 3.5, width=24, height=24)._map(lambda t: t.to(mesh.vertices))

    def halves(motion):
        color = render(mesh, camera.moved(*motion), light=mesh.default_light()).color
        return color.reshape(2, -1).sum(1)

    rest = mesh.vertices.new_zeros(2, 1, 3)
    jacobian = jacfwd(halves)(rest)
    assert np.count_nonzero(jacobian.cpu()) == 12
    assert_close(jacobian, jacrev(halves)(rest))
