"""Fits a textured mesh to photos, from coarse to fine.

Each stage but the last remeshes the surface into even quads. That is also when its topology
changes, which gradients cannot do: holes open, parts separate, and thin parts that were lost come
back. The last stage decimates and unwraps it instead. Every new mesh is painted with the mean of
the photos, and then its shape and texture are optimised together.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

import backlit.torch as ops
from backlit._core import ArgumentError
from backlit.fit import ranks
from backlit.fit.adam import Adam
from backlit.fit.atlas import Atlas, ChartAtlas, TileAtlas
from backlit.fit.dataset import Dataset
from backlit.fit.hull import cell_centers
from backlit.fit.remesh import Voxels, without_specks
from backlit.fit.shape import LargeSteps
from backlit.fit.subject import Subject
from backlit.fit.subjects import find_subject, restore_subject
from backlit.fit.trainer import Batch, Effort, Settings, Trainer
from backlit.io.stages import Stages
from backlit.scene import Camera, Material, Mesh, decimate, unwrap
from backlit.scene.baking import pull_back
from backlit.scene.geometry import area_vectors


class _Stage(NamedTuple):
    #: Its share of the steps.
    share: float
    #: The side of a quad, in pixels of the photos. None decimates and unwraps the mesh instead.
    cell: float | None
    #: How many times smaller its pictures are than the photos.
    reduction: int = 1
    #: From one texel to the next. This and the lengths below are in pixels of its pictures.
    texel: float = 1
    #: Each pair is a value at its start and at its end.
    step_length: tuple[float, float] = 0.5, 0.03
    stiffness: tuple[float, float] = 8, 1
    color_rate: tuple[float, float] = 0.02, 0.003
    #: For each pixel of step length.
    fairing: float = 0.03
    #: The farthest that a vertex may go in all its steps, however many there are.
    travel: float = math.inf


# The numbers below were chosen on Spot and on the NeRF lego scene.
_ASSET = _Stage(0.2, None, step_length=(0.1, 0.02), stiffness=(2, 1), fairing=0)
_FROM_SPHERE = (
    _Stage(0.08, 20, 4),
    _Stage(0.12, 10, 2),
    _Stage(0.2, 5),
    _Stage(0.4, 2.5, texel=1.25),
    _ASSET,
)
# The hull has the outline right, and needs its time on small pictures to dig out the hollows. A
# fine texture would paint over them instead.
_DIGGING = 1.6, 0.08
_FROM_HULL = (
    _Stage(0.18, 6, 4, 1.5, _DIGGING),
    _Stage(0.18, 4, 2, 2, _DIGGING),
    _Stage(0.16, 3, 2, 1.5, _DIGGING),
    _Stage(0.12, 2.5, texel=2.5, step_length=(1, 0.05)),
    _Stage(0.16, 2.5, texel=1.25),
    _ASSET._replace(step_length=(0.4, 0.03), stiffness=(4, 1)),
)
# Fused depth is right to about a pixel. With more freedom than that, the surface crumples to
# explain how real photos differ in exposure and in light.
_FROM_DEPTH = (
    _Stage(0.5, 2.5, texel=1.25, stiffness=(16, 16), fairing=1, travel=4),
    _ASSET._replace(share=0.5, travel=0.5),
)

_TEXTURE_SMOOTHNESS = 0.015
_OUTLIER = 0.05  # Errors beyond this count linearly.
_FEWEST_CELLS, _MOST_CELLS = 12, 256
_DEFAULT_TRIANGLES = 50_000
_DECIMATION = 16  # The most by which the last stage divides the number of triangles.
_SPECK = 24  # A part of fewer quads is no larger than two cells each way.
_LARGEST_TILE = 16
# Of the splats that find a subject without masks, for each step of the fit.
_SPLAT_STEPS = 5
_ATLAS_FILL = 0.65
_NARROWEST_TEXTURE, _WIDEST_TEXTURE = 64, 4096


class MeshTrainer(Trainer):
    # On a GPU, launching a step takes longer than running it; so few steps of many views.
    effort = Effort(1000, batch=16)
    cpu_effort = Effort(270, batch=4, pixels=60_000)
    needs_linear_cameras = True
    needs_outline = True

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self._dataset, self._settings = dataset, settings
        self._most_triangles = settings.max_primitives or _DEFAULT_TRIANGLES
        if self._most_triangles < 4:
            raise self._too_few_triangles()
        photos = _FROM_HULL if dataset.masked else _FROM_DEPTH
        self._stages: tuple[_Stage, ...] = photos if dataset.reference is None else _FROM_SPHERE
        self._index = 0

    def start(self, stages: Stages | None) -> None:
        splat_steps = _SPLAT_STEPS * self._settings.steps
        self._take(find_subject(self._dataset, self._settings, splat_steps, stages))
        if self._stages is _FROM_SPHERE:
            center, radius = self._dataset.focus()
            self._remesh(_ball(center, radius, self._cells_across(2 * radius)))
        else:
            self._remesh(self._subject.solid(self._cells_across(self._subject.side)))
            self._paint()
        ranks.share_(self.parameters())

    def parameters(self) -> list[Tensor]:
        return [self._shape.vertices, self._colors["samples"]]

    def reduction(self, step: int) -> int:
        return self._stage.reduction

    def loss(self, batch: Batch) -> Tensor:
        texture = self._atlas.texture(self._colors["samples"])
        color, mask, _ = self._draw(self._shape.vertices, texture, batch.camera)
        errors = self._subject.errors(batch, color, mask)
        loss = 0.75 * _robust_mean(errors.color)
        if errors.opacity is not None:
            loss = loss.add(_robust_mean(errors.opacity), alpha=0.25)
        return loss.add(self._atlas.variation(texture), alpha=_TEXTURE_SMOOTHNESS)

    def update(self, step: int) -> None:
        stage, (_, progress) = self._stage, self._place(step)

        def scheduled(first: float, last: float) -> float:
            return float(first * (last / first) ** (progress**2))

        ration = stage.travel / (stage.share * self._settings.steps)
        pixels = min(scheduled(*stage.step_length), ration)
        length = pixels * self._pixel * stage.reduction
        self._shape.step(length, scheduled(*stage.stiffness), stage.fairing * pixels)
        self._colors.step({"samples": scheduled(*stage.color_rate)}, limits={"samples": (0, 1)})

        if (index := self._place(step + 1)[0]) > self._index:
            self._begin_stage(index)

    def scene(self) -> Mesh:
        atlas = self._atlas
        texture = atlas.texture(self._colors["samples"])
        # The texture has the photos' light in it.
        material = Material(texture=texture, boundary="clamp", mipmaps=False, unlit=True)
        return Mesh(
            self._shape.vertices,
            atlas.triangles,
            uv=atlas.uv,
            uv_triangles=atlas.uv_triangles,
            materials=(material,),
        )

    def state(self) -> dict[str, Tensor]:
        tile = self._atlas.side if isinstance(self._atlas, TileAtlas) else 0
        return {
            "counters": torch.tensor([self._index, self._shape.steps, tile]),
            **self._subject.state(),
            **self._atlas.state(),
            **self._shape.state(),
            **self._colors.state(),
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._take(restore_subject(self._dataset, state))
        self._index, steps, tile = state["counters"].tolist()
        self._adopt(state["vertices"], Atlas.restored(state, tile))
        self._shape.restore(state, steps)
        self._colors.restore(state)

    @property
    def _stage(self) -> _Stage:
        return self._stages[self._index]

    @property
    def _texel(self) -> float:
        return self._stage.texel * self._stage.reduction * self._pixel

    def _take(self, subject: Subject) -> None:
        self._subject, self.views = subject, subject.views
        cameras = [view.camera for view in self._dataset.train]
        sizes = [each.pixel_size((each.positions - subject.center).norm()) for each in cameras]
        self._pixel = float(torch.cat(sizes).median())

    def _place(self, step: int) -> tuple[int, float]:
        """The stage in which a step falls, and how far into it, from 0 to 1."""
        rest = step / self._settings.steps
        for index, stage in enumerate(self._stages[:-1]):
            if rest < stage.share:
                return index, rest / stage.share
            rest -= stage.share
        return len(self._stages) - 1, rest / self._stages[-1].share

    def _cells_across(self, extent: float) -> int:
        cell = self._stage.cell or self._stages[-2].cell
        assert cell is not None
        return min(max(round(extent / (cell * self._pixel)), _FEWEST_CELLS), _MOST_CELLS)

    def _draw(self, vertices: Tensor, texture: Tensor, camera: Camera) -> ops.MeshImage[Tensor]:
        return ops.render_mesh(
            camera.clip_positions(vertices),
            self._atlas.triangles,
            (camera.height, camera.width),
            uv=self._atlas.uv,
            texels=texture[None],
            uv_triangles=self._atlas.uv_triangles,
            filter="linear",
            boundary="clamp",
            topology=self._topology,
        )

    @torch.no_grad()
    def _begin_stage(self, index: int) -> None:
        self._index = index
        if self._stage.cell is None:
            self._make_asset()
        else:
            self._remesh(self._revised(self._cells_across(self._subject.side)))
        self._paint()
        ranks.share_(self.parameters())

    def _revised(self, across: int) -> Voxels:
        return self._subject.revised(self._shape.vertices.detach(), self._atlas.triangles, across)

    def _remesh(self, solid: Voxels) -> None:
        """Takes the surface of a grid, made coarser until it has few enough quads."""
        most_quads = _DECIMATION * self._most_triangles // 2
        while len((surface := solid.surface())[1]) > most_quads:
            factor = 1.03 * math.sqrt(len(surface[1]) / most_quads)
            if min(solid.occupancy.shape) < factor:
                raise self._too_few_triangles()
            solid = solid.coarser(factor)
        vertices, quads = without_specks(*surface, _SPECK, self._subject.least_share)
        if not len(quads):
            raise self._too_few_triangles()
        texels = round(solid.cell / self._texel)
        self._adopt(vertices, TileAtlas(quads, min(max(texels, 1) + 1, _LARGEST_TILE)))

    def _make_asset(self) -> None:
        across = self._cells_across(self._subject.side)
        while True:
            vertices, triangles = self._shape.vertices, self._atlas.triangles
            vertices, triangles = decimate(vertices, triangles, self._most_triangles)
            if len(triangles) <= self._most_triangles:
                break
            # Parts and handles need triangles of their own, and a coarser grid has fewer of them.
            if (across := 2 * across // 3) < 2:
                raise self._too_few_triangles()
            self._remesh(self._revised(across))

        area = float(area_vectors(vertices.double(), triangles).norm(dim=-1).sum())
        width = 4 * round(math.sqrt(area / _ATLAS_FILL) / self._texel / 4)
        width = min(max(width, _NARROWEST_TEXTURE), _WIDEST_TEXTURE)
        uv, uv_triangles, resolution, _ = unwrap(vertices, triangles, width)
        self._adopt(vertices, ChartAtlas(triangles, uv, uv_triangles, resolution))

    def _adopt(self, vertices: Tensor, atlas: Atlas) -> None:
        self._atlas = atlas
        self._topology = ops.build_topology(atlas.triangles)
        self._shape = LargeSteps(vertices, atlas.triangles)
        grey = vertices.new_full((atlas.sample_count, 3), 0.5)
        self._colors = Adam({"samples": grey}, betas=(0.9, 0.99))

    @torch.enable_grad()
    def _paint(self) -> None:
        """The adjoint of drawing adds each photo's colour and weight to the samples it sees."""
        vertices = self._shape.vertices.detach()
        probe = vertices.new_zeros(self._atlas.sample_count, 4, requires_grad=True)
        texture = self._atlas.texture(probe)
        texels = texture.detach().requires_grad_()
        for index, view in enumerate(self._dataset.train):
            picture = self._draw(vertices, texels, view.camera).color
            pull_back(picture, self._subject.picture(index))
        assert texels.grad is not None
        pull_back(texture, texels.grad)
        assert probe.grad is not None
        # A trace of the overall mean colours what no photo sees.
        sums = probe.grad.clamp(min=0) + 1e-3 * probe.grad.mean(0) + 1e-12
        self._colors.replace("samples", (sums[:, :3] / sums[:, 3:]).clamp(0, 1))

    def _too_few_triangles(self) -> ArgumentError:
        return ArgumentError(
            f"fit: {self._most_triangles} triangles are too few, or the object is too thin"
        )


def _ball(center: Tensor, radius: float, across: int) -> Voxels:
    lower, cell = center - radius, 2 * radius / across
    distances = (cell_centers(lower, cell, (across,) * 3) - center).norm(dim=-1)
    return Voxels((0.9 * radius - distances) / cell, lower, torch.eye(3).to(center), cell)


def _robust_mean(errors: Tensor) -> Tensor:
    return smooth_l1_loss(errors, errors.new_zeros(()).expand_as(errors), beta=_OUTLIER)
