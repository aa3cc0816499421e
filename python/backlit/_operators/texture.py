"""The operators on textures: `build_mips` and `texture`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from backlit._core import ArgumentError
from backlit._operators import Apply, Arrays, Operator, Options, Spec, choice

FILTERS = ("nearest", "linear", "linear-mipmap-nearest", "linear-mipmap-linear")
BOUNDARIES = ("wrap", "clamp", "zero", "cube")

_NO_LIMIT = 64


class Mips(NamedTuple):
    """The mip levels of a texture as it was when `build_mips` made them. Treat it as opaque."""

    levels: Any
    shape: tuple[int, ...]


def level_sizes(shape: Sequence[int], max_level: int | None) -> list[tuple[int, int]]:
    """The rows and columns of levels 1 and up."""
    sizes: list[tuple[int, int]] = []
    height, width = shape[-3], shape[-2]
    while (height > 1 or width > 1) and (max_level is None or len(sizes) < max_level):
        height, width = height // 2 or 1, width // 2 or 1
        sizes.append((height, width))
    return sizes


def _mips_output(inputs: Arrays, options: Options) -> dict[str, Spec]:
    shape = inputs["texels"].shape
    planes = shape[0] * (6 if len(shape) == 5 else 1)
    count = sum([height * width for height, width in level_sizes(shape, options["max_level"])])
    return {"mips": Spec((planes * count, shape[-1]), inputs["texels"].dtype)}


def _texture_output(inputs: Arrays, _: Options) -> dict[str, Spec]:
    size, channels = inputs["uv"].shape, inputs["texels"].shape[-1]
    return {"color": Spec((size[0], size[1], size[2], channels), inputs["uv"].dtype)}


BUILD_MIPS = Operator("build_mips", _mips_output, half_precision=("texels",))
TEXTURE = Operator(
    "texture",
    _texture_output,
    differentiable=("texels", "mips", "uv", "uv_derivatives", "level_bias", "color"),
    half_precision=("texels", "mips"),
)


def build_mips(apply: Apply, texels: Any, max_level: int | None) -> Mips:
    if max_level is not None and max_level < 0:
        raise ArgumentError(f"build_mips: `max_level` must not be negative, but is {max_level}")
    options = {"max_level": _NO_LIMIT if max_level is None else min(max_level, _NO_LIMIT)}
    return Mips(apply(BUILD_MIPS, {"texels": texels}, options)["mips"], tuple(texels.shape))


def _join_levels(
    concatenate: Callable[[list[Any]], Any], texels: Any, levels: Sequence[Any]
) -> Any:
    """Custom levels, checked and laid end to end."""
    shape = tuple(texels.shape)
    sizes = level_sizes(shape, None) if len(shape) >= 4 else []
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
    return concatenate([level.reshape(-1, shape[-1]) for level in levels])


def filtering(
    apply: Apply,
    concatenate: Callable[[list[Any]], Any],
    texels: Any,
    mips: Mips | Sequence[Any] | None,
    filter: str,
    boundary: str,
    max_level: int | None,
    has_level_of_detail: bool,
) -> tuple[Any, Options]:
    """The array of mip levels, if the filter uses any, and the options of a lookup."""
    if filter == "auto":
        filter = "linear-mipmap-linear" if has_level_of_detail else "linear"
    options = {
        "filter": choice("texture", "filter", filter, (*FILTERS, "auto")),
        "boundary": choice("texture", "boundary", boundary, BOUNDARIES),
        "built_mips": mips is None or isinstance(mips, Mips),
    }
    if "mipmap" not in filter or not has_level_of_detail:
        return None, options
    if max_level == 0:
        return None, options | {"filter": FILTERS.index("linear")}

    if mips is None:
        mips = build_mips(apply, texels, max_level)
    if not isinstance(mips, Mips):
        return _join_levels(concatenate, texels, mips), options
    if mips.shape != tuple(texels.shape):
        raise ArgumentError(
            f"texture: `mips` must be built from a texture shaped like `texels`, "
            f"{list(texels.shape)}, but is from one shaped {list(mips.shape)}"
        )
    return mips.levels, options


def texture(
    apply: Apply,
    concatenate: Callable[[list[Any]], Any],
    texels: Any,
    uv: Any,
    uv_derivatives: Any,
    level_bias: Any,
    mips: Mips | Sequence[Any] | None,
    filter: str,
    boundary: str,
    max_level: int | None,
) -> Any:
    has_level_of_detail = uv_derivatives is not None or level_bias is not None
    levels, options = filtering(
        apply, concatenate, texels, mips, filter, boundary, max_level, has_level_of_detail
    )
    inputs = {"texels": texels, "uv": uv}
    if levels is not None:
        inputs |= {"mips": levels, "uv_derivatives": uv_derivatives, "level_bias": level_bias}
    return apply(TEXTURE, inputs, options)["color"]
