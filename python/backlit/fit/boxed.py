"""A subject that no mask cuts out: all that lies in a box.

Splats are fitted to the whole scene first. The depth of those in the box gives the subject its
first shape. The others are the rest of the world: they show what lies behind the subject, which is
what gives its outline a gradient, and they tell which pixels something nearer hides.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import pad

from backlit._core import ArgumentError
from backlit.fit.dataset import Dataset, View, resize
from backlit.fit.framing import framing_of
from backlit.fit.fusion import DepthMap, fuse
from backlit.fit.remesh import LEVEL, Voxels
from backlit.fit.subject import Errors, Subject
from backlit.fit.surfels import colors, fit_surfels, opacity_until, surface_depths
from backlit.fit.trainer import Batch, Settings
from backlit.io.images import to_bytes
from backlit.io.stages import Stages
from backlit.scene import Camera, Gaussians
from backlit.scene.box import Box
from backlit.scene.framing import looked_at
from backlit.torch import photometric_loss

#: The most pixels along a depth map, for each cell along the grid.
_PIXELS_PER_CELL = 3
# Photos that have no common subject, such as those of a room, get a box round this share of splats.
_ROOM_SHARE = 0.98
_SPLAT_FIELDS = "means", "scales", "quats", "opacities", "features"


class BoxedSubject(Subject):
    # The box also cuts corners off whatever stands near it.
    least_share = 0.02

    def __init__(self, views: list[View], box: Box, splats: Gaussians, gains: Tensor) -> None:
        """`gains` [N, 3] are the photos' exposure and white balance."""
        self._box, self._gains = box, gains
        self.center, self.side = box.center, 2 * float(box.half_extents.max())
        inside = box.contains(splats.means)
        self._own = splats._map(lambda tensor: tensor[inside])
        self._rest = splats._map(lambda tensor: tensor[~inside])
        self.views = [self._with_backdrop(view) for view in views]

    @staticmethod
    def found(
        dataset: Dataset, settings: Settings, splat_steps: int, stages: Stages | None
    ) -> BoxedSubject:
        splats, gains = fit_surfels(dataset, settings, splat_steps, stages)
        box = settings.box or _box_of(splats, dataset)
        return BoxedSubject(dataset.train, Box(*(each.to(gains) for each in box)), splats, gains)

    @staticmethod
    def restored(views: list[View], state: Mapping[str, Tensor]) -> BoxedSubject:
        """It has only the splats outside its box, and so no longer any `solid`."""
        box = Box(*(state[f"box.{name}"] for name in Box._fields))
        rest = Gaussians(*(state[f"rest.{name}"] for name in _SPLAT_FIELDS))
        return BoxedSubject(views, box, rest, state["gains"])

    def state(self) -> dict[str, Tensor]:
        box = {f"box.{name}": each for name, each in self._box._asdict().items()}
        rest = {f"rest.{name}": getattr(self._rest, name) for name in _SPLAT_FIELDS}
        return {**box, **rest, "gains": self._gains}

    def solid(self, across: int) -> Voxels:
        solid = fuse(self._depth_maps(across), Voxels.empty(self._box, across))
        if not (solid.occupancy > LEVEL).any():
            raise ArgumentError("fit: the photos show no surface in the box; choose one by `--box`")
        return solid

    def revised(self, vertices: Tensor, triangles: Tensor, across: int) -> Voxels:
        return Voxels.empty(self._box, across).filled(vertices, triangles)

    def errors(self, batch: Batch, color: Tensor, opacity: Tensor) -> Errors:
        return Errors(batch.masked(self._as_photos(batch, color, opacity) - batch.color), None)

    def photometric_loss(self, batch: Batch, color: Tensor, opacity: Tensor) -> Tensor:
        pictures = self._as_photos(batch, color, opacity)
        return photometric_loss(pictures, batch.color, mask=batch.mask)

    def picture(self, index: int) -> Tensor:
        view = self.views[index]
        color = view.picture()[..., :3] / self._gains[index]
        return pad(color, (0, 1), value=1.0) * view.weights()[..., None]

    def _as_photos(self, batch: Batch, color: Tensor, opacity: Tensor) -> Tensor:
        assert batch.backdrop is not None
        gains = self._gains.index_select(0, batch.indices)[:, None, None]
        return color.addcmul(1 - opacity[..., None], batch.backdrop) * gains

    @torch.no_grad()
    def _with_backdrop(self, view: View) -> View:
        """The view with the rest of the world, using the pixels with a clear way to the box."""
        camera = view.camera
        entries = _entry_depths(self._box, camera)
        length = sum(self._depth_range(camera)) / 2
        clear = opacity_until(self._rest, camera, length, entries.nan_to_num(0)) < 0.3
        (mask,) = clear & ~entries.isnan() & view.used()
        (backdrop,) = to_bytes(colors(self._rest, camera, length))
        return replace(view, mask=view.beside(mask), backdrop=view.beside(backdrop))

    def _depth_maps(self, across: int) -> Iterator[DepthMap]:
        for view in self.views:
            camera = view.camera_within(_PIXELS_PER_CELL * across)
            near, far = self._depth_range(camera)
            depths = surface_depths(self._own, camera, near, far, self.side / across / 4)[0]
            clear = resize(view.weights()[None, ..., None], camera.width, camera.height)
            yield DepthMap(camera, depths.where(clear[0, ..., 0] > 0.5, torch.nan))

    def _depth_range(self, camera: Camera) -> tuple[float, float]:
        """Depths between which the box lies, with room to spare."""
        middle = float(camera.to_camera(self._box.center[None])[0, 0, 2])
        forward = camera.world_to_camera[0, 2, :3]
        reach = float(((self._box.axes * forward).sum(-1).abs() * self._box.half_extents).sum())
        reach += 0.1 * self.side
        return max(middle - reach, 0), max(middle + reach, reach)


def _entry_depths(box: Box, camera: Camera) -> Tensor:
    """[N, H, W]: the z at which each ray enters the box; 0 from inside it, and NaN if it misses."""
    origins, directions = camera.rays()
    starts, ways = (
        (each[..., None, :] * box.axes).sum(-1) for each in (origins - box.center, directions)
    )
    middles, halves = -starts / ways, box.half_extents / ways.abs()
    entries = (middles - halves).nan_to_num(-torch.inf).amax(-1).clamp(min=0)
    exits = (middles + halves).nan_to_num(torch.inf).amin(-1)
    cosines = (directions * camera.world_to_camera[:, None, None, 2, :3]).sum(-1)
    return (entries * cosines).where(entries < exits, torch.nan)


def _box_of(splats: Gaussians, dataset: Dataset) -> Box:
    """An upright cube round what the photos look at, or else a box round the whole scene."""
    cameras = {view.name: view.camera for view in dataset.test + dataset.train}
    framing = framing_of(splats, dataset, cameras, Path())
    if looked_at(framing.center, list(framing.cameras.values())):
        return Box(framing.axes, framing.center, torch.full_like(framing.center, framing.radius))
    opaque = splats.means[splats.opacities >= splats.opacities.median()]
    local = opaque.double().cpu() @ framing.axes.T
    lower, upper = local.quantile(local.new_tensor([1 - _ROOM_SHARE, _ROOM_SHARE]), 0)
    return Box(framing.axes, (lower + upper) / 2 @ framing.axes, 0.55 * (upper - lower))
