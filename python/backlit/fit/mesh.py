"""Fits a textured mesh to masked pictures, from coarse to fine.

Each stage remeshes the surface into even quads. That is also when the masks change its topology,
which gradients cannot: holes open, parts separate, and thin parts that were lost come back. The new
quads are painted with the mean of the photos, and then shape and texture are optimised together.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate, max_pool2d, smooth_l1_loss

import backlit.torch as ops
from backlit._core import ArgumentError
from backlit.fit import ranks
from backlit.fit.adam import Adam
from backlit.fit.atlas import Atlas
from backlit.fit.dataset import Dataset, View
from backlit.fit.hull import Hull, bounding_cube, cell_centers, least_alpha, visual_hull
from backlit.fit.remesh import surface_net, triangles_of, voxelize
from backlit.fit.shape import ShapeOptimizer
from backlit.fit.trainer import Batch, Settings, Trainer
from backlit.scene import Camera, Material, Mesh
from backlit.scene.mesh import with_opacity


class _Stage(NamedTuple):
    #: Its share of the steps.
    share: float
    #: The side of a quad, in pixels of the photos.
    cell: float
    #: How many times smaller its pictures are than the photos.
    reduction: int


# The numbers below were chosen on Spot and on the NeRF lego scene.
_FROM_SPHERE = _Stage(0.1, 20, 4), _Stage(0.15, 10, 2), _Stage(0.25, 5, 1), _Stage(0.5, 2.5, 1)
# The hull has the outline right, and needs its time on small pictures to dig out the hollows.
_FROM_HULL = (
    _Stage(0.2, 6, 4),
    _Stage(0.2, 4, 2),
    _Stage(0.2, 3, 2),
    _Stage(0.15, 2.5, 1),
    _Stage(0.25, 2.5, 1),
)

# Each pair is a value at the start of a stage and at its end.
_STEP_LENGTH = 0.5, 0.03  # In pixels of the stage's pictures.
_STIFFNESS = 8, 1
_COLOR_RATE = 0.02, 0.003

_FAIRING = 0.03  # For each pixel of step length.
_TEXTURE_SMOOTHNESS = 0.006
_OUTLIER = 0.05  # Errors beyond this count linearly.
_LEVEL = 0.35  # Occupancy that counts as inside. Below ½, it keeps parts thinner than a cell.
_FEWEST_CELLS, _MOST_CELLS = 12, 256
_DEFAULT_TRIANGLES = 500_000
_LARGEST_TILE = 16


class MeshTrainer(Trainer):
    # On a GPU, launching a step takes longer than running it; so few steps of many views.
    default_steps = 1000
    default_batch = 16
    needs_linear_cameras = True
    needs_outline = True

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        if not dataset.masked:
            raise ArgumentError("fit: a mesh needs photos with alpha or masks; ellipsoids do not")
        self._views, self._steps = dataset.train, settings.steps
        self._most_triangles = settings.max_primitives or _DEFAULT_TRIANGLES
        center, radius = dataset.focus()
        self._pixel = median(
            float((view.camera.positions - center).norm() / view.camera.intrinsics[0, 0])
            for view in self._views
        )
        self._cube = bounding_cube(self._views)
        self._stage, self._age = 0, 0

        if dataset.reference is None:
            self._stages: tuple[_Stage, ...] = _FROM_HULL
            occupancy, lower, cell = self._hull()
        else:
            self._stages = _FROM_SPHERE
            cells = self._cells_across(2 * radius)
            lower, cell = center - radius, 2 * radius / cells
            distances = (cell_centers(lower, cell, (cells,) * 3) - center).norm(dim=-1)
            occupancy = (0.9 * radius - distances) / cell
        self._rebuild(occupancy, lower, cell, paint=dataset.reference is None)

    def parameters(self) -> list[Tensor]:
        return [self._shape.vertices, self._colors["samples"]]

    def loss(self, batch: Batch) -> Tensor:
        batch = batch.reduced(self._reduction)
        texture = self._atlas.texture(self._colors["samples"])
        picture = self._draw(self._shape.vertices, with_opacity(texture), batch.camera)
        photos = torch.cat([batch.color, batch.alpha[..., None]], -1)
        error = smooth_l1_loss(batch.masked(picture), batch.masked(photos), beta=_OUTLIER)
        return error + _TEXTURE_SMOOTHNESS * self._atlas.variation(texture)

    def update(self, step: int, generator: torch.Generator) -> None:
        _, progress = self._place(step)

        def scheduled(first: float, last: float) -> float:
            return float(first * (last / first) ** (progress**2))

        self._age += 1
        pixels = scheduled(*_STEP_LENGTH)
        length = pixels * self._pixel * self._reduction
        self._shape.step(self._age, length, scheduled(*_STIFFNESS), _FAIRING * pixels)
        self._colors.step({"samples": scheduled(*_COLOR_RATE)})
        self._colors["samples"].detach().clamp_(0, 1)

        stage, _ = self._place(step + 1)
        if stage > self._stage and step + 1 < self._steps:
            self._stage = stage
            self._remesh()

    def scene(self) -> Mesh:
        texture = self._atlas.texture(self._colors["samples"])
        return Mesh(
            self._shape.vertices,
            self._triangles,
            uv=self._atlas.uv,
            uv_triangles=self._atlas.uv_triangles,
            materials=(Material(texture=texture, boundary="clamp", mipmaps=False, unlit=True),),
        )

    def state(self) -> dict[str, Tensor]:
        return {
            "counters": torch.tensor([self._stage, self._age, self._tile]),
            "quads": self._quads,
            "vertices": self._shape.vertices,
            "vertices.mean": self._shape.mean,
            "vertices.square": self._shape.square,
            **self._colors.state(),
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._stage, self._age, tile = state["counters"].tolist()
        self._adopt(state["vertices"], state["quads"], tile)
        self._shape.mean.copy_(state["vertices.mean"])
        self._shape.square.copy_(state["vertices.square"])
        self._colors.restore(state)

    @property
    def _reduction(self) -> int:
        return self._stages[self._stage].reduction

    def _place(self, step: int) -> tuple[int, float]:
        """The stage in which a step falls, and how far into it, from 0 to 1."""
        rest = step / self._steps
        for index, stage in enumerate(self._stages[:-1]):
            if rest < stage.share:
                return index, rest / stage.share
            rest -= stage.share
        return len(self._stages) - 1, rest / self._stages[-1].share

    def _cells_across(self, extent: float) -> int:
        cells = round(extent / (self._stages[self._stage].cell * self._pixel))
        return min(max(cells, _FEWEST_CELLS), _MOST_CELLS)

    def _draw(self, vertices: Tensor, texture: Tensor, camera: Camera) -> Tensor:
        """A texture [Ht, Wt, C] on the surface, as premultiplied pictures [N, H, W, C]."""
        positions = camera.clip_positions(vertices)
        raster = ops.rasterize(positions, self._triangles, (camera.height, camera.width))
        uv = ops.interpolate(self._atlas.uv, raster, self._atlas.uv_triangles)
        picture = ops.texture(texture[None], uv, boundary="clamp") * raster.mask[..., None]
        return ops.antialias(picture, raster, positions, self._triangles, topology=self._topology)

    @torch.no_grad()
    def _remesh(self) -> None:
        """Voxelises the surface, adds what it misses of the masks, and trims it to their hull."""
        hull, lower, cell = self._hull()
        solid = voxelize((self._shape.vertices - lower) / cell, self._triangles, hull.shape)
        doubtful = hull > solid
        explained = [self._explained(view) for view in self._views]
        solid[doubtful] += 1 - least_alpha(
            explained, cell_centers(lower, cell, hull.shape)[doubtful]
        )
        self._rebuild(torch.minimum(solid, hull), lower, cell, paint=True)

    def _hull(self) -> Hull:
        return visual_hull(self._views, self._cells_across(self._cube.side), self._cube)

    def _explained(self, view: View) -> View:
        """The view with alpha cleared only where its mask reaches well beyond the surface."""
        positions = view.camera.clip_positions(self._shape.vertices)
        covered = ops.rasterize(positions, self._triangles, view.image.shape[:2]).mask
        nearby = max_pool2d(covered.float(), 3, 1, 1)[0]
        image = 255 - view.pixels() * (1 - nearby[..., None])
        return replace(view, image=image.to(view.image))

    def _rebuild(self, occupancy: Tensor, lower: Tensor, cell: float, paint: bool) -> None:
        """Starts a stage on the surface of a grid, made coarser until it has few enough quads."""
        while 2 * len((net := surface_net(occupancy, _LEVEL))[1]) > self._most_triangles:
            factor = 0.97 * math.sqrt(self._most_triangles / (2 * len(net[1])))
            if min(occupancy.shape) * factor < 1:
                break
            occupancy = interpolate(occupancy[None, None], scale_factor=factor, mode="trilinear")[
                0, 0
            ]
            cell /= factor
        vertices, quads = net
        if not 0 < 2 * len(quads) <= self._most_triangles:
            raise ArgumentError(
                f"fit: {self._most_triangles} triangles are too few, or the object is too thin"
            )

        texels = cell / (self._pixel * self._reduction)
        self._adopt(lower + cell * vertices, quads, min(max(round(texels), 1) + 1, _LARGEST_TILE))
        self._age = 0
        if paint:
            self._colors.replace("samples", self._mean_of_photos())
        ranks.share_(self.parameters())

    def _adopt(self, vertices: Tensor, quads: Tensor, tile: int) -> None:
        self._quads, self._tile = quads, tile
        self._triangles = triangles_of(quads)
        self._topology = ops.build_topology(self._triangles)
        self._shape = ShapeOptimizer(vertices, self._triangles)
        self._atlas = Atlas(quads, tile)
        grey = vertices.new_full((self._atlas.sample_count, 3), 0.5)
        self._colors = Adam({"samples": grey}, betas=(0.9, 0.99))

    @torch.enable_grad()
    def _mean_of_photos(self) -> Tensor:
        """The adjoint of drawing adds each photo's colour and alpha to the samples it sees."""
        probe = self._shape.vertices.new_zeros(self._atlas.sample_count, 4, requires_grad=True)
        for view in self._views:
            picture = self._draw(
                self._shape.vertices.detach(), self._atlas.texture(probe), view.camera
            )
            (picture * view.picture() * view.weights()[..., None]).sum().backward()
        assert probe.grad is not None
        # A trace of the overall mean colours what no photo sees.
        sums = probe.grad.clamp(min=0) + 1e-3 * probe.grad.mean(0) + 1e-12
        return (sums[:, :3] / sums[:, 3:]).clamp(0, 1)
