"""How far apart two surfaces are."""

import numpy as np
import torch
import trimesh

from backlit.scene import Mesh

_QUERIES, _LANDMARKS, _CANDIDATES = 4096, 32768, 16


def surface_distance(mesh: Mesh, reference: Mesh) -> float:
    """The mean distance from either surface to the other, over the reference box's diagonal.

    From random points of one surface it is measured exactly, to the triangles of the nearest few
    among many random points of the other. So it may err upwards, and never downwards.
    """
    lower, upper = reference.bounds().cpu().double().numpy()
    first, second = (
        trimesh.Trimesh(
            (each.vertices.detach().cpu().numpy() - lower) / np.linalg.norm(upper - lower),
            each.triangles.cpu().numpy(),
            process=False,
        )
        for each in (mesh, reference)
    )
    device = mesh.vertices.device
    return (_one_way(first, second, device) + _one_way(second, first, device)) / 2


def _one_way(source: trimesh.Trimesh, target: trimesh.Trimesh, device: torch.device) -> float:
    queries = trimesh.sample.sample_surface(source, _QUERIES, seed=0)[0]
    landmarks, faces = trimesh.sample.sample_surface(target, _LANDMARKS, seed=1)[:2]
    here, there = (
        torch.tensor(each, dtype=torch.float32, device=device) for each in (queries, landmarks)
    )
    nearest = [
        torch.cdist(part, there).topk(_CANDIDATES, largest=False)[1] for part in here.split(256)
    ]
    triangles = target.triangles[faces[torch.cat(nearest).flatten().cpu().numpy()]]
    repeated = queries.repeat(_CANDIDATES, axis=0)
    # trimesh's tolerances are absolute, and suit triangles of about unit size.
    closest = trimesh.triangles.closest_point(1e3 * triangles, 1e3 * repeated) / 1e3
    distances = np.linalg.norm(closest - repeated, axis=-1).reshape(-1, _CANDIDATES)
    return float(np.nanmin(distances, axis=-1).mean())
