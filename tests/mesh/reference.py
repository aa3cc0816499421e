"""The mesh operators as plainly as they can be written: slow, in float64, one image at a time, with
gradients by autograd. Nothing here is shared with the kernels."""

import collections
import itertools
import math

import torch


def screen(positions, size):
    height, width = size
    return (positions[..., :2] / positions[..., 3:] + 1) * positions.new_tensor([width, height]) / 2


def visible_layers(positions, triangles, size):
    """Triangle ids [T, H, W] from front to back, for triangles that need no clipping."""
    corners = torch.round(screen(positions, size) * 16).long()[triangles.long()]
    depths = (positions[:, 2] / positions[:, 3])[triangles.long()]
    y, x = torch.meshgrid(*(16 * torch.arange(side) + 8 for side in size), indexing="ij")
    layers = []
    for (a, b, c), z in zip(corners.tolist(), depths, strict=True):
        area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
        inside, depth = torch.full(size, area != 0), 0
        for (p, q), corner_depth in zip([(b, c), (c, a), (a, b)], z, strict=True):
            side = (q[0] - p[0]) * (y - p[1]) - (q[1] - p[1]) * (x - p[0])
            # Ties go by a nudge of the centre: much along x, and a little along y.
            nudge = (p[1] - q[1]) or (q[0] - p[0])
            inside &= torch.where(side != 0, side.sign(), nudge) * area > 0
            depth = depth + side.double() / (area or 1) * corner_depth
        layers.append(torch.where(inside, depth, math.inf))
    depth, order = torch.stack(layers[::-1]).sort(dim=0, stable=True)
    return torch.where(depth < math.inf, len(layers) - 1 - order, -1)


def surface(positions, triangles, ids):
    """Barycentrics, depth and derivatives for the given winners."""
    height, width = ids.shape
    corners = positions[triangles.long()[ids.clamp(min=0)]]
    y, x = torch.meshgrid(*(torch.arange(n).double() + 0.5 for n in ids.shape), indexing="ij")
    pixel = torch.stack([2 * x / width - 1, 2 * y / height - 1, torch.ones_like(x)], -1)
    p = corners[..., [0, 1, 3]]
    planes = torch.linalg.cross(p.roll(-1, -2), p.roll(-2, -2))
    weights = (planes * pixel[..., None, :]).sum(-1)
    total = weights.sum(-1, keepdim=True)
    uv = (weights / total)[..., :2].clamp(0, 1)
    uv = uv / uv.sum(-1, keepdim=True).clamp(min=1)
    depth = (weights * corners[..., 2]).sum(-1) / (weights * corners[..., 3]).sum(-1)
    slopes = planes[..., :2] * p.new_tensor([2 / width, 2 / height])
    derivatives = (slopes[..., :2, :] - uv[..., None] * slopes.sum(-2, True)).flatten(-2) / total
    covered = ids >= 0
    return uv * covered[..., None], depth.clamp(-1, 1) * covered, derivatives * covered[..., None]


def interpolate(attributes, triangles, ids, barycentrics, derivatives):
    a, b, c = attributes[triangles.long()[ids.clamp(min=0)]].unbind(-2)
    u, v = barycentrics[..., :1], barycentrics[..., 1:]
    slopes = (a - c)[..., None] * derivatives[..., None, :2]
    slopes = slopes + (b - c)[..., None] * derivatives[..., None, 2:]
    covered = ids[..., None] >= 0
    return (u * a + v * b + (1 - u - v) * c) * covered, slopes.flatten(-2) * covered


def mip_chain(texels):
    """All levels of [..., H, W, C], by area-weighted means."""

    def shrink(count):
        smaller = max(1, count // 2)
        fine = torch.eye(count).double().repeat_interleave(smaller, 0)
        return fine.reshape(smaller, count, count).mean(1)

    levels = [texels]
    while max(levels[-1].shape[-3:-1]) > 1:
        rows, columns = map(shrink, levels[-1].shape[-3:-1])
        shorter = torch.einsum("ai,...ijc->...ajc", rows, levels[-1])
        levels.append(torch.einsum("bj,...ajc->...abc", columns, shorter))
    return levels


#: Per cube face: the directions of s, of t, and out of it.
_FRAMES = torch.tensor(
    [
        [[0, 0, -1], [0, -1, 0], [1, 0, 0]],
        [[0, 0, 1], [0, -1, 0], [-1, 0, 0]],
        [[1, 0, 0], [0, 0, 1], [0, 1, 0]],
        [[1, 0, 0], [0, 0, -1], [0, -1, 0]],
        [[1, 0, 0], [0, -1, 0], [0, 0, 1]],
        [[-1, 0, 0], [0, -1, 0], [0, 0, -1]],
    ]
).double()


def _texel(level, face, i, j, boundary):
    height, width = level.shape[-3:-1]
    inside = 0 <= i < height and 0 <= j < width
    if boundary == "wrap":
        return level[i % height, j % width]
    if boundary == "clamp":
        return level[min(max(i, 0), height - 1), min(max(j, 0), width - 1)]
    if boundary == "zero":
        return level[i, j] if inside else 0 * level[0, 0]
    if inside:
        return level[face, i, j]

    # Beyond a side, the nearest texel of another face; beyond a corner, the three that meet there.
    line = (2 * torch.arange(width).double() + 1) / width - 1
    t, s = torch.meshgrid(line, line, indexing="ij")
    centres = torch.stack([s, t, torch.ones_like(s)], -1) @ _FRAMES[:, None]
    point = torch.tensor([(2 * j + 1) / width - 1, (2 * i + 1) / width - 1, 1]).double()
    distance = (centres - point.clamp(-1, 1) @ _FRAMES[face]).norm(dim=-1)
    corner = not 0 <= i < height and not 0 <= j < width
    if not corner:
        distance[face] = math.inf
    nearest = distance.flatten().argsort()[: 3 if corner else 1]
    return level.flatten(0, 2)[nearest].mean(0)


def sample(levels, uv, derivatives, bias, filter, boundary):
    """One lookup."""
    face, jacobian = 0, derivatives.reshape(-1, 2)
    if boundary == "cube":
        face = int((_FRAMES[:, 2] @ uv).argmax())
        q, dq = _FRAMES[face] @ uv, _FRAMES[face] @ jacobian
        uv = (q[:2] / q[2] + 1) / 2
        jacobian = (dq[:2] * q[2] - q[:2, None] * dq[2]) / (2 * q[2] ** 2)

    def size(level):
        return uv.new_tensor([levels[level].shape[-2], levels[level].shape[-3]])

    def bilinear(level):
        x, y = uv * size(level) - 0.5
        left, top = int(x.floor()), int(y.floor())
        return sum(
            (1 - abs(x - j)) * (1 - abs(y - i)) * _texel(levels[level], face, i, j, boundary)
            for i, j in itertools.product((top, top + 1), (left, left + 1))
        )

    if filter == "nearest":
        j, i = (uv * size(0)).floor().int().tolist()
        return _texel(levels[0], face, i, j, boundary)
    if filter == "linear":
        return bilinear(0)
    detail = torch.linalg.svdvals(size(0)[:, None] * jacobian)[0].log2() + bias
    detail = detail.clamp(0, len(levels) - 1)
    low = int(detail.floor())
    if filter == "linear-mipmap-nearest" or low == detail:
        return bilinear(low)
    return torch.lerp(bilinear(low), bilinear(low + 1), detail - low)


def opposite_vertices(triangles):
    """The vertex across each edge."""
    rows = triangles.tolist()
    of_edge = {}
    proper = [len(set(row)) == 3 and min(row) >= 0 for row in rows]
    for row in itertools.compress(rows, proper):
        for k in range(3):
            known = of_edge.setdefault(frozenset(row) - {row[k]}, [])
            if row[k] not in known:
                known.append(row[k])

    def across(row, k):
        pair = of_edge[frozenset(row) - {row[k]}][:2]
        return pair[1 - pair.index(row[k])] if len(pair) == 2 and row[k] in pair else -1

    return [
        [across(row, k) if good else -1 for k in range(3)]
        for row, good in zip(rows, proper, strict=True)
    ]


def topology(triangles):
    """For each edge, by its opposite vertex: the first triangle across it, and its third vertex."""
    rows = triangles.tolist()
    first = {frozenset(row): t for t, row in reversed(list(enumerate(rows)))}
    return [
        [
            [first[frozenset(row) - {vertex} | {opposite}], opposite] if opposite >= 0 else [-1, -1]
            for vertex, opposite in sorted(zip(row, across, strict=True))
        ]
        for row, across in zip(rows, opposite_vertices(triangles), strict=True)
    ]


def antialias_silhouettes(color, ids, depth, positions, triangles):
    height, width = ids.shape
    points, across = screen(positions, ids.shape), opposite_vertices(triangles)
    out = color.clone()

    def side(a, b, c):
        return (b[0] - a[0]) * (c[1] - a[1]) > (b[1] - a[1]) * (c[0] - a[0])

    for i, j, (di, dj) in itertools.product(range(height), range(width), [(0, 1), (1, 0)]):
        one, two = (i, j), (i + di, j + dj)
        if two[0] == height or two[1] == width or ids[one] == ids[two]:
            continue
        first_wins = ids[two] < 0 or (ids[one] >= 0 and depth[one] < depth[two])
        front, back = (one, two) if first_wins else (two, one)
        corners = points[triangles[ids[front]].long()]
        local = corners - points.new_tensor(front[::-1]) - 0.5
        r, q = local[:, di] * (1 if first_wins else -1), local[:, dj]
        crossings = [
            ((r[a] * q[b] - r[b] * q[a]) / (q[b] - q[a]), k, a, b)
            for k, a, b in [(0, 1, 2), (1, 2, 0), (2, 0, 1)]
            if (q[a] >= 0) != (q[b] >= 0)
        ]
        if not crossings:
            continue
        rho, k, a, b = max(crossings)
        opposite = across[ids[front]][k]
        ends = corners[a], corners[b]
        silhouette = opposite < 0 or side(*ends, points[opposite]) == side(*ends, corners[k])
        if silhouette and abs(q[b] - q[a]) >= abs(r[b] - r[a]) and -1 / 16 < rho < 17 / 16:
            # The gradient is that of a fraction whose denominator is larger by 0.001.
            damped = (r[a] * q[b] - r[b] * q[a]) / (q[b] - q[a] + 1e-3 * (q[b] - q[a]).sign())
            share = (rho.detach() + (damped - damped.detach())).clamp(0, 1) - 0.5
            out[back if share > 0 else front] += share * (color[front] - color[back])
    return out


def antialias(color, ids, positions, triangles):
    """For unconnected triangles. Also gives the pixels that it is sure of, and counts boundaries.

    It tries each place where an edge, or the meeting of two planes, crosses the line between two
    centres. It is sure if just one is near, for then snapping and thin slivers play no part.
    """
    corners = screen(positions, ids.shape)[triangles.long()]
    depths = (positions[:, 2] / positions[:, 3])[triangles.long()]
    # Row k is vertex k's weight, as the coefficients of (X, Y, 1).
    weights = torch.cat([corners, torch.ones_like(corners[..., :1])], -1).mT.inverse()
    planes = (depths[..., None] * weights).sum(1)
    out, sure = color.clone(), torch.ones_like(ids, dtype=torch.bool)
    kinds, takers = collections.Counter(), torch.zeros_like(ids)

    for i, j, axis in itertools.product(range(ids.shape[0]), range(ids.shape[1]), (0, 1)):
        one, two = (i, j), (i + axis, j + 1 - axis)
        if two[0] == ids.shape[0] or two[1] == ids.shape[1] or ids[one] == ids[two]:
            continue
        shown = [t for t in (ids[one], ids[two]) if t >= 0]
        lines = [("silhouette", line) for t in shown for line in weights[t]]
        if len(shown) == 2:
            lines.append(("intersection", planes[shown[0]] - planes[shown[1]]))
        centre = color.new_tensor([j + 0.5, i + 0.5, 1])
        roots = [(kind, line, -(line @ centre) / line[axis]) for kind, line in lines]
        near = [root for root in roots if -0.3 < root[2] < 1.3]
        if len(near) != 1 or not 0 < near[0][2] < 1:
            sure[one] = sure[two] = False
            continue
        kind, line, distance = near[0]
        if (1.0123 * line[0].abs() > line[1].abs()) == (axis == 0):
            out[two if distance > 0.5 else one] += (distance - 0.5) * (color[one] - color[two])
            takers[one] += 1
            takers[two] += 1
            kinds[kind] += 1
    return out, sure & (takers < 3), kinds
