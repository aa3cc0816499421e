"""Rays against triangles."""

import pytest
import torch
from torch.testing import assert_close

import backlit.torch as ops
from backlit import Camera


def brute_force(vertices, triangles, origins, directions):
    """Distances [R, T], infinite for a miss."""
    a, b, c = vertices.double()[triangles].unbind(1)
    columns = torch.broadcast_tensors(a - c, b - c, -directions.double()[:, None])
    u, v, t = torch.linalg.solve(torch.stack(columns, -1), origins.double()[:, None] - c).unbind(-1)
    return t.where((u >= 0) & (v >= 0) & (u + v <= 1) & (t >= 0), torch.inf)


def soup(device, dtype, count=60, rays=400):
    corners = torch.randn(count, 1, 3) + 0.5 * torch.randn(count, 3, 3)
    reals = corners.view(-1, 3), torch.randn(rays, 3), torch.randn(rays, 3)
    vertices, origins, directions = (each.to(device, dtype) for each in reals)
    return vertices, torch.arange(3 * count, device=device).view(-1, 3), origins, directions


def ball(device, side=12):
    axis = torch.linspace(-1, 1, side, device=device)
    distances = torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij"), -1).norm(dim=-1)
    return ops.isosurface(distances, 0.8)[:2]


def test_the_closest_hit_is_that_of_brute_force(device, dtype):
    scene = soup(device, dtype)
    hits, (distances, ids) = ops.trace_triangles(*scene), brute_force(*scene).min(1)
    assert 0.2 < hits.mask.float().mean() < 0.9
    assert_close(hits.triangle_id.long(), ids.where(distances.isfinite(), -1))
    assert_close(hits.distance, distances.nan_to_num(posinf=0).to(dtype), rtol=1e-4, atol=1e-5)
    vertices, triangles, origins, directions = scene
    raster = type(hits)(*(each[None, None] for each in hits))
    points = origins + hits.distance[:, None] * directions
    found = ops.interpolate(vertices, raster, triangles)[0, 0]
    assert_close(found[hits.mask], points[hits.mask], rtol=0, atol=1e-4)


@pytest.mark.parametrize("any_hit", [False, True])
def test_only_hits_between_the_limits_count(device, any_hit):
    scene = soup(device, torch.float32)
    tmax, distances = 2 * torch.rand(400, device=device), brute_force(*scene)
    hits = ops.trace_triangles(*scene, tmin=0.3, tmax=tmax, any_hit=any_hit)
    allowed = (distances >= 0.3) & (distances <= tmax[:, None])
    assert_close(hits.mask, allowed.any(1))
    assert allowed[hits.mask, hits.triangle_id[hits.mask]].all()


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1, 3e3), (1e6, -1e7)])
def test_no_ray_slips_through_an_edge_or_a_vertex(device, scale, shift):
    vertices, triangles = ball(device)
    vertices = scale * vertices + shift
    a, b, _ = vertices[triangles].unbind(1)
    targets = torch.cat([vertices, a.lerp(b, 0.5), a.lerp(b, torch.rand_like(a[:, :1]))])
    for inside in (torch.full_like(targets, 5.5), 5.5 + torch.rand_like(targets)):
        origins = scale * inside + shift
        assert ops.trace_triangles(vertices, triangles, origins, targets - origins).mask.all()


def test_rays_along_the_axes_hit_a_grid_on_its_lines(device):
    vertices, triangles, _ = ops.isosurface(-torch.ones(5, 5, 5, device=device))
    for axis in range(3):
        directions = torch.eye(3, device=device)[axis].expand_as(vertices)
        inner = ((vertices - 2).abs() < 1.6).roll(-axis, 1)[:, 1:].all(1)
        hits = ops.trace_triangles(vertices, triangles, vertices - 20 * directions, directions)
        assert inner.any()
        assert hits.mask[inner].all()


def test_camera_rays_find_what_is_rasterized(device):
    vertices, triangles = ball(device)
    camera = Camera.orbit(20, 30, 16, (5.5, 5.5, 5.5), width=40, height=30).to(device)
    raster = ops.rasterize(camera.clip_positions(vertices), triangles, (30, 40))
    hits = ops.trace_triangles(vertices, triangles, *camera.rays())
    same = hits.triangle_id == raster.triangle_id
    assert same.float().mean() > 0.98
    assert (hits.barycentrics - raster.barycentrics)[same].abs().mean() < 1e-4


def test_a_refitted_tree_gives_the_same_hits(device):
    vertices, triangles, *rays = soup(device, torch.float32)
    bvh = ops.build_bvh(ops.triangle_bounds(vertices.flip(0), triangles))
    kept = ops.trace_triangles(
        vertices, triangles, *rays, bvh=bvh.refit(ops.triangle_bounds(vertices, triangles))
    )
    assert_close(kept, ops.trace_triangles(vertices, triangles, *rays), rtol=0, atol=0)


def test_bad_triangles_and_rays_cost_only_themselves(device):
    nan = torch.nan
    vertices = torch.tensor([[-1, -1, 2], [3, -1, 2], [-1, 3, 2], [0, 0, nan], [0, 0, 1.0]])
    triangles = torch.tensor([[0, 1, 3], [0, 1, 9], [4, 4, 4], [-1, 1, 4], [0, 1, 2]])
    directions = torch.tensor([[0, 0, 2], [0, 0, 0], [nan, 0, 1], [0, 0, torch.inf], [0, 0, -1]])
    vertices, directions = (each.to(device).requires_grad_() for each in (vertices, directions))
    hits = ops.trace_triangles(
        vertices, triangles.to(device), torch.zeros_like(directions), directions
    )
    assert (hits.triangle_id.tolist(), hits.distance.tolist()) == ([4, *[-1] * 4], [1, *[0] * 4])
    hits.distance.sum().backward()
    assert vertices.grad[:, 2].tolist() == [0.25, 0.125, 0.125, 0, 0]
    assert directions.grad[:, 2].tolist() == [-0.5, 0, 0, 0, 0]


@pytest.mark.parametrize(("count", "rays"), [(0, 5), (1, 0)])
def test_empty_input_is_valid(device, count, rays):
    vertices, *others = soup(device, torch.float32, count, rays)
    hits = ops.trace_triangles(vertices.requires_grad_(), *others)
    hits.distance.sum().backward()
    assert hits.triangle_id.tolist() == [-1] * rays
    assert not vertices.grad.any()
