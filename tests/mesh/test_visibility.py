"""Gradients of visibility, against finite differences of a heavily supersampled picture."""

import pytest
import torch

import backlit
import backlit.compat.nvdiffrast as dr
import backlit.torch as bt
from mesh import scenes

SIZE, SAMPLES = 64, 16
AXES = torch.eye(3)


class Scene:
    """Parts of (points, triangles, colour), seen from 3.2 away. The first part moves."""

    def __init__(self, device, *parts):
        self.points = torch.cat([points for points, _, _ in parts]).to(device)
        starts = torch.tensor([0] + [len(points) for points, _, _ in parts]).cumsum(0)
        triangles = [part[1] + start for part, start in zip(parts, starts, strict=False)]
        self.triangles = torch.cat(triangles).int().to(device)
        self.colors = torch.cat([color + 0 * points[:, :1] for points, _, color in parts]).to(
            device
        )
        self.moves = (torch.arange(len(self.points), device=device) < starts[1].item())[:, None]

    def moved(self, shift):
        return self.points + self.moves * shift.to(self.points) - 3.2 * AXES[2].to(self.points)

    def plain(self, shift, size, layer=0):
        positions = scenes.project(self.moved(shift))
        raster = bt.rasterize_layers(positions, self.triangles, (size, size), layer + 1)[layer]
        return bt.interpolate(self.colors, raster, self.triangles), raster, positions

    def chain(self, shift, layer=0):
        return bt.antialias(*self.plain(shift, SIZE, layer), self.triangles)

    def fused(self, shift):
        positions = scenes.project(self.moved(shift))
        return bt.render_mesh(positions, self.triangles, (SIZE, SIZE), colors=self.colors).color

    def rendered(self, shift):
        mesh = backlit.Mesh(self.moved(shift), self.triangles, colors=self.colors.expand(-1, 3))
        pose = torch.diag(self.points.new_tensor([1, -1, -1, 1]))
        intrinsics = self.points.new_tensor([SIZE, SIZE, SIZE / 2, SIZE / 2])
        return backlit.render(
            mesh, backlit.Camera(pose[None], intrinsics[None], SIZE, SIZE)
        ).color.flip(1)

    def drop_in(self, shift):
        pos, tri = scenes.project(self.moved(shift))[None], self.triangles
        rast, _ = dr.rasterize(dr.RasterizeCudaContext(), pos, tri, (SIZE, SIZE))
        return dr.antialias(dr.interpolate(self.colors, rast, tri)[0], rast, pos, tri)


def loss(image):
    """Weighs the picture by a ramp, so that sideways movement shows."""
    side = torch.arange(0.5, image.shape[1], device=image.device) * 2 / image.shape[1] - 1
    return (image[0, ..., 0].double() * (0.3 + side + 0.7 * side[:, None])).mean()


def assert_right_gradient(scene, axis, *ways, step=0.03, layer=0):
    ahead, behind = (scene.plain(s * AXES[axis], SIZE * SAMPLES, layer)[0] for s in (step, -step))
    want = (loss(ahead) - loss(behind)).item() / (2 * step)
    assert abs(want) > 0.01
    for way in ways or (scene.chain, scene.fused, scene.rendered):
        shift = torch.zeros(3, requires_grad=True)
        (got,) = torch.autograd.grad(loss(way(shift)), shift)
        assert got[axis].item() == pytest.approx(want, rel=0.1)


def sphere(rings, radius=1.0, centre=(0, 0, 0)):
    points, triangles, _ = scenes.sphere(rings)
    return radius * points @ scenes.rotations(1)[0] + torch.tensor(centre), triangles


def plane(cells, slope, half_side=3.0):
    uv, triangles = scenes.grid(cells, cells)
    xy = half_side * (2 * uv - 1)
    return torch.cat([xy, xy @ torch.tensor(slope)[:, None]], -1), triangles


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(
    "corners",
    [[[-0.9, -0.7, 0.2], [1.1, -0.4, -0.3], [0.2, 1, 0]], [[1, 1, 0], [-1, 1, 0], [1, -1, 0.0]]],
    ids=["slanted", "diagonal"],
)
def test_a_triangle(device, corners, axis):
    scene = Scene(device, (torch.tensor(corners), torch.tensor([[0, 1, 2]]), 1))
    assert_right_gradient(scene, axis, step=0.1)


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("rings", [8, 64, pytest.param(400, marks=pytest.mark.unemulated)])
def test_a_sphere(device, rings, axis):
    """Its triangles are 8 pixels, 1 pixel or a sixth of a pixel across."""
    assert_right_gradient(Scene(device, (*sphere(rings), 1)), axis)


@pytest.mark.unemulated
def test_a_dense_sphere_whose_colours_move_with_it(device):
    points, triangles = sphere(400)
    assert_right_gradient(Scene(device, (points, triangles, 1 + 0.9 * points[:, :1])), 0)


@pytest.mark.unemulated
def test_a_sphere_that_is_rough_within_each_pixel(device):
    points, triangles = sphere(200)
    points = points * (1 + 0.0025 * torch.randn(len(points), 1))
    assert_right_gradient(Scene(device, (points, triangles, 1)), 2)


@pytest.mark.parametrize("cells", [1, pytest.param(400, marks=pytest.mark.unemulated)])
@pytest.mark.parametrize(
    "slopes", [((0.5, 0.2), (-0.3, 0.1)), ((0.3, 0.3), (0.0, 0.0)), ((0.1, 0.6), (0.12, 0.5))]
)
def test_two_planes_that_cross(device, slopes, cells):
    """They fill the picture, so nothing changes but the line where they meet."""
    scene = Scene(device, (*plane(cells, slopes[0]), 1), (*plane(cells, slopes[1]), 0))
    assert_right_gradient(scene, 2, step=0.005)


def test_planes_cross_in_the_second_layer_too(device):
    scene = Scene(device, (*plane(1, (0.5, 0.2)), 1), (*plane(1, (-0.3, 0.1)), 0))
    assert_right_gradient(scene, 2, lambda shift: scene.chain(shift, layer=1), layer=1)


@pytest.mark.unemulated
@pytest.mark.parametrize("axis", [1, 2])
def test_dense_spheres_that_cut_and_hide_each_other(device, axis):
    scene = Scene(
        device, (*sphere(150, 0.8, (0.4, 0, 0)), 1), (*sphere(150, 0.7, (-0.3, 0.2, 0)), 0)
    )
    assert_right_gradient(scene, axis)


@pytest.mark.parametrize("drawn_last", [0, 1])
def test_a_shape_that_lies_flat_on_another(device, drawn_last):
    shape = (
        torch.tensor([[-0.9, -0.7, 0], [1.1, -0.4, 0], [0.2, 1, 0]]),
        torch.tensor([[0, 1, 2]]),
    )
    wall = plane(1, (0.0, 0.0), 1.4)
    scene = Scene(device, (*shape, 1), (*wall, 0))
    scene.triangles = scene.triangles.roll(-drawn_last, 0)
    if drawn_last:
        assert_right_gradient(scene, 0, scene.chain)
    else:
        shift = torch.zeros(3, requires_grad=True)
        assert not torch.autograd.grad(loss(scene.chain(shift)), shift)[0].any()


def test_a_floor_that_reaches_behind_the_camera(device):
    corners = torch.tensor([[0.2, -0.5, -3], [90, -0.5, -3], [90, -0.5, 6], [0.2, -0.5, 6]])
    scene = Scene(device, (corners, torch.tensor([[0, 1, 2], [0, 2, 3]]), 1))
    assert_right_gradient(scene, 0, scene.chain)


@pytest.mark.unemulated
def test_a_fit_that_needs_intersections(device):
    """How far does a ball stand out of a wall? All of its outline is where the two meet."""
    scene = Scene(device, (*sphere(48, 1.0, (0, 0, -0.8)), 1), (*plane(1, (0.0, 0.0)), 0))
    truth = 0.3
    target = scene.plain(truth * AXES[2], SIZE * 8)[0].view(1, SIZE, 8, SIZE, 8, 1).mean((2, 4))

    def fit(way):
        depth = torch.zeros((), requires_grad=True)
        optimizer = torch.optim.Adam([depth], 0.02, betas=(0.5, 0.9))
        for step in range(50):
            optimizer.param_groups[0]["lr"] = 0.02 * 0.96**step
            optimizer.zero_grad()
            (way(depth * AXES[2]) - target).square().mean().backward()
            optimizer.step()
        return abs(depth.item() - truth)

    assert fit(scene.fused) < 0.01
    assert fit(scene.drop_in) > 0.25
