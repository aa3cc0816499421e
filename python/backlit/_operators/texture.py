"""The functions on textures: `build_mips` and `texture`."""

from collections.abc import Sequence
from typing import Any, Generic, Literal, get_args

from typing_extensions import NamedTuple

from backlit._core import ArgumentError
from backlit._operators import A, FrontEnd, choice

Filter = Literal["nearest", "linear", "linear-mipmap-nearest", "linear-mipmap-linear", "auto"]
Boundary = Literal["wrap", "clamp", "zero", "cube"]

_FILTERS = get_args(Filter)


class Mips(NamedTuple, Generic[A]):
    """The mip levels of a texture as it was when `build_mips` made them. Treat it as opaque."""

    levels: A
    shape: tuple[int, ...]


class TextureFunctions(FrontEnd[A]):
    def build_mips(self, texels: A, *, max_level: int | None = None) -> Mips[A]:
        """Mip levels for several calls of `texture` to share.

        Each level has half the rows and columns of the one before, rounded down, and holds its
        area-weighted means. The levels keep no link to autograd: `texture` sends their gradient to
        the texels that it is given.

        Args:
            texels: [M, Ht, Wt, C] of any size, or a cube map [M, 6, Wt, Wt, C].
            max_level: Stop at this level rather than at 1 x 1.
        """
        if max_level is not None and max_level < 0:
            raise ArgumentError(f"build_mips: `max_level` must not be negative, but is {max_level}")
        shape = tuple(getattr(texels, "shape", ()))  # The operator says what else is wrong.
        planes = (shape[0] if shape else 0) * (6 if len(shape) == 5 else 1)
        count = planes * sum([height * width for height, width in _level_sizes(shape, max_level)])
        levels = self.apply("build_mips", {"texels": texels}, {"texel_count": count})["mips"]
        return Mips(levels, shape)

    def texture(
        self,
        texels: A,
        uv: A,
        uv_derivatives: A | None = None,
        *,
        level_bias: A | None = None,
        mips: Mips[A] | Sequence[A] | None = None,
        filter: Filter = "auto",
        boundary: Boundary = "wrap",
        max_level: int | None = None,
    ) -> A:
        """Samples a texture into an image [N, H, W, C].

        Texel [i, j] has its centre at uv = ((j + 0.5) / Wt, (i + 0.5) / Ht). Every array gets a
        gradient.

        Args:
            texels: [M, Ht, Wt, C], or [M, 6, Wt, Wt, C] for the boundary "cube". M is 1 or N.
                Beside float32 coordinates they may have 16 bits.
            uv: [N, H, W, 2], or directions [N, H, W, 3] for a cube map.
            uv_derivatives: [N, H, W, 4] or [N, H, W, 6], as `interpolate` gives them. The level of
                detail is log2 of the long axis of the pixel's footprint.
            level_bias: [N, H, W], added to the level of detail.
            mips: From `build_mips`, or a list of your own levels from 1 on, each with its own
                gradient. Left out, they are built when the filter needs them.
            filter: "auto" is "linear-mipmap-linear" if there are derivatives or a bias, else
                "linear".
            boundary: How the texture goes on past its sides.
            max_level: The last level to build.
        """
        has_level_of_detail = uv_derivatives is not None or level_bias is not None
        levels, options = self._filtering(
            texels, mips, filter, boundary, max_level, has_level_of_detail
        )
        inputs: dict[str, A | None] = {"texels": texels, "uv": uv}
        if levels is not None:
            inputs |= {"mips": levels, "uv_derivatives": uv_derivatives, "level_bias": level_bias}
        return self.apply("texture", inputs, options)["color"]

    def _filtering(
        self,
        texels: Any,
        mips: Mips[A] | Sequence[A] | None,
        filter: str,
        boundary: str,
        max_level: int | None,
        has_level_of_detail: bool,
    ) -> tuple[A | None, dict[str, Any]]:
        """The array of mip levels, if the filter uses any, and the options of a lookup."""
        choice("texture", "filter", filter, _FILTERS)
        if filter == "auto":
            filter = "linear-mipmap-linear" if has_level_of_detail else "linear"
        built = mips is None or isinstance(mips, Mips)
        options = {"filter": filter, "boundary": boundary, "built_mips": built}
        if "mipmap" not in filter or not has_level_of_detail:
            return None, options
        if max_level == 0:
            return None, options | {"filter": "linear"}

        if mips is None:
            mips = self.build_mips(texels, max_level=max_level)
        if not isinstance(mips, Mips):
            return self.library.concatenate(_flattened(texels, mips)), options
        if mips.shape != tuple(texels.shape):
            raise ArgumentError(
                f"texture: `mips` must be built from a texture shaped like `texels`, "
                f"{list(texels.shape)}, but is from one shaped {list(mips.shape)}"
            )
        return mips.levels, options


def _level_sizes(shape: Sequence[int], max_level: int | None) -> list[tuple[int, int]]:
    """The rows and columns of levels 1 and up."""
    sizes: list[tuple[int, int]] = []
    height, width = (shape[-3], shape[-2]) if len(shape) >= 4 else (1, 1)
    while (height > 1 or width > 1) and (max_level is None or len(sizes) < max_level):
        height, width = height // 2 or 1, width // 2 or 1
        sizes.append((height, width))
    return sizes


def _flattened(texels: A, levels: Sequence[A]) -> list[A]:
    """Custom levels, checked, and each as a list of texels."""
    shape = tuple(texels.shape)
    sizes = _level_sizes(shape, None)
    if not 1 <= len(levels) <= len(sizes):
        raise ArgumentError(
            f"texture: `mips` must list from 1 to {len(sizes)} levels for `texels` {list(shape)}, "
            f"but lists {len(levels)}"
        )
    for i, level in enumerate(levels):
        expected = (*shape[:-3], *sizes[i], shape[-1])
        if tuple(level.shape) != expected or level.dtype != texels.dtype:
            raise ArgumentError(
                f"texture: level {i + 1} in `mips` must be {texels.dtype} {list(expected)}, "
                f"but is {level.dtype} {list(level.shape)}"
            )
    return [level.reshape(-1, shape[-1]) for level in levels]
